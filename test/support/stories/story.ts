/**
 * A story: a Graft that is edited and at last deleted, and an owner that acts in between. After each step the target
 * must equal its twin with the Graft's clauses applied, and at the end it must equal the twin.
 */
import fc from "fast-check";
import { expect } from "vitest";
import { graftOf } from "../grafts.js";
import { refOf, unique } from "../objects.js";
import { post } from "../process.js";
import { clausesFor, mergedSpecs, setAt } from "./clauses.js";
import { fieldsOf, isMap, memberNamed, startsWith, valueAt } from "./fields.js";
import { Owner } from "./owner.js";

export const NAMESPACE = "stories";

function manifestOf(subject, name) {
  return {
    ...subject.manifest(name),
    metadata: { namespace: NAMESPACE, name, labels: { team: "a", tier: "b" } },
  };
}

/** The fields of the subject, and all that a Graft may say about them. */
export async function repertoireOf(cluster, subject) {
  const manifest = manifestOf(subject, unique("sample"));
  const stored = await cluster.apply(manifest);
  await cluster.delete(manifest);
  const fields = await fieldsOf(cluster, subject, manifest, stored);
  const editable = fields.filter(
    ({ path, value, inMember, isKey, isOpen }) =>
      !inMember &&
      !isKey &&
      typeof path.at(-1) === "string" &&
      path.at(-1) !== "containers" &&
      (isOpen || !isMap(value)),
  );
  return { subject, editable, clauses: clausesFor(fields, stored) };
}

const MOVES = ["apply", "apply", "edit", "edit", "replace", "export", "restore", "undo", "undo"];

/** A story names its clauses, so that a failure prints one that can be pasted into a test. */
export function stories({ subject, editable, clauses }) {
  const named = (some) =>
    fc.subarray(
      some.map(({ name }) => name),
      { minLength: 1, maxLength: Math.min(4, some.length) },
    );
  const units = [...new Set(clauses.map(({ unit }) => JSON.stringify(unit)))].map((unit) => JSON.parse(unit));
  // A story stays around a few fields, so that its clauses and its owner meet.
  const around = fc.subarray(
    units.filter(({ length }) => length > 1),
    { minLength: 1, maxLength: 3 },
  );
  return around.chain((focus) => {
    const isNear = (path) => focus.some((unit) => overlap(unit, path));
    const near = editable.map((_, index) => index).filter((index) => isNear(editable[index].path));
    const step = fc.record({
      clauses: fc.option(named(clauses.filter(({ unit }) => isNear(unit))), { freq: 2, nil: undefined }),
      move: fc.constantFrom(...MOVES.filter((move) => move !== "undo" || subject.hasRevisions)),
      field: fc.constantFrom(...near, 0),
      n: fc.nat(7),
    });
    return fc.record({
      first: named(clauses.filter(({ unit }) => isNear(unit))),
      steps: fc.array(step, { minLength: 3, maxLength: 5 }),
    });
  });
}

const overlap = (a, b) => startsWith(a, b) || startsWith(b, a);

/** The owner changes a scalar, or adds a key or a member. An edit of the stored object makes what the Graft removed. */
function changeOf(field, count) {
  const { path, value } = field;
  return (object) => {
    for (const [depth, step] of path.slice(0, -1).entries()) {
      if (valueAt(object, path.slice(0, depth + 1)) !== undefined) continue;
      if (typeof step !== "string" || typeof path[depth + 1] !== "string") return false;
      setAt(object, path.slice(0, depth + 1), {});
    }
    const now = valueAt(object, path);
    if (Array.isArray(value)) setAt(object, path, [...(now ?? []), memberNamed(field, `t${count}`)]);
    else if (isMap(value)) setAt(object, path, { ...now, [`t${count}`]: "x" });
    else setAt(object, path, typeof value === "number" ? 11 + 2 * count : `t${count}`);
    return true;
  };
}

/** What can be compared between the two. Our members go last, since the owner may have appended after them. */
function comparable(value, key) {
  if (typeof value !== "object" || value === null) return key === "app" ? "its name" : value;
  const entries = Object.entries(value)
    .filter(([name]) => !/^(kubegraft\.dev|kubectl\.kubernetes\.io|deployment\.kubernetes\.io)\//.test(name))
    .map(([name, child]) => [name, comparable(child, name)])
    .filter(([, child]) => child !== undefined);
  if (entries.length === 0) return undefined;
  if (!Array.isArray(value)) return Object.fromEntries(entries);
  const isOurs = (member) =>
    /"\/?ours\d+"/.test(JSON.stringify(member.mountPath ?? member.key ?? member.name ?? member));
  return entries.map(([, member]) => member).sort((a, b) => isOurs(a) - isOurs(b));
}

const contentOf = ({ metadata: { labels, annotations }, spec }) => comparable({ labels, annotations, spec });

class Play {
  chosen = [];
  everChosen = new Set();
  /** Each edit of the Graft gives its values another number. */
  n = 0;
  changes = 0;
  /** What has happened, for the message of a failure. */
  log = [];

  constructor({ cluster, url, folder }, repertoire) {
    const manifests = ["twin", "target"].map((role) => manifestOf(repertoire.subject, unique(role)));
    const owner = new Owner(cluster, manifests, folder);
    const graft = graftOf(NAMESPACE, {});
    Object.assign(this, { cluster, url, owner, graft, target: manifests[1] }, repertoire);
  }

  /** Of the clauses that overlap, the first counts. */
  async editGraft(names = this.chosen.map(({ name }) => name)) {
    const asked = names.map(
      (name) => this.clauses.find((clause) => clause.name === name) ?? expect.fail(name),
    );
    this.chosen = asked.filter(
      ({ unit }, index) => !asked.slice(0, index).some((other) => overlap(other.unit, unit)),
    );
    for (const clause of this.chosen) this.everChosen.add(clause);
    this.n++;
    this.log.push(`the Graft says: ${this.chosen.map(({ name }) => name).join("; ")}`);
    const { apiVersion, kind, metadata } = this.target;
    const match = { kinds: [{ apiVersion, kind }], names: [metadata.name] };
    const spec = this.chosen.map((clause) => clause.spec(this.n)).reduce(mergedSpecs);
    await this.cluster.apply({
      ...this.graft,
      spec: { match, maxRemovals: "unlimited", rollout: false, ...spec },
    });
    await this.settle();
  }

  /** Returns how many writes the target was sent. */
  async sweep() {
    this.cluster.proxy.reset();
    const { body } = await post(this.url, refOf(this.graft));
    const troubles = body.results.filter(({ outcome }) => outcome === "rejected" || outcome === "failed");
    expect(troubles, "it does what is wanted").toEqual([]);
    return this.cluster.proxy.writes.filter(({ path }) => path.endsWith(this.target.metadata.name)).length;
  }

  async settle() {
    await this.sweep();
    expect([await this.sweep(), await this.sweep()], "it settles").toEqual([0, 0]);
    const [twin, target] = await this.owner.both();
    for (const clause of this.chosen) clause.model(twin, this.n);
    expect(contentOf(target), "it changes what it names, and nothing else").toEqual(contentOf(twin));
    if (this.subject.hasRevisions) await this.owner.remember();
  }

  /** The limits of docs/reference/fields.md, under "Rollbacks and restores". A story that reaches one skips that move. */
  async isPastLimit(move, n) {
    const [, target] = await this.owner.both();
    const hasNote = Object.keys(target.metadata.annotations ?? {}).some((key) =>
      key.startsWith("kubegraft.dev/"),
    );
    if (move === "export" || (move === "restore" && n % 2)) return !hasNote;
    if (move !== "undo") return false;
    const said = [...this.everChosen];
    if (target.kind === "Deployment") return said.some(({ unit }) => unit[1] !== "template");
    return !hasNote || said.some(({ name }) => name.startsWith("remove spec.template"));
  }

  async move({ move, field, n }) {
    const { owner } = this;
    const change = changeOf(this.editable[field], ++this.changes);
    if (await this.isPastLimit(move, n)) return;
    this.log.push(`the owner does: ${move} ${n}, at ${JSON.stringify(this.editable[field].path)}`);
    if (move === "apply") this.judgeConflicts(await owner.apply(change));
    // An owner cannot edit inside an item that the Graft has removed.
    if (move === "edit" && (await owner.both(change)).every(Boolean)) await owner.edit(change);
    if (move === "replace") await owner.replace(change);
    if (move === "restore") await owner.restore(n % 2 === 0);
    if (move === "undo") await owner.undo(n);
    if (move === "export") {
      const applyExport = await owner.export();
      await this.editGraft();
      await applyExport(n % 2 === 0);
    }
    await this.settle();
  }

  /** A clause that adds, sets a default or only agrees holds nothing against the owner. */
  judgeConflicts(fields) {
    const stepText = (step) =>
      typeof step === "string"
        ? `.${step}`
        : `[${Object.entries(step.item).map(([key, value]) => `${key}="${value}"`)}]`;
    const held = this.chosen.filter(({ holds }) => holds).map(({ unit }) => unit.map(stepText).join(""));
    const blocked = fields.filter((field) => !held.some((path) => field.startsWith(path)));
    expect(blocked, "it blocks no owner").toEqual([]);
  }

  async end() {
    await this.cluster.delete(this.graft);
    await this.sweep();
    const [twin, target] = await this.owner.both();
    expect(contentOf(target), "it can be taken back").toEqual(contentOf(twin));
    delete target.metadata.annotations?.["kubectl.kubernetes.io/last-applied-configuration"];
    expect(JSON.stringify(target), "it can be taken back").not.toContain("kubegraft");
    expect(await this.cluster.get(this.graft), "it can be taken back").toBeUndefined();
  }
}

/** `url` is that of `kubegraft serve graft`, of any build. */
export async function play(context, repertoire, { first, steps }) {
  const story = new Play(context, repertoire);
  try {
    await story.owner.apply();
    if (repertoire.subject.hasRevisions) await story.owner.remember();
    await story.editGraft(first);
    for (const step of steps) {
      if (step.clauses) await story.editGraft(step.clauses);
      if (step.move) await story.move({ field: 0, n: 0, ...step });
    }
    await story.end();
  } catch (error) {
    error.message += `\n${story.log.join("\n")}`;
    throw error;
  }
  await story.owner.both(context.cluster.delete);
}
