import { rollsPods } from "../../shared/kube/health.js";
import { ANNOTATIONS } from "../../shared/kube/metadata-keys.js";
import type { Kind, KubeObject } from "../../shared/kube/objects.js";
import { CONFIG_MAP, describe, NAMESPACE, refTo, SECRET } from "../../shared/kube/objects.js";
import { pathsReadBy } from "../../shared/kube/selectors.js";
import { hasTrace } from "../../shared/merge/note/note.js";
import { TEMPLATE } from "../../shared/merge/note/rollbacks.js";
import { valueAt } from "../../shared/merge/paths.js";
import { isChosenNamespace, mayBeChosen } from "../../shared/rules/namespace-choice.js";
import { parentSource } from "../../shared/rules/parents.js";
import type { Reads, Source } from "../../shared/rules/rule.js";
import { defineRule, type Read, type Rule, type Wish } from "../../shared/rules/rule.js";
import { inTurn } from "../../shared/support/budget/turns.js";
import { durationIn } from "../../shared/support/duration.js";
import { InputError } from "../../shared/support/errors.js";
import { onceFor } from "../../shared/support/memo.js";
import {
  type Interest,
  interestOf,
  isPausedByReloader,
  MOST_SOURCES,
  PAUSE_PERIOD,
  PAUSED_AT,
  pausePeriodOf,
  type SourceKind,
  WORKLOAD_KEYS,
} from "./annotations.js";
import {
  changedUnseen,
  hashOfSource,
  SEEN_PATH,
  type Seen,
  seenOn,
  templateChangedBy,
  withSeen,
  writtenAt,
} from "./seen.js";
import type { ReloadSettings } from "./settings.js";
import type { Data } from "./stamps.js";
import {
  isStampedByAnother,
  STAMP_PATHS,
  stamped,
  stampFields,
  stampsKept,
  templateHashOf,
} from "./stamps.js";

/** Sources that change within this long give one restart. */
const TOGETHER_MS = 2000;

const titleOfSource = ({ kind, metadata }: KubeObject) => `${kind}/${metadata.name}`;

export function reloadRule(kind: Kind, settings: ReloadSettings, manager: string): Rule {
  const { namespaces, all, stamp, annotations: renamed } = settings;
  const pathOf = (key: string) => [...ANNOTATIONS, renamed[key] ?? key];
  // A custom resource's list of containers is atomic, so no variable in it could be ours alone.
  const style = rollsPods(kind) ? stamp : "annotation";
  const parent = namespaces.selector && parentSource(NAMESPACE, pathsReadBy(namespaces.selector));
  const kinds = (
    [
      { ...CONFIG_MAP, kind: "ConfigMap" },
      { ...SECRET, kind: "Secret" },
    ] as const
  ).map((each) =>
    sourcesOfKind(
      each,
      onceFor((workload: KubeObject) => interestOf(workload, each.kind, all, renamed)),
    ),
  );
  const release = (workload: KubeObject): Wish => ({
    fields: stampFields(stampsKept(workload, manager)),
    onRelease: "remove",
    unmatched: true,
  });

  async function isWatched(workload: KubeObject, read: Read): Promise<boolean> {
    const { namespace: name = "" } = workload.metadata;
    const isAsking = kinds.some(
      ({ interestIn }) => interestIn(workload).names.length > 0 || interestIn(workload).hasPatterns,
    );
    if (!isAsking || !valueAt(workload, TEMPLATE)) return false;
    return isChosenNamespace(namespaces, { name, labels: parent && (await read(parent))?.metadata.labels });
  }

  /** What was seen of the sources that are gone, so that one which returns with the same data restarts nothing. */
  function remembered(workload: KubeObject, last: Seen | undefined, present: Data[]): Seen["sources"] {
    const titles = new Set(present.map(titleOfSource));
    const isGone = (title: string) =>
      !titles.has(title) &&
      kinds.some(
        ({ kind: each, interestIn }) =>
          title.startsWith(`${each}/`) && interestIn(workload).restartsFor(title.slice(each.length + 1)),
      );
    return Object.fromEntries(
      Object.entries(last?.sources ?? {})
        .filter(([title]) => isGone(title))
        .slice(0, MOST_SOURCES),
    );
  }

  async function want(workload: KubeObject, read: Reads): Promise<Wish> {
    if (!(await isWatched(workload, read))) return release(workload);
    const found = await Promise.all(kinds.map((each) => each.read(workload, read)));
    const sources = kinds.flatMap(({ interestIn }, index) =>
      (found[index] ?? []).filter(({ metadata }) =>
        interestIn(workload).restartsFor(metadata.name, metadata.annotations ?? {}),
      ),
    );
    const [last, template, pauseMs] = [
      seenOn(workload, manager),
      templateHashOf(workload, style),
      pausePeriodOf(workload, renamed),
    ];
    const key = await read.hashKey();
    // Sources that restart nothing are recorded too, since one write may change their data and make them count.
    const hashes = Object.fromEntries(
      found.flat().map((source) => [titleOfSource(source), hashOfSource(source, workload, key)]),
    );
    const isComparable = (title: string) => title.startsWith("ConfigMap/") || last?.key === key.id;
    const gone = Object.entries(remembered(workload, last, found.flat())).filter(([title]) =>
      isComparable(title),
    );
    const recorded = { ...Object.fromEntries(gone), ...hashes };
    const hasSecrets = Object.keys(recorded).some((title) => title.startsWith("Secret/"));
    const now: Seen = { template, sources: recorded, key: hasSecrets ? key.id : undefined };

    const rolledAt = template === last?.template ? -Infinity : templateChangedBy(workload, manager);
    const kept = stampsKept(workload, manager);
    const changed = sources.filter((source) => {
      if (!last) return changedUnseen(source, workload, manager, key.madeAt);
      const title = titleOfSource(source);
      const before = last.sources[title];
      // A hash under a key that is lost says nothing.
      if (before === undefined || (last.key && !isComparable(title))) return false;
      const isSame = before === hashOfSource(source, workload, last.key ? key : undefined);
      return (
        !isSame &&
        writtenAt(source) > rolledAt &&
        !(style === "stakater" && isStampedByAnother(workload, source, kept))
      );
    });
    if (changed.length === 0) return { fields: withSeen(kept, workload, now) };

    // A time in `managedFields` may be a second early.
    const since = last?.since ?? Math.min(...changed.map((source) => writtenAt(source))) + 1000;
    if (pauseMs > 0 && Date.now() < since + pauseMs) {
      const unseen = Object.fromEntries(
        changed
          .map(titleOfSource)
          .map((title) => [title, (isComparable(title) && last?.sources[title]) || ""]),
      );
      return {
        fields: withSeen(kept, workload, { ...now, sources: { ...now.sources, ...unseen }, since }),
      };
    }
    const names = changed.map((source) => describe(refTo(source, source.metadata)));
    return {
      fields: withSeen(
        stamped(
          kept,
          workload,
          { changed, hashes: changed.map((source) => hashOfSource(source, workload, key)) },
          style,
        ),
        workload,
        now,
      ),
      causes: names.slice(0, 10),
      notBefore: new Date(since + TOGETHER_MS),
      event: {
        reason: "Reloaded",
        message: `kubegraft restarts it, since the data changed in ${names.join(", ")}`,
      },
    };
  }

  return defineRule({
    target: { ...kind, reads: [TEMPLATE, ["spec", "paused"], ...[...WORKLOAD_KEYS, PAUSED_AT].map(pathOf)] },
    optional: !rollsPods(kind),
    sources: [...kinds.flatMap(({ sources }) => sources), ...(parent ? [parent] : [])],
    covers: [SEEN_PATH, ...STAMP_PATHS],
    guarded: true,
    // All that it writes is hashes and names.
    discreet: true,
    concerns: (workload) =>
      mayBeChosen(namespaces, workload.metadata.namespace) || hasTrace(workload, manager),
    due(workload) {
      const since = seenOn(workload, manager)?.since;
      const pauseMs = durationIn(String(valueAt(workload, pathOf(PAUSE_PERIOD)) ?? ""));
      return since && pauseMs ? new Date(since + pauseMs) : undefined;
    },
    want: async (workload, read) =>
      isPausedByReloader(workload, renamed)
        ? {
            keep: "Reloader has paused it",
            warnings: ["if Reloader no longer runs, use kubectl rollout resume"],
          }
        : { ...(await want(workload, read)), onRelease: "remove" },
    release,
  });
}

/** How a rule of `reload` watches and reads the sources of one kind. */
export function sourcesOfKind(
  kind: Kind & { kind: SourceKind },
  interestIn: (workload: KubeObject) => Interest,
) {
  const namesIn = (workload: KubeObject) =>
    interestIn(workload).names.map((name) => ({ namespace: workload.metadata.namespace, name }));
  const namespaceOf = (workload: KubeObject) =>
    interestIn(workload).hasPatterns ? workload.metadata.namespace : undefined;
  // The bridge watches only versions, so it holds no data and parses none.
  const watched: Source = { ...kind, reads: [["metadata", "resourceVersion"]], of: namesIn, namespaceOf };
  const listed: Source = { ...kind, reads: [], selector: {}, namespaceOf, immutable: true };
  const whole: Source = { ...kind, of: namesIn, immutable: true };

  /** The sources that exist and that the workload may restart for. Throws an `InputError` if its annotations cannot be used. */
  async function read(workload: KubeObject, reads: Reads): Promise<Data[]> {
    const { namespace = "" } = workload.metadata;
    const { names, restartsFor } = interestIn(workload);
    // Patterns that cannot be used are refused even while there is no source to try them on.
    await inTurn(namespace, () => restartsFor(""));
    const found = new Set(names);
    for (const { metadata } of await reads.all(listed))
      if (await inTurn(namespace, () => restartsFor(metadata.name))) found.add(metadata.name);
    if (found.size > MOST_SOURCES)
      throw new InputError(
        `its annotations choose ${found.size} ${kind.kind}s, over the limit of ${MOST_SOURCES}; narrow the patterns`,
      );
    const objects = await Promise.all([...found].map((name) => reads(whole, { namespace, name })));
    return objects.flatMap((each) => each ?? []);
  }

  return { kind: kind.kind, sources: [watched, listed, whole], interestIn, read };
}
