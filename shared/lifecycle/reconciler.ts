/**
 * One trigger for one Graft. It finds the phase, and if that is an active one:
 *
 * 1. makes sure that the finalizer is on, and that the status records where the Graft may write;
 * 2. runs the engine's pass, over every target or over the named ones;
 * 3. reads the Graft again. If it has changed, the writes were late, and late-writes.ts takes them over;
 * 4. otherwise, after a sweep, brings the status and the finalizer up to date. After any other pass it only marks news.
 */

import type { Sent, Successor } from "../engine/job.js";
import type { Pass, Passed } from "../engine/pass/pass.js";
import { isDeclared, passThrough } from "../engine/pass/pass.js";
import { Preview } from "../engine/read/preview.js";
import type { Cause, Report, Result } from "../engine/report/report.js";
import { isNoTarget, isWrite, resultFor, resultOfError } from "../engine/report/report.js";
import { SLOW_MS } from "../engine/target/reconcile.js";
import type { InvokeOptions, Trigger, WriteAnswer, WriteListener } from "../engine/trigger.js";
import { UnfinishedError } from "../kube/errors.js";
import type { KubeObject, Ref } from "../kube/objects.js";
import { describe, GRAFT, idOf, NAMESPACE, refTo, sameKind } from "../kube/objects.js";
import { reaching } from "../rules/footprints.js";
import { expiringIn } from "../rulesets/expiries.js";
import { MOST_PROBLEMS } from "../rulesets/graft-status.js";
import type { Parent } from "../rulesets/grafts.js";
import { hasFinalizer, isFinished } from "../rulesets/grafts.js";
import type { RuleSet } from "../rulesets/rule-set.js";
import { momentText } from "../support/moment.js";
import type { GraftState, GraftStore } from "./graft-store.js";
import type { Reconcile } from "./late-writes.js";
import { LateWrites } from "./late-writes.js";
import type { ActivePhase, Facts, Phase } from "./phase.js";
import { ALL_PAUSED, isActive, phaseOf } from "./phase.js";
import { readingFaults } from "./rights.js";
import { newsIn, tallyIn } from "./status.js";
import { StatusKeeper } from "./status-keeper.js";
import { StatusWriter } from "./status-writer.js";
import type { Candidate } from "./successors.js";
import { Successors } from "./successors.js";
import { surveyOf } from "./tally.js";

/** The function's own section, and how the settings stand. `halt` says why a sweep must stop, if they have changed. */
export type Governing = { parent: Parent; settings: Facts["settings"]; halt: Pass["halt"] };

export type Findings = Pick<Report, "results" | "removals" | "dryRun">;

export const ABSENT_GRAFT = { code: "absent", reason: "it does not exist" } as const;

const IDLE_CODES = {
  finished: "terminating",
  orphaning: "orphaned",
  suspended: "off",
  paused: "paused",
  invalid: "invalid",
  waiting: "waiting",
} as const;
const UNREADABLE: Cause = { code: "interrupted", reason: "its Graft could not be read during the sweep" };
const SWEEP: Trigger = { type: "sweep" };

/** The bridge's batches have at most this many targets, so more may follow a batch of this size. */
const FULL_BATCH = 250;

export class GraftReconciler {
  private readonly ref: Ref;
  private readonly state: GraftState;
  /** None for a dry run, or a Graft from a file. */
  private readonly status?: StatusKeeper;
  /** Each takes over writes that turned out to be late. */
  private readonly afterwards: (() => Promise<Result[]>)[] = [];
  private successors?: Successors;

  constructor(
    private readonly store: GraftStore,
    private readonly governing: Governing,
    private readonly object: KubeObject,
    private readonly options: InvokeOptions,
  ) {
    const { given } = store.context;
    this.ref = refTo(GRAFT, object.metadata);
    this.state = store.stateOf(this.ref);
    if (given || options.preview) return;
    this.status = new StatusKeeper(new StatusWriter(store, object), (because) =>
      this.warnOfOrphaning(because),
    );
  }

  /** Never rejects. */
  async reconcile(trigger: Trigger): Promise<Findings> {
    const { results, ...served } = await this.serve(trigger).catch(
      (error: unknown): Findings => ({ results: [resultOfError(this.ref, error)] }),
    );
    // These may need a sweep of their own, so they wait until this one is over.
    return { ...served, results: [...results, ...(await this.finishLateWrites())] };
  }

  private async serve(trigger: Trigger): Promise<Findings> {
    const origins = [this.ref, this.store.context.settingsRef].map(idOf);
    const isSweep = trigger.refs?.some((each) => origins.includes(idOf(each))) ?? true;
    // A bridge that is stopped with its namespace names that namespace beside the Graft, which is not deleted yet.
    const isLeaving =
      isSweep && trigger.refs?.some((each) => sameKind(each, NAMESPACE) && each.name === this.ref.namespace);
    const phase = await this.phase({ isSweep, isLeaving });
    if (!isActive(phase)) {
      await this.status?.enter(phase);
      const isAsked = isSweep || trigger.instance || phase.is !== "invalid";
      const reason = phase.is === "orphaning" ? this.orphaned(phase.because) : phase.because;
      return { results: isAsked ? [resultFor(this.ref, { code: IDLE_CODES[phase.is], reason })] : [] };
    }
    // A sender that names no Graft does not know whose its references are.
    const refs = trigger.refs?.filter((each) => trigger.instance ?? isDeclared(phase.ruleSet, each)) ?? [];
    if (!isSweep && refs.length === 0) return { results: [] };
    if (!(await this.prepareForWrites(phase))) return { results: [resultFor(this.ref, ABSENT_GRAFT)] };
    if (!isSweep && trigger.type !== "sweep") return this.reconcileSome(phase, { ...trigger, refs });
    return this.state.oneSweepAtATime(() => this.sweep(phase));
  }

  private async phase({ isSweep = false, isLeaving = false } = {}): Promise<Phase> {
    const { store, object, status, options } = this;
    const { parent, settings } = this.governing;
    const compiled = await store.compile(parent, object);
    const mayGo = status && (isLeaving || object.metadata.deletionTimestamp);
    const goesWith = mayGo ? await store.goesWith(object) : undefined;
    const isNeededBy = status && parent.mode === "release" ? await store.neederOf(object) : undefined;
    const notice = isSweep && status ? await store.noticeFor(compiled) : undefined;
    const facts = {
      compiled,
      notice,
      settings,
      goesWith,
      isNeededBy,
      isDryRun: Boolean(options.preview),
    };
    const phase = phaseOf(object, facts);
    const isOverWatchLimit =
      isActive(phase) && isSweep && status && (await store.isOverWatchLimit(parent, phase.ruleSet));
    return isOverWatchLimit ? phaseOf(object, { ...facts, isOverWatchLimit }) : phase;
  }

  /** False if the Graft has gone. */
  private async prepareForWrites({ is, ruleSet }: ActivePhase): Promise<boolean> {
    if (is !== "enforcing" || !this.status) return true;
    const { writer } = this.status;
    const hadFinalizer = hasFinalizer(writer.latest);
    const exists = await writer.prepareForWrites(ruleSet.footprints, this.state.ruleSet.context.client);
    // `detach` pauses the settings and then takes the finalizers off, so it may have missed this one.
    if (hadFinalizer || (await this.governing.halt())?.code !== "paused") return exists;
    await writer.removeFinalizer();
    throw new UnfinishedError(ALL_PAUSED);
  }

  private async reconcileSome(phase: ActivePhase, trigger: Trigger): Promise<Findings> {
    const passed = await this.pass(phase, trigger);
    const isLate = passed.sent.size > 0 && (await this.wereLate(phase, passed.sent));
    const { status } = this;
    const news = status && !isLate ? newsIn(passed, tallyIn(status.writer.latest)) : undefined;
    return this.reporting(passed, news && status?.mark(news));
  }

  private async sweep(phase: ActivePhase): Promise<Findings> {
    const { status, state } = this;
    if (await status?.writer.isSuperseded()) return { results: [resultFor(this.ref, this.superseded)] };
    await status?.clearMark();
    if (status && phase.is === "enforcing") await this.warnOfExpiries(phase.ruleSet);
    const since = status?.writer.latest;
    const writes: Promise<WriteAnswer>[] = [];
    const probing =
      status && phase.is !== "deleting"
        ? readingFaults(state.ruleSet.context.client, phase.ruleSet.rules)
        : [];
    const [faults, all] = await Promise.all([probing, this.pass(phase, SWEEP, writes)]);
    const passed = { ...all, results: all.results.filter((result) => !isNoTarget(result)) };
    if (!status || !since || (await this.wereLate(phase, passed.sent))) return this.reporting(passed);

    // The answers to the writes show that all is right, unless one write may change what another target should hold.
    const mayTrustAnswers = !passed.dryRun && !phase.ruleSet.rules.some(({ rereads }) => rereads);
    const writesHold = mayTrustAnswers && (await Promise.all(writes)).every(({ right }) => right);
    const needsSecondLook = !passed.dryRun && !writesHold && passed.results.some(isWrite);
    const conclude = async () => {
      const seen = needsSecondLook
        ? await passThrough(this.passFor(phase), SWEEP, { ...this.options, preview: new Preview() })
        : passed;
      // A Graft that only observes has nothing for the brake to hold.
      const held = phase.is === "observing" ? [] : seen.held;
      const unforeseen = needsSecondLook ? [...faults, ...passed.results] : faults;
      await status.conclude(phase, surveyOf({ ...seen, held }, { writesHold, faults: unforeseen }), since);
    };
    return this.reporting(passed, conclude());
  }

  /** A pass whose writes take a while, or that more batches may follow, withdraws the status `Settled`. */
  private async pass(phase: ActivePhase, trigger: Trigger, writes?: Promise<WriteAnswer>[]): Promise<Passed> {
    const { status, options } = this;
    const waitMs = (trigger.refs?.length ?? 0) >= FULL_BATCH ? 0 : SLOW_MS;
    let timer: NodeJS.Timeout | undefined;
    let marking: Promise<void> | undefined;
    const writing: WriteListener = (target, written) => {
      timer ??= setTimeout(() => {
        // If this fails, the status only stays as it is until the pass is over.
        marking = status?.mark({ isStale: trigger !== SWEEP, isUnsettled: true }).catch(() => {});
      }, waitMs);
      writes?.push(written);
      options.writing?.(target, written);
    };
    return passThrough(this.passFor(phase), trigger, status ? { ...options, writing } : options).finally(
      () => {
        clearTimeout(timer);
        return marking;
      },
    );
  }

  private passFor({ ruleSet }: ActivePhase): Pass {
    const { status, governing } = this;
    return {
      ruleSet,
      state: this.state.ruleSet,
      origin: { ref: this.ref, uid: this.object.metadata.uid },
      // A failed read must not end the pass with an error, since its writes may be late.
      halt: async () =>
        (await status?.writer.isSuperseded().then(
          (is) => is && this.superseded,
          () => UNREADABLE,
        )) ||
        governing
          .halt()
          .then((cause) => (cause?.code === "paused" ? { ...cause, code: "superseded" } : cause)),
      isListed: (target) =>
        tallyIn(this.object).problems.some((problem) => problem.target === describe(target)),
      isGone: (manager) => this.store.isGone(manager),
      earlier: (spec) =>
        this.store.compileEarlier(governing.parent, status?.writer.latest ?? this.object, spec),
      successors: status && (() => this.successorsNow()),
    };
  }

  /** Trouble with the status must not hide what was done to the targets. */
  private async reporting(
    { sent: _sent, held: _held, ...served }: Passed,
    statusWork?: Promise<void>,
  ): Promise<Findings> {
    const trouble = await statusWork?.catch((error: unknown) => resultOfError(this.ref, error));
    return trouble ? { ...served, results: [...served.results, trouble] } : served;
  }

  /**
   * Whether the Graft changed during the pass. In doubt, it did. If it did not, the status must record the places of
   * the writes. It may lack one, for example when the account got its rights during the pass.
   */
  private async wereLate(phase: ActivePhase, sent: Sent): Promise<boolean> {
    const { store, governing, options } = this;
    const writer = this.status?.writer;
    if (!writer || sent.size === 0) return (await writer?.isSuperseded()) ?? false;
    const { ruleSet } = phase;
    const isCurrent = async () =>
      !(await writer.isSuperseded()) &&
      (phase.is !== "enforcing" || writer.prepareForWrites(reaching(ruleSet.footprints, [...sent.keys()])));
    if (await isCurrent().catch(() => false)) return false;
    const reconcile: Reconcile = (current, trigger, given) =>
      new GraftReconciler(store, governing, current, given).reconcile(trigger);
    this.afterwards.push(() =>
      new LateWrites(
        { store, ...governing, reconcile },
        { ruleSet, last: writer.latest, sent },
        options,
      ).redo(),
    );
    return true;
  }

  private async finishLateWrites(): Promise<Result[]> {
    const results = (await this.successors?.finish()) ?? [];
    for (const work of this.afterwards) results.push(...(await work()));
    if (this.status && isFinished(this.status.writer.latest)) this.store.forget(this.ref);
    return results;
  }

  private successorsNow(): Promise<Successor[]> {
    const { store, governing, options } = this;
    const candidateFor = (peer: KubeObject) =>
      new GraftReconciler(store, governing, peer, options).asCandidate();
    this.successors ??= new Successors(() => store.list(this.ref.namespace), this.ref, candidateFor);
    return this.successors.all();
  }

  private async asCandidate(): Promise<Candidate | undefined> {
    const phase = await this.phase({ isSweep: true });
    if (phase.is !== "enforcing") return undefined;
    return {
      ruleSet: phase.ruleSet,
      isReady: async () => !(await this.status?.writer.isSuperseded()) && this.prepareForWrites(phase),
      finish: async (sent) => ((await this.wereLate(phase, sent)) ? this.finishLateWrites() : []),
    };
  }

  private async warnOfExpiries(ruleSet: RuleSet): Promise<void> {
    const origin = { ref: this.ref, uid: this.object.metadata.uid };
    for (const { until, reason } of expiringIn(ruleSet, this.store.context.client.now()).slice(
      0,
      MOST_PROBLEMS,
    ))
      await this.state.ruleSet.warn(
        origin,
        "ExceptionExpiring",
        `an exception of ${describe(this.ref)} expires at ${momentText(until)}: ${reason}`,
      );
  }

  private get superseded(): Cause {
    return { code: "superseded", reason: `${describe(this.ref)} changed during the sweep` };
  }

  private orphaned(because: string): string {
    return `${describe(this.ref)} is deleted without taking back all that it wrote, since ${because}`;
  }

  /** A namespace that is terminating takes no Event, so that Event goes on the settings. */
  private async warnOfOrphaning(because: string): Promise<void> {
    const { store, object, ref } = this;
    const isHomeless = (await store.goesWith(object)) === "its namespace";
    const origin = isHomeless ? { ref: store.context.settingsRef } : { ref, uid: object.metadata.uid };
    await this.state.ruleSet.warn(origin, "LetGo", this.orphaned(because));
  }
}
