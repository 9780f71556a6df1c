import { hasStatus, UnknownKindError } from "../../../shared/kube/errors.js";
import type { Follower } from "../../../shared/kube/list-watch.js";
import { listAndWatch } from "../../../shared/kube/list-watch.js";
import type { KubeObject } from "../../../shared/kube/objects.js";
import { GRAFT } from "../../../shared/kube/objects.js";
import type { Facts } from "../../../shared/lifecycle/phase.js";
import type { Parent } from "../../../shared/rulesets/grafts.js";
import { GraftCompiler } from "../../../shared/rulesets/grafts.js";
import type { RuleSet } from "../../../shared/rulesets/rule-set.js";
import { messageOf } from "../../../shared/support/errors.js";
import type { RunContext } from "./rule-set-run.js";
import type { Provider, Runs } from "./runs.js";
import type { GraftHost } from "./watched-graft.js";
import { WatchedGraft } from "./watched-graft.js";

/** Watches a function's Grafts, and keeps a run for each. */
export class GraftProvider implements Provider, Follower {
  ready = false;
  private readonly grafts = new Map<string, WatchedGraft>();
  private readonly host: GraftHost;
  private readonly aborter = new AbortController();
  private lastProblem = "";

  constructor(
    readonly section: RuleSet & Parent,
    runs: Runs,
    private readonly context: RunContext,
  ) {
    const { client, log, watchSeconds, clock } = context;
    this.host = {
      parent: section,
      settings: "valid",
      runs,
      log,
      clock,
      compiler: new GraftCompiler(client, context.settingsRef.namespace),
      isWatching: () => this.ready,
    };
    void listAndWatch(client, GRAFT, this, {
      signal: this.aborter.signal,
      watchSeconds,
      current: true,
    });
  }

  settingsAre(state: Facts["settings"]): void {
    if (state === this.host.settings) return;
    this.host.settings = state;
    for (const instance of this.grafts.values()) instance.review();
  }

  stop(): void {
    this.aborter.abort();
    for (const key of this.grafts.keys()) this.drop(key);
  }

  keys(): Iterable<string> {
    return this.grafts.keys();
  }

  seen(key: string, object: KubeObject | undefined): void {
    if (!object) {
      // The function forgets a Graft when it finds that the Graft has gone.
      void this.grafts.get(key)?.run.outbox.sendSweepNow();
      this.drop(key);
      return;
    }
    const graft = this.grafts.get(key) ?? new WatchedGraft(this.host, object);
    this.grafts.set(key, graft);
    graft.review(object);
  }

  synced(): void {
    this.ready = true;
    this.lastProblem = "";
  }

  failed(error: unknown): void {
    const { kind } = GRAFT;
    const absent = error instanceof UnknownKindError;
    if (!absent) this.context.signals.emit("watchRestarted", kind);
    if (hasStatus(error, 410)) return;
    this.ready = absent;
    const problem = absent
      ? `waiting for the ${kind} CRD, which kubegraft crd prints`
      : `retrying the ${kind} watch: ${messageOf(error)}`;
    if (problem !== this.lastProblem) this.context.log.warn({}, problem);
    this.lastProblem = problem;
  }

  private drop(key: string): void {
    this.grafts.get(key)?.stop();
    this.grafts.delete(key);
    this.host.compiler.forget(key);
  }
}
