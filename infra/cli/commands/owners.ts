import { reportedChange, shownValue } from "../../../shared/engine/report.js";
import type { KubeClient } from "../../../shared/kube/client.js";
import { hasStatus, isTransient } from "../../../shared/kube/errors.js";
import type { ClusterOptions } from "../../../shared/kube/kubeconfig.js";
import { followObject } from "../../../shared/kube/list-watch.js";
import { describe, type Kind, type KubeObject, type Ref } from "../../../shared/kube/objects.js";
import { formatPath } from "../../../shared/merge/paths.js";
import { printable } from "../../../shared/support/display.js";
import { messageOf } from "../../../shared/support/errors.js";
import { clientFor } from "../connect.js";
import type { OutputOptions } from "../options.js";
import { editsBetween, ownedFields } from "../owners/fields.js";
import { ownerTree } from "../owners/tree.js";
import { lineOf, printJson } from "../render.js";
import { untilStopped } from "../signals.js";
import { resolveObject } from "../subject.js";

export type OwnersOptions = ClusterOptions & OutputOptions & { namespace?: string; watch?: boolean };

export async function owners(subject: string, options: OwnersOptions): Promise<void> {
  const client = clientFor(options);
  const { kind, ref } = await resolveObject(subject, { ...options, client });
  const object = await client.get(kind, ref);
  if (!object) throw new Error(`${describe(ref)} does not exist`);

  const fields = ownedFields(object);
  const listed = fields.map(({ path, value, owners: entries }) => ({
    path: formatPath(path),
    value: value === undefined ? undefined : shownValue(ref, path, value),
    managers: entries.map(({ manager, operation, subresource, time }) => ({
      manager,
      operation,
      subresource,
      time,
    })),
  }));
  if (options.output === "text") console.log(ownerTree(ref, fields));
  else if (options.watch) console.log(printable(JSON.stringify({ target: ref, fields: listed })));
  else printJson({ target: ref, fields: listed });
  if (options.watch) await watch(client, { kind, ref, object }, options);
}

async function watch(
  client: KubeClient,
  start: { kind: Kind; ref: Ref; object: KubeObject },
  { output }: OutputOptions,
): Promise<void> {
  const { kind, ref } = start;
  let last: KubeObject | undefined = start.object;

  function say(entry: object, text: string): void {
    const time = new Date().toISOString();
    console.log(
      output === "json" ? printable(JSON.stringify({ time, ...entry })) : `${time.slice(11, 19)} ${text}`,
    );
  }

  function seen(next: KubeObject | undefined): void {
    const same = last?.metadata.uid === next?.metadata.uid;
    if (last && !same) say({ event: "deleted" }, "the object was deleted");
    if (next && !same) say({ event: "created" }, "the object was created");
    for (const { by, ...edit } of last && next && same ? editsBetween(last, next) : []) {
      const change = reportedChange(ref, edit);
      say({ ...change, by }, `${printable(by.join(", ")) || "(writer not recorded)"}  ${lineOf(change)}`);
    }
    last = next;
  }

  const aborter = new AbortController();
  await new Promise<void>((resolve, reject) => {
    function failed(error: unknown): void {
      if (!isTransient(error)) reject(error);
      else if (!hasStatus(error, 410)) console.error(printable(`retrying: ${messageOf(error)}`));
    }
    void untilStopped().then(resolve);
    void followObject(client, { ...kind, ...ref }, { seen, failed }, { signal: aborter.signal });
  }).finally(() => aborter.abort());
}
