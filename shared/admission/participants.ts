/** The Grafts that one write passes through: those that want to change it, and those that only keep what they have written. */

import * as z from "zod/mini";
import { byDeadline } from "../engine/target/deadline.js";
import type { KubeClient } from "../kube/client.js";
import type { KubeObject, Ref } from "../kube/objects.js";
import { GRAFT, isPaused, refTo } from "../kube/objects.js";
import { fixedPathsOf, WORKLOADS } from "../kube/workloads.js";
import type { GraftStore } from "../lifecycle/graft-store.js";
import { isActive, phaseOf } from "../lifecycle/phase.js";
import { hasTrace, managersOn, readNote } from "../merge/note/note.js";
import { valueAt } from "../merge/paths.js";
import type { Admission, LeftOut } from "../rules/admission.js";
import { mayBeChosen } from "../rules/namespace-choice.js";
import type { Rule } from "../rules/rule.js";
import { inScope } from "../rules/scope.js";
import type { GraftRuleSet, Parent } from "../rulesets/grafts.js";
import { managerOf, mayAdmit, nameOfGraftWriting } from "../rulesets/grafts.js";
import type { RuleSet } from "../rulesets/rule-set.js";
import { messageOf, type SpecError } from "../support/errors.js";
import { lazily, onceFor } from "../support/memo.js";
import { specAtAdmission } from "./proven-spec.js";
import { isAmong } from "./settings.js";
import { WriteRights } from "./write-rights.js";

/** One that is not `acting` only keeps what it has written. */
export type Participant = {
  ref: Ref;
  manager: string;
  /** It acts as the Graft's account. A Graft whose account may not write the object has none. */
  client?: KubeClient;
  acting?: { ruleSet: RuleSet; rule: Rule };
  /** The Graft's new values are not proven, so its stored values stay even if the owner's write would drop them. */
  keepsStored?: boolean;
};

/** With no `parent`, no Graft acts. One that is not ready by `readyBy` is added to `leftOut`. */
type Search = { parent?: Parent; readyBy: number; leftOut: LeftOut[] };

/** The server can still be asked as the account of a Graft that has gone. Anyone can write a note, so only a few are tried. */
const MOST_GONE = 3;

export class Participants {
  private readonly rights = new WriteRights();

  constructor(private readonly store: GraftStore) {}

  /** In the order of their managers' names. */
  async in(admission: Admission, grafts: readonly KubeObject[], search: Search): Promise<Participant[]> {
    const { object, oldObject } = admission;
    const writers = new Map(oldObject ? writersOf(oldObject).map((each) => [each.manager, each]) : []);
    const found = await Promise.all(
      grafts
        .filter((graft) => mayAdmit(graft) && (writers.has(managerOf(graft)) || mayConcern(graft, object)))
        .map((graft) => this.participantFor(graft, admission, search)),
    );
    // A Graft that has gone, or that has lost its rights, still keeps what it has written.
    // One that only reconciles keeps nothing, unless its values can no longer change.
    const reconciled = fixedPathsOf(object) ? [] : grafts.filter((graft) => !mayAdmit(graft)).map(managerOf);
    const byManager = new Map([...writers].filter(([manager]) => !reconciled.includes(manager)));
    for (const each of found)
      if (each && (each.acting || writers.has(each.manager))) byManager.set(each.manager, each);
    for (const gone of [...byManager.values()].filter(({ client }) => !client).slice(0, MOST_GONE)) {
      const { client } = this.store.stateOf(gone.ref).ruleSet.context;
      if (await byDeadline(search.readyBy, this.rights.allow(client, object)).catch(() => false))
        gone.client = client;
    }
    return [...byManager.values()]
      .filter(({ manager }) => !readNote(object, manager).created)
      .sort((a, b) => (a.manager < b.manager ? -1 : 1));
  }

  private async participantFor(
    graft: KubeObject,
    admission: Admission,
    { parent, readyBy, leftOut }: Search,
  ): Promise<Participant | undefined> {
    const { object, oldObject } = admission;
    const ref = refTo(GRAFT, graft.metadata);
    const manager = managerOf(graft);
    const { client } = this.store.stateOf(ref).ruleSet.context;
    const hasWritten = oldObject !== undefined && hasTrace(oldObject, manager);
    const isIdle = !parent || (isPaused(object) && valueAt(graft, ["spec", "allowOptOut"]) !== false);
    if (isIdle && !hasWritten) return undefined;
    // One that may not write here is passed over in silence, so that it cannot even warn another team.
    const isAllowed = await byDeadline(readyBy, this.rights.allow(client, object)).catch((error: unknown) => {
      // A Graft's status names the object, so another tenant's Graft must not hear of it.
      const insiders = [object.metadata.namespace, this.store.context.settingsRef.namespace];
      if (!insiders.includes(ref.namespace)) return;
      leftOut.push({ graft: ref, cause: "timeout", detail: `its rights are not known: ${messageOf(error)}` });
    });
    if (!isAllowed) return undefined;
    const compiling = isIdle ? undefined : byDeadline(readyBy, this.ruleSetFor(admission, graft, parent));
    const ruleSet = await compiling?.catch((error: unknown) => {
      leftOut.push({ graft: ref, cause: "timeout", detail: `it was not compiled: ${messageOf(error)}` });
    });
    if (ruleSet === "stored") return { ref, manager, client, keepsStored: true };
    const rule = ruleSet?.admission?.rules.find(
      ({ target, concerns }) =>
        isAmong([target], object) &&
        inScope(target, object.metadata) &&
        (hasWritten || concerns?.(object) !== false),
    );
    return { ref, manager, client, acting: rule && ruleSet ? { rule, ruleSet } : undefined };
  }

  /** `undefined` for a Graft that is paused, invalid or only observing. An owner's deploy gets a spec only once that is proven. */
  private async ruleSetFor(
    { object, oldObject }: Admission,
    graft: KubeObject,
    parent: Parent,
  ): Promise<GraftRuleSet | "stored" | undefined> {
    const { present, finished } = this.ruleSetsUnder(parent)(graft);
    const ruleSet = await present();
    const write = { target: refTo(object, object.metadata), isUpdate: oldObject !== undefined };
    const spec = ruleSet && specAtAdmission(ruleSet, graft, write);
    if (spec === "stored") return spec;
    return spec === "present" ? ruleSet : spec === "finished" ? finished() : undefined;
  }

  private readonly ruleSetsUnder = onceFor((parent: Parent) =>
    onceFor((graft: KubeObject) => {
      const acting = (compile: () => Promise<GraftRuleSet | SpecError | undefined>) =>
        lazily(async () => {
          const compiled = await compile().catch(() => undefined);
          const phase = compiled && phaseOf(graft, { compiled, settings: "valid" });
          return phase && isActive(phase) && phase.is !== "observing" ? phase.ruleSet : undefined;
        });
      return {
        present: acting(() => this.store.compile(parent, graft)),
        finished: acting(() => this.store.compileEarlier(parent, graft, "finished")),
      };
    }),
  );
}

/** The Grafts that have left something on the stored object, whether or not they still exist. */
function writersOf(stored: KubeObject): Participant[] {
  const { managedFields = [] } = stored.metadata;
  // An update may be under a Graft's interim name, which is no Graft's own.
  const appliers = managedFields.flatMap(({ manager = "", operation }) =>
    operation === "Apply" ? manager : [],
  );
  return [...managersOn(stored), ...appliers].flatMap((manager) => {
    const name = nameOfGraftWriting(manager);
    return name && hasTrace(stored, manager) ? { ref: refTo(GRAFT, name), manager } : [];
  });
}

const matchSchema = z.object({
  kinds: z.optional(z.array(z.object({ kind: z.string() }))),
  workloads: z.optional(z.union([z.literal("all"), z.array(z.string())])),
  namespaces: z.optional(
    z.object({ names: z.optional(z.array(z.string())), exclude: z.optional(z.array(z.string())) }),
  ),
});
const matchOf = onceFor((graft: KubeObject) => matchSchema.safeParse(valueAt(graft, ["spec", "match"])).data);

/** As far as the kinds and the namespaces of its `match` show. That needs no compiling, which is costly for a large Graft. */
function mayConcern(graft: KubeObject, object: KubeObject): boolean {
  const { kinds = [], workloads = [], namespaces } = matchOf(graft) ?? {};
  const { namespace } = object.metadata;
  const isOfKind =
    kinds.some(({ kind }) => kind === object.kind) ||
    (workloads === "all" ? Object.hasOwn(WORKLOADS, object.kind) : workloads.includes(object.kind));
  return (
    isOfKind &&
    (!namespace || (namespaces ? mayBeChosen(namespaces, namespace) : namespace === graft.metadata.namespace))
  );
}
