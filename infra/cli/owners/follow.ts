/** `owners --watch`: each change to one object or to a whole kind, until stopped. */

import { reportedChange } from "../../../shared/engine/report/shown.js";
import type { Collection, KubeClient } from "../../../shared/kube/client.js";
import { hasStatus, isTransient } from "../../../shared/kube/errors.js";
import { type Follower, listAndWatch } from "../../../shared/kube/list-watch.js";
import { describe, type KubeObject, keyOf, nameFromKey, refTo } from "../../../shared/kube/objects.js";
import { type LabelSelector, selects } from "../../../shared/kube/selectors.js";
import { counted, printable } from "../../../shared/support/display.js";
import { messageOf } from "../../../shared/support/errors.js";
import { untilStopped } from "../exit.js";
import type { OutputOptions } from "../options.js";
import { lineOf } from "../output/render.js";
import { editsBetween, erasuresBetween } from "./fields.js";

type Options = OutputOptions & { erased?: boolean; labels: LabelSelector; known?: KubeObject };

export async function followEdits(
  client: KubeClient,
  collection: Collection,
  options: Options,
): Promise<void> {
  const { output, erased, labels, known } = options;
  const last = new Map(known ? [[keyOf(known.metadata), known]] : []);
  let listedOnce = known !== undefined;

  function seen(key: string, next: KubeObject | undefined): void {
    const before = last.get(key);
    if (next) last.set(key, next);
    else last.delete(key);
    // The selector is judged here, since the very write that erases a label would take the object out of a narrowed watch.
    if (!listedOnce || ![before, next].some((object) => object && selects(labels, object.metadata.labels)))
      return;
    const target = refTo(collection, nameFromKey(key));
    const say = (entry: object, text: string) => {
      const time = new Date().toISOString();
      const line = `${time.slice(11, 19)} ${known ? "" : `${printable(describe(target))}  `}${text}`;
      console.log(
        output === "json" ? printable(JSON.stringify({ time, ...(!known && { target }), ...entry })) : line,
      );
    };
    if (before && next && before.metadata.uid === next.metadata.uid) {
      for (const { by, ...edit } of (erased ? erasuresBetween : editsBetween)(before, next)) {
        const change = reportedChange(target, edit);
        say({ ...change, by }, `${printable(by.join(", ")) || "(writer not recorded)"}  ${lineOf(change)}`);
      }
    } else if (!erased) {
      if (before) say({ event: "deleted" }, "the object was deleted");
      if (next) say({ event: "created" }, "the object was created");
    }
  }

  const aborter = new AbortController();
  await new Promise<void>((resolve, reject) => {
    const follower: Follower = {
      keys: () => last.keys(),
      seen,
      synced(afterList) {
        if (!listedOnce || (afterList && erased && known))
          console.error(`Watching ${counted(last.size, `${collection.kind} object`)}.`);
        listedOnce = true;
      },
      failed(error) {
        if (!isTransient(error)) reject(error);
        else if (!hasStatus(error, 410)) console.error(printable(`retrying: ${messageOf(error)}`));
      },
    };
    void untilStopped().then(resolve);
    void listAndWatch(client, collection, follower, { signal: aborter.signal, current: true });
  }).finally(() => aborter.abort());
}
