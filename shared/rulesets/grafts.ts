/** Grafts as rule sets: their names, their finalizer, and their compiled form. */

import { LRUCache } from "lru-cache";
import type { Account, KubeClient } from "../kube/client.js";
import { UnknownKindError } from "../kube/errors.js";
import type { Kind } from "../kube/objects.js";
import { GRAFT, type KubeObject, keyOf, type Name, refTo } from "../kube/objects.js";
import { valueAt } from "../merge/paths.js";
import type { CompileGraft, Footprint, FunctionDefinition, GraftContext } from "../rules/definition.js";
import { inTurn } from "../support/budget/turns.js";
import { shortHash } from "../support/display.js";
import { SpecError } from "../support/errors.js";
import { asGoWrites, fieldOf } from "../support/json.js";
import { type Finished, FinishedSpecs } from "./finished-specs.js";
import { recordedIn, statusIn } from "./graft-status.js";
import { historyOf, inForce, isUndone } from "./history.js";
import type { RuleSet } from "./rule-set.js";

/** Each Graft acts as the service account of this name in its own namespace. */
export const GRAFT_ACCOUNT = "graft";
const MANAGER_PREFIX = "kubegraft-graft.";
export const FINALIZER = "kubegraft.dev/release";

/** It is deleted and we have let it go, though another's finalizer may keep it. */
export function isFinished(object: KubeObject): boolean {
  return Boolean(object.metadata.deletionTimestamp) && !hasFinalizer(object);
}

/** It has taken back all that it wrote, and has written nothing since. */
export function isReleased(object: KubeObject): boolean {
  return !hasFinalizer(object) && statusIn(object).written?.length === 0;
}

export function hasFinalizer({ metadata }: KubeObject): boolean {
  return metadata.finalizers?.includes(FINALIZER) ?? false;
}

/** The settings' section `graft`. */
export type Parent = Pick<RuleSet, "mode"> &
  Partial<Pick<RuleSet, "values">> & { definition: FunctionDefinition & { compileGraft: CompileGraft } };

/** `footprints` are where it wants to write now. */
export type GraftRuleSet = RuleSet &
  Required<Pick<RuleSet, "instance">> & { account: Account; footprints: Footprint[]; createdAt: string };

export function isGraft(ruleSet: RuleSet): ruleSet is GraftRuleSet {
  return ruleSet.instance !== undefined;
}

export function runsGrafts<S extends RuleSet>(section: S): section is S & Parent {
  return section.definition.compileGraft !== undefined;
}

/** Whether the Graft may run at admission, even if it is invalid. */
export function mayAdmit(object: KubeObject): boolean {
  return valueAt(object, ["spec", "at"]) !== "reconcile";
}

/** Leaves room for the interim name within the server's 128 characters. */
const LONGEST_MANAGER = 120;

/** A namespace has no dot in it, so no two Grafts get one name. */
export function managerOf({ metadata }: KubeObject): string {
  const name = `${MANAGER_PREFIX}${metadata.namespace}.${metadata.name}`;
  return name.length > LONGEST_MANAGER ? `${name.slice(0, LONGEST_MANAGER - 13)}~${shortHash(name)}` : name;
}

/** The Graft that writes under this manager name, if one does. A long name comes back shortened. */
export function nameOfGraftWriting(manager: string): Name | undefined {
  if (!manager.startsWith(MANAGER_PREFIX)) return undefined;
  const [namespace, ...name] = manager.slice(MANAGER_PREFIX.length).split(".");
  return { namespace, name: name.join(".") };
}

/** As `nameOfGraftWriting`, for people. */
export function graftNamedBy(manager: string): string | undefined {
  const name = nameOfGraftWriting(manager);
  return name && `Graft ${keyOf(name)}`;
}

/** Grafts are one another's peers, and never take a field from one another. A section has none. */
export const peerNamedFor = (ruleSet: RuleSet) => (isGraft(ruleSet) ? graftNamedBy : undefined);

/** A Graft in one of the priority namespaces outranks the others, and all outrank one that is `gone`. */
export function ranksUnder({ priorityNamespaces = [] }: RuleSet, gone: readonly string[]) {
  const hasPriority = (manager: string) =>
    priorityNamespaces.some((namespace) => manager.startsWith(`${MANAGER_PREFIX}${namespace}.`));
  return (manager: string) => (gone.includes(manager) ? -1 : Number(hasPriority(manager)));
}

/** Throws a `SpecError` for an invalid one. */
export async function ruleSetOf(
  { definition, mode, values: settings }: Parent,
  object: KubeObject,
  cluster: Pick<GraftContext, "served" | "schemaOf" | "inTurn" | "home" | "now">,
  finished?: Finished,
): Promise<GraftRuleSet> {
  const { namespace = "" } = object.metadata;
  const fieldManager = managerOf(object);
  const values = fieldOf(object, "spec");
  return {
    ...(await definition.compileGraft(inForce(object, finished), {
      ...cluster,
      fieldManager,
      mode,
      settings,
      recorded: recordedIn(object),
    })),
    definition,
    instance: refTo(GRAFT, object.metadata),
    history: historyOf(object, finished),
    account: { namespace, name: GRAFT_ACCOUNT },
    createdAt: object.metadata.creationTimestamp ?? "",
    fieldManager,
    revision: revisionOf({ mode }, object),
    values,
    warnings: [],
  };
}

/** It leaves out the rest of the function's section, so that one who may not read the settings can still approve. */
export function revisionOf({ mode }: Pick<Parent, "mode">, object: KubeObject): string {
  const { uid, deletionTimestamp } = object.metadata;
  const spec = asGoWrites(fieldOf(object, "spec") ?? null);
  return shortHash(
    JSON.stringify([uid, Boolean(deletionTimestamp), mode, spec, ...(isUndone(object) ? ["undone"] : [])]),
  );
}

/** What is kept for a Graft goes when it does. If nobody says so, it goes after a time with no use. */
export const GRAFT_CACHE = { max: 5000, ttl: 3_600_000, ttlAutopurge: true, updateAgeOnGet: true };

/** The specs that a failed target can go back to. */
const VARIANTS = ["finished", "none"] as const;

/** Compiles each version of a Graft once. One that names a kind which is not served yet is compiled again. */
export class GraftCompiler {
  private readonly known = new LRUCache<
    string,
    { stamp: string; compiled: Promise<GraftRuleSet | SpecError> }
  >(GRAFT_CACHE);

  readonly finishedSpecs: FinishedSpecs;

  /** `home` is kubegraft's own namespace. */
  constructor(
    private readonly client: KubeClient,
    private readonly home = "",
  ) {
    this.finishedSpecs = new FinishedSpecs(client, home);
  }

  /** Gives the `SpecError` of one that is invalid. Rejects if the cluster cannot say what kinds it serves. Each `variant` is kept apart. */
  compile(
    parent: Parent,
    object: KubeObject,
    variant?: (typeof VARIANTS)[number],
  ): Promise<GraftRuleSet | SpecError> {
    const key = `${keyOf(object.metadata)} ${variant}`;
    const { written, released, finished } = statusIn(object);
    const stamp = JSON.stringify([
      revisionOf(parent, object),
      parent.values,
      hasFinalizer(object),
      written,
      released,
      finished,
      object.metadata.generation,
    ]);
    const known = this.known.get(key);
    if (known?.stamp === stamp) return known.compiled;
    const forget = () => void (this.known.get(key)?.stamp === stamp && this.known.delete(key));
    const { discovery, schemas } = this.client;
    async function served({ apiVersion: given, kind }: Kind, { inAnyVersion = false } = {}) {
      try {
        const apiVersion = inAnyVersion ? await discovery.servedVersion({ apiVersion: given, kind }) : given;
        return { apiVersion, kind, ...(await discovery.resolve({ apiVersion, kind })) };
      } catch (error) {
        forget();
        if (!(error instanceof UnknownKindError)) throw error;
        return undefined;
      }
    }
    const tenant = object.metadata.namespace ?? "";
    const cluster = {
      served,
      home: this.home,
      now: this.client.now,
      schemaOf: (kind: Kind) => schemas.of(kind),
      inTurn: <T>(work: () => T) => inTurn(tenant, work),
    };
    const compiled = this.finishedSpecs
      .of(object)
      .then((earlier) => ruleSetOf(parent, object, cluster, earlier))
      .catch((error: unknown) => {
        if (!(error instanceof SpecError) || isUndone(object)) forget();
        if (error instanceof SpecError) return error;
        throw error;
      });
    this.known.set(key, { stamp, compiled });
    return compiled;
  }

  forget(key: string): void {
    for (const variant of [undefined, ...VARIANTS]) this.known.delete(`${key} ${variant}`);
  }
}
