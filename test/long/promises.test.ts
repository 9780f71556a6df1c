/** Random rules and a random owner take turns on one object. Its twin has the same owner, and no kubegraft. */
import { join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import { configMap, unique } from "../support/objects.js";
import { run } from "../support/process.js";
import { isDryRun, isWrite } from "../support/proxy.js";
import { scratchFolder } from "../support/scratch.js";
import { SUBJECT_CRDS, SUBJECTS } from "../support/subjects.js";
import { applyGently, contentOf, govern, ownershipOf, trial } from "../support/trial.js";

const cluster = useCluster({ crds: () => SUBJECT_CRDS, functions: [trial] });
const RUNS = Number(process.env.KUBEGRAFT_TEST_RUNS ?? 6);
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const isMap = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** The value with only the keys and items that pass, and with no map or list that is left empty. */
function filtered(value, passes) {
  const labelOf = (item) => (isMap(item) ? (item.name ?? item.key ?? item.resources?.[0]) : item);
  if (typeof value !== "object" || value === null) return value;
  const kept = Object.entries(value)
    .filter(([key, child]) => passes(String(Array.isArray(value) ? labelOf(child) : key)))
    .map(([key, child]) => [key, filtered(child, passes)])
    .filter(([, child]) => child !== undefined);
  if (kept.length === 0) return undefined;
  return Array.isArray(value) ? kept.map(([, child]) => child) : Object.fromEntries(kept);
}

function mergedDeep(a, b) {
  if (Array.isArray(a) && Array.isArray(b)) return [...a, ...b];
  if (!isMap(a) || !isMap(b) || Object.keys(b).length === 0) return b ?? a;
  return { ...a, ...Object.fromEntries(Object.keys(b).map((key) => [key, mergedDeep(a[key], b[key])])) };
}

/** Whether `part` is in `whole`, as the server would store it. */
function isIn(part, whole) {
  if (Array.isArray(part)) return part.every((item) => whole?.some((other) => isIn(item, other)));
  if (!isMap(part)) return part === undefined || `${part}`.replace("1000", "1k") === `${whole ?? ""}`;
  const { stringData = {}, ...rest } = part;
  return (
    Object.entries(rest).every(([key, child]) => isIn(child, whole?.[key])) &&
    Object.entries(stringData).every(([key, text]) => whole.data[key] === btoa(text))
  );
}

function wantOf(chosen) {
  return (live) => {
    const part = (key) => chosen.reduce((all, { wish, n }) => mergedDeep(all, wish[key]?.(live, n)), {});
    const retire = chosen.flatMap(({ wish }) => wish.retire ?? []);
    return { fields: part("fields"), add: part("add"), defaults: part("defaults"), retire };
  };
}

/** Each makes one edit to both objects. `manifests` have that edit already. */
const OWNERS = {
  async apply(manifests, _edit, mayConflict) {
    const [twin, ours] = manifests;
    await applyGently(cluster, twin);
    await applyGently(cluster, ours).catch((error) => {
      const conflicts = error.details?.causes?.map(({ field }) => field) ?? [error.message];
      expect(
        conflicts.filter((field) => !mayConflict(field)),
        `it blocks no owner: ${error.message}`,
      ).toEqual([]);
      return cluster.apply(ours, "argo");
    });
  },
  async update(manifests, edit) {
    for (const manifest of manifests) {
      const live = await cluster.get(manifest);
      if (live) edit(live);
      await (live ? cluster.replace(live, "creator") : cluster.create(manifest));
    }
  },
  async kubectl(manifests, _edit, _mayConflict, cache) {
    const input = JSON.stringify({ apiVersion: "v1", kind: "List", items: manifests });
    const flags = ["--kubeconfig", cluster.plane.kubeconfig, "--cache-dir", cache, "--validate=false"];
    const applied = await run(join(cluster.binaries, "kubectl"), [...flags, "apply", "-f", "-"], {
      input,
    });
    expect(applied, "it blocks no owner").toMatchObject({ code: 0 });
  },
};

const JUNK = [
  () => ({ fields: Promise.resolve({}) }),
  () => ({ fields: { metadata: { labels: Promise.resolve({}) } } }),
  () => ({ fields: { metadata: { labels: new Map([["ours", "v"]]) } } }),
  () => ({ fields: {}, default: {} }),
  () => ({ fields: undefined }),
  () => undefined,
  async (_, read) => ({ fields: (await read(SOURCE))?.data ?? {} }),
];
const SOURCE = { apiVersion: "v1", kind: "ConfigMap", namespace: "default", name: "unreadable" };

async function play(subject, owner, { onRelease, steps }, cache) {
  const { start, clusterScoped, covers, retires } = subject;
  const manifests = ["twin", "target"].map((role) => ({
    ...structuredClone(start),
    metadata: {
      name: unique(role),
      namespace: clusterScoped ? undefined : "default",
      labels: { contested: "v0" },
    },
  }));
  const [twin, target] = manifests;
  /** What some rule has named so far, and so may differ from the twin's. */
  const named = new Set();
  const lost = new Set();
  let claimed = [];
  const ownerMakes = (edit) => {
    for (const manifest of manifests) edit(manifest);
    const mayConflict = (field) => claimed.some((name) => field.includes(name));
    return OWNERS[owner](manifests, edit, mayConflict, cache);
  };
  const theirsIn = async (object, hidden) =>
    filtered(contentOf(await cluster.get(object)), (key) => key !== LAST_APPLIED && !hidden(key));

  await ownerMakes(() => {});
  const governed = await govern(
    cluster,
    target,
    { covers, retires, sources: [SOURCE] },
    { onRelease, maxRemovals: "unlimited" },
  );
  let chosen = [];
  for (const step of steps) {
    for (const { edit, n } of step.edits) await ownerMakes((object) => edit(object, n));
    // Under `restore`, a rule that would overwrite what cannot come back is rejected.
    chosen = (step.chosen ?? chosen).filter(({ wish }) => !wish.isLost || onRelease === "remove");
    claimed = chosen.flatMap(({ wish }) => wish.names ?? []);
    for (const name of claimed) named.add(name);
    for (const { wish } of chosen) if (wish.isLost) lost.add(wish.names[0]);

    if (step.junk !== null) {
      const before = await cluster.get(target);
      const refusal = cluster.proxy.fail(({ path }) => path.endsWith(SOURCE.name), 403);
      expect((await governed.once(JUNK[step.junk])).outcome, "in doubt, nothing goes").toBe("rejected");
      expect(await cluster.get(target), "in doubt, nothing goes").toEqual(before);
      refusal.left = 0;
    }
    if (step.interrupted) {
      let patches = 0;
      const crash = cluster.proxy.fail(
        (request) => isWrite(request) && !isDryRun(request) && ++patches > 1,
        403,
        9,
      );
      await governed.once(wantOf(chosen));
      crash.left = 0;
    }
    await governed.sweep(wantOf(chosen));

    const live = await cluster.get(target);
    const { retire: _, ...parts } = wantOf(chosen)(live);
    expect(
      Object.values(parts).filter((part) => !isIn(part, live)),
      "it does what is wanted",
    ).toEqual([]);
    expect(JSON.stringify(live.metadata.annotations?.[NOTE] ?? "")).not.toContain(btoa("their password"));
    const isOurs = (key) => key.includes("ours") || key === NOTE || named.has(key);
    expect(await theirsIn(target, isOurs), "nothing of another's is lost").toEqual(
      await theirsIn(twin, isOurs),
    );
  }

  await governed.release();
  const [expected, released] = await Promise.all(manifests.map(cluster.get));
  const isGone = (key) => lost.has(key) || (onRelease === "remove" && named.has(key));
  expect(await theirsIn(target, isGone), "it can be taken back").toEqual(await theirsIn(twin, isGone));
  expect(JSON.stringify(released), "it can be taken back").not.toMatch(/kubegraft|\{"name":"CONTESTED"\}/);
  if (owner === "apply" && lost.size === 0 && (onRelease === "restore" || named.size === 0)) {
    expect(contentOf(released), "it leaves no stub").toEqual(contentOf(expected));
    expect(ownershipOf(released), "ownership returns").toEqual(ownershipOf(expected));
  }
}

const NOTE = "kubegraft.dev/note.kubegraft-trial";

it.for(
  SUBJECTS.flatMap((subject) => Object.keys(OWNERS).map((owner) => ({ kind: subject.kind, owner, subject }))),
)(
  "keeps the five promises on a $kind whose owner uses $owner",
  { timeout: RUNS * 30_000 },
  async ({ subject, owner }) => {
    await cluster.apply(configMap(SOURCE.namespace, SOURCE.name, {}));
    const n = fc.noBias(fc.nat(255));
    const wishes = subject.wishes.map((wish) =>
      fc.option(fc.record({ wish: fc.constant(wish), n }), { freq: 2 }),
    );
    const step = fc.record({
      edits: fc.array(fc.record({ edit: fc.constantFrom(...subject.edits), n }), {
        maxLength: owner === "kubectl" ? 1 : 3,
      }),
      chosen: fc.option(
        fc.tuple(...wishes).map((all) => all.filter(Boolean)),
        { freq: 4 },
      ),
      junk: fc.option(fc.nat(JUNK.length - 1), { freq: 2 }),
      interrupted: fc.constantFrom(false, false, true),
    });
    const story = fc.record({
      onRelease: fc.constantFrom("remove", "restore"),
      steps: fc.array(step, { minLength: 4, maxLength: 6 }),
    });
    const cache = scratchFolder();
    await fc.assert(
      fc.asyncProperty(fc.noBias(story), (drawn) => play(subject, owner, drawn, cache)),
      { numRuns: RUNS, endOnFailure: true },
    );
  },
);
