/** Finds Grafts, and holds what this process remembers of each. */

import { LRUCache } from "lru-cache";
import type { LimitFunction } from "p-limit";
import pLimit from "p-limit";
import { RuleSetState } from "../engine/pass/rule-set-state.js";
import type { KubeClient } from "../kube/client.js";
import { everyObject, titleOfObject } from "../kube/listing.js";
import {
  GRAFT,
  isPaused,
  type KubeObject,
  keyOf,
  NAMESPACE,
  type Name,
  type Ref,
  refTo,
} from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import { BRAKE_IN_STATUS } from "../permits/brake/ledger.js";
import { ledgerInStatus, ledgersInMemory } from "../permits/ledger-backends.js";
import { ROLLOUT_IN_STATUS } from "../permits/rollout/ledger.js";
import { obstacleInCluster } from "../rulesets/admission-obstacles.js";
import { recordedIn, statusIn } from "../rulesets/graft-status.js";
import {
  GRAFT_ACCOUNT,
  GRAFT_CACHE,
  GraftCompiler,
  type GraftRuleSet,
  hasFinalizer,
  isFinished,
  managerOf,
  type Parent,
} from "../rulesets/grafts.js";
import { asReleasing, withUndo } from "../rulesets/history.js";
import { withinWatchLimit } from "../rulesets/watch-limit.js";
import { SpecError } from "../support/errors.js";
import type { Logger } from "../support/log.js";
import type { Facts } from "./phase.js";
import { lackingRightsOnPods } from "./rights.js";

export type GraftStoreOptions = {
  /** In place of the cluster's Grafts. Nothing is written to these, and they act as the caller. */
  given?: readonly KubeObject[];
  /** The cluster's Grafts act as the caller too, and not as their accounts. */
  asCaller?: boolean;
  /** Only this namespace's Grafts are listed. */
  namespace?: string;
};

export type GraftState = {
  ruleSet: RuleSetState;
  oneSweepAtATime: LimitFunction;
};

export class GraftStore {
  readonly compiler: GraftCompiler;
  private readonly states = new LRUCache<string, GraftState>(GRAFT_CACHE);
  /** The sweeps of one resync share a list of their namespace. */
  private readonly watchRoom = new LRUCache<string, Promise<Map<string, boolean>>>({
    max: 1000,
    ttl: 2000,
    ttlAutopurge: true,
  });

  constructor(readonly context: GraftStoreOptions & { client: KubeClient; log: Logger; settingsRef: Ref }) {
    this.compiler = new GraftCompiler(context.client, context.settingsRef.namespace);
  }

  list(namespace = this.context.namespace): Promise<readonly KubeObject[]> {
    const { client, given } = this.context;
    return retrying(async () => {
      if (given) return given;
      const objects: KubeObject[] = [];
      for await (const { items } of client.pages({ ...GRAFT, namespace })) objects.push(...items);
      return objects;
    });
  }

  async get(name: Name): Promise<KubeObject | undefined> {
    const { client, given } = this.context;
    if (given) return given.find(({ metadata }) => keyOf(metadata) === keyOf(name));
    const object = await retrying(() => client.get(GRAFT, name));
    if (!object) this.forget(name);
    return object;
  }

  /** Gives the `SpecError` of a Graft that is invalid. */
  compile(parent: Parent, object: KubeObject): Promise<GraftRuleSet | SpecError> {
    return retrying(() => this.compiler.compile(parent, object));
  }

  /** The Graft's rules under its last finished spec, or those that release all. `undefined` if they cannot be made. */
  async compileEarlier(
    parent: Parent,
    object: KubeObject,
    spec: "finished" | "none",
  ): Promise<GraftRuleSet | undefined> {
    const earlier = spec === "none" ? asReleasing(object) : withUndo(object, true);
    const compiled = await retrying(() => this.compiler.compile(parent, earlier, spec));
    return compiled instanceof SpecError ? undefined : compiled;
  }

  /** Whether no Graft writes under this manager name any more. In doubt, one does. */
  async isGone(manager: string): Promise<boolean> {
    const { client, given = [] } = this.context;
    const hasName = (object: KubeObject) => managerOf(object) === manager && !isFinished(object);
    return everyObject(client, { ...GRAFT, namespace: manager.split(".")[1], metadataOnly: true }).then(
      (objects) => ![...given, ...objects].some(hasName),
      () => false,
    );
  }

  /** What the Graft's status says of the checks and the admission that it goes without. */
  async noticeFor(ruleSet: GraftRuleSet | SpecError): Promise<string | undefined> {
    if (ruleSet instanceof SpecError || ruleSet.mode !== "enforce") return undefined;
    const { client } = this.stateOf(ruleSet.instance).ruleSet.context;
    const [obstacle, lacking] = await Promise.all([
      obstacleInCluster(this.context.client, ruleSet),
      lackingRightsOnPods(client, ruleSet),
    ]);
    const notices = [
      obstacle && `it is not admitting, since ${obstacle}`,
      lacking && `it rolls out with no checks of pods, since its account may not ${lacking} them`,
    ];
    return notices.filter(Boolean).join("; ") || undefined;
  }

  /** What is being deleted around the Graft. */
  async goesWith({ metadata }: KubeObject): Promise<Facts["goesWith"]> {
    const { client } = this.context;
    const { namespace: name = "", deletionTimestamp } = metadata;
    const namespace = await retrying(() => client.get({ ...NAMESPACE, metadataOnly: true }, { name }));
    if (!namespace || namespace.metadata.deletionTimestamp) return "its namespace";
    return deletionTimestamp && (await retrying(() => client.discovery.isBeingDeleted(GRAFT)))
      ? "its CRD"
      : undefined;
  }

  /** While all Grafts release, one that has made accounts or roles goes last, since the others may act through those. */
  async neederOf(object: KubeObject): Promise<string | undefined> {
    const grantsRights = (each: KubeObject) =>
      recordedIn(each)?.some(
        ({ creates, kind }) => creates && /^(ServiceAccount|(Cluster)?Role(Binding)?)$/.test(kind),
      );
    if (!grantsRights(object)) return undefined;
    const needer = (await this.list()).find((each) => hasFinalizer(each) && !grantsRights(each));
    return needer && titleOfObject(needer);
  }

  /** Whether the older Grafts of its namespace leave no room for its watches. */
  async isOverWatchLimit(
    parent: Parent,
    { account: { namespace }, revision }: GraftRuleSet,
  ): Promise<boolean> {
    const known = (await this.watchRoom.get(namespace)?.catch(() => undefined))?.get(revision);
    // A list that is a moment old is trusted only to say that there is room.
    if (known) return false;
    const fresh = this.roomIn(parent, namespace);
    this.watchRoom.set(namespace, fresh);
    return (await fresh).get(revision) === false;
  }

  stateOf(name: Name): GraftState {
    const known = this.states.get(keyOf(name));
    if (known) return known;
    const { client: own, log, given, asCaller, settingsRef } = this.context;
    const ref = refTo(GRAFT, name);
    const client = given || asCaller ? own : own.as({ namespace: name.namespace ?? "", name: GRAFT_ACCOUNT });
    const inFile = given?.find(({ metadata }) => keyOf(metadata) === keyOf(name));
    const ledgers = given
      ? ledgersInMemory(statusIn(inFile).brake)
      : {
          brake: ledgerInStatus(own, ref, BRAKE_IN_STATUS),
          rollout: ledgerInStatus(own, ref, ROLLOUT_IN_STATUS),
        };
    const state = {
      ruleSet: new RuleSetState("graft", { client, own, log, settingsRef }, ledgers),
      oneSweepAtATime: pLimit(1),
    };
    this.states.set(keyOf(name), state);
    return state;
  }

  forget(name: Name): void {
    this.compiler.forget(keyOf(name));
    this.states.delete(keyOf(name));
  }

  /** For the revision of each Graft that is to be watched, whether the limit has room for it. */
  private async roomIn(parent: Parent, namespace: string): Promise<Map<string, boolean>> {
    const objects = (await this.list(namespace)).filter((each) => !isPaused(each));
    const compiled = await Promise.all(objects.map((each) => this.compile(parent, each)));
    const valid = compiled.flatMap((each) => (each instanceof SpecError ? [] : each));
    const admitted = withinWatchLimit(valid);
    return new Map(valid.map((each) => [each.revision, admitted.has(each)]));
  }
}
