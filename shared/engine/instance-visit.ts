/**
 * One trigger for one instance. Around the pass over its targets, it keeps the instance's own books:
 *
 * - before any write, the finalizer is on and the status says where it may write;
 * - the status is judged only by a look at every target: a sweep whose writes were all seen to be right, or else a dry run, the survey;
 * - writes that an edit or a deletion overtook are made again as the instance is now.
 */

import { UnfinishedError } from "../kube/errors.js";
import {
  describe,
  idOf,
  isPaused,
  type KubeObject,
  NAMESPACE,
  PAUSED,
  type Ref,
  refTo,
} from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import { FINALIZER, type InstanceSection, revisionOf } from "../rules/instances.js";
import { SpecError } from "../support/errors.js";
import { isBystander } from "./decide.js";
import { InstanceBooks } from "./instance-books.js";
import { readingFaults } from "./instance-rights.js";
import type { InstanceRunner, Overall, Seat } from "./instance-runner.js";
import type { Halt } from "./passes.js";
import { Preview } from "./preview.js";
import { isWrite, type Report, type Result, resultOfError, untouched } from "./report.js";
import { isDeclared, type Passed, passThrough } from "./section-pass.js";
import type { InvokeOptions, Trigger, WriteListener, Written } from "./trigger.js";
import { contradicts, mayJudgeByAnswers, problemWith, type Tally, tallyOf, verdictOn } from "./verdict.js";

type Outcome = Pick<Report, "results" | "removals" | "dryRun">;

const SWEEP: Trigger = { type: "sweep" };

export class InstanceVisit {
  private readonly ref: Ref;
  private readonly seat: Seat;
  /** None for a dry run, or an instance from a file. */
  private readonly books?: InstanceBooks;

  constructor(
    private readonly runner: InstanceRunner,
    private readonly overall: Overall,
    private readonly object: KubeObject,
    private readonly options: InvokeOptions,
  ) {
    const { definition } = overall.parent;
    const { client, given } = runner.context;
    this.ref = refTo(definition.instances.kind, object.metadata);
    this.seat = runner.seatOf(definition, this.ref);
    if (!given && !options.preview) this.books = new InstanceBooks(client, definition, object);
  }

  async serve(trigger: Trigger): Promise<Outcome> {
    const { object, overall, options, books, ref } = this;
    const origins = [ref, this.runner.context.settingsRef].map(idOf);
    const whole = trigger.refs?.some((each) => origins.includes(idOf(each))) ?? true;
    const skipped = (reason: string) => ({ results: [untouched(ref, "skipped", reason)] });
    const leaving = Boolean(object.metadata.deletionTimestamp);
    if (leaving && !object.metadata.finalizers?.includes(FINALIZER)) return skipped("it is terminating");
    if (leaving && books && (await this.isNamespaceTerminating()))
      return skipped(await this.letGo("its namespace is terminating", this.runner.context.settingsRef));

    const paused =
      overall.paused ?? (isPaused(object) ? `it is paused by the annotation ${PAUSED}` : undefined);
    if (paused && !options.preview) {
      await books?.judge({ reason: "Paused", message: paused });
      return skipped(paused);
    }
    const section = await this.runner.sectionOf(overall.parent, object).catch(async (error: unknown) => {
      if (!(error instanceof SpecError)) throw error;
      await books?.judge({ reason: "Invalid", message: error.message });
      return error;
    });
    if (section instanceof SpecError)
      return { results: whole || trigger.instance ? [resultOfError(ref, section)] : [] };
    if (leaving && books && section.mode === "observe") return skipped(await this.letGo("it only observes"));

    // A sender that names no instance does not know whose its references are.
    const refs = trigger.refs?.filter((each) => trigger.instance ?? isDeclared(section, each)) ?? [];
    if (!whole && refs.length === 0) return { results: [] };
    if (section.mode !== "observe") await books?.enrol(section, this.seat.desk.context.client);
    if (whole || trigger.type === "sweep") return this.seat.surveys(() => this.sweep(section));
    const { report } = await this.pass(section, { ...trigger, refs });
    return books ? this.afterwards(section, report, books) : report;
  }

  private async sweep(section: InstanceSection): Promise<Outcome> {
    const since = await this.books?.refreshed();
    const writes: Promise<Written>[] = [];
    const writing: WriteListener = (target, written) => {
      writes.push(written);
      this.options.writing?.(target, written);
    };
    const [faults, passed] = await Promise.all([
      this.faultsOf(section),
      this.pass(section, SWEEP, { writing: this.books && writing }),
    ]);
    const report = {
      ...passed.report,
      results: passed.report.results.filter((result) => !isBystander(result)),
    };
    if (!this.books) return report;
    if (await this.isOvertaken(section)) return this.redo(report);
    const seenRight =
      mayJudgeByAnswers(section, report) && (await Promise.all(writes)).every(({ right }) => right);
    const tally = tallyOf(passed, faults, { seenRight });
    const isFinal = report.dryRun || tally.pending === 0;
    return this.withBooks(report, async () => {
      if (!(isFinal && (await this.conclude(section, tally, since))))
        await this.survey(section, report, faults);
    });
  }

  /** Keeps the status true after a pass over only some targets. It costs nothing while all is well and nothing is written. */
  private async afterwards(section: InstanceSection, report: Report, books: InstanceBooks): Promise<Outcome> {
    const wrote = !report.dryRun && report.results.some(isWrite);
    if (wrote && (await this.isOvertaken(section))) return this.redo(report);
    if (!contradicts(report, books.latest)) return report;
    return this.withBooks(report, () =>
      this.seat.surveys(async () => {
        const now = await books.refreshed();
        if (now && contradicts(report, now)) await this.survey(section, report, await this.faultsOf(section));
      }),
    );
  }

  /** Trouble with the status must not hide what was done to the targets. */
  private withBooks(report: Report, work: () => Promise<void>): Promise<Outcome> {
    return work().then(
      () => report,
      (error: unknown) => joined(report, { results: [resultOfError(this.ref, error)] }),
    );
  }

  /** Judges by a dry run, and by what the `report` of real writes and the `faults` add to that. */
  private survey(section: InstanceSection, report: Report, faults: Result[]): Promise<void> {
    return retrying(async () => {
      if (await this.isOvertaken(section)) return;
      const since = this.books?.latest;
      const tally = tallyOf(await this.pass(section, SWEEP, { preview: new Preview() }), [
        ...faults,
        ...report.results.filter(problemWith),
      ]);
      if (!(await this.conclude(section, tally, since)))
        throw new UnfinishedError("its status kept changing while its targets were being looked at");
    }, this.options.deadline);
  }

  /** False if another survey has spoken `since`. */
  private async conclude(
    section: InstanceSection,
    tally: Tally,
    since: KubeObject | undefined,
  ): Promise<boolean> {
    const verdict = verdictOn(section, tally);
    const settled = verdict.reason === "Settled";
    const { pending, problems } = tally;
    if (
      this.object.metadata.deletionTimestamp &&
      pending === 0 &&
      problems.every(({ is }) => is === "forbidden")
    ) {
      await (problems[0]
        ? this.letGo(`it has lost its rights (${problems[0].message})`)
        : this.books?.dropFinalizer());
      return true;
    }
    const stood = await this.books?.judge(verdict, {
      since,
      footprints: settled ? section.footprints : undefined,
    });
    // With nothing left to release, it can be deleted even when kubegraft is gone.
    if (stood && settled && section.mode === "release") await this.books?.dropFinalizer();
    return stood ?? true;
  }

  /** The writes that were just made may rest on a spec that is no more, and the survey of the new one may be over. */
  private async redo(report: Report): Promise<Outcome> {
    const refs = report.results.filter(isWrite).map(({ target }) => target);
    if (refs.length === 0) return report;
    const { runner, overall, options, object } = this;
    const now = await runner.get(overall.parent, this.ref);
    const trigger: Trigger = { type: "targets", refs, instance: this.ref };
    const isHere = now && now.metadata.uid === object.metadata.uid;
    if (isHere) return joined(report, await new InstanceVisit(runner, overall, now, options).serve(trigger));
    const last = this.books?.latest ?? object;
    const gone = { ...last, metadata: { ...last.metadata, deletionTimestamp: new Date().toISOString() } };
    const section = await runner.sectionOf(overall.parent, gone);
    const pass = { section, desk: this.seat.desk, origin: { ref: this.ref }, halt: async () => undefined };
    return joined(report, (await passThrough(pass, trigger, { ...options, approved: true })).report);
  }

  private pass(section: InstanceSection, trigger: Trigger, options: InvokeOptions = {}): Promise<Passed> {
    const origin = { ref: this.ref, uid: this.object.metadata.uid };
    const halt = async (): Promise<Halt | undefined> => {
      if (this.books && (await this.isOvertaken(section)))
        return { outcome: "skipped", reason: `${describe(this.ref)} changed during the sweep` };
      return this.overall.halt();
    };
    return passThrough({ section, desk: this.seat.desk, origin, halt }, trigger, {
      ...this.options,
      ...options,
    });
  }

  private async isOvertaken({ revision }: InstanceSection): Promise<boolean> {
    const now = await this.books?.refreshed();
    return !now || isPaused(now) || revisionOf(this.overall.parent, now) !== revision;
  }

  private async faultsOf(section: InstanceSection) {
    const isFollowed = this.books && !this.object.metadata.deletionTimestamp;
    return isFollowed ? readingFaults(this.seat.desk.context.client, section.rules) : [];
  }

  private async isNamespaceTerminating(): Promise<boolean> {
    const name = this.ref.namespace ?? "";
    const namespace = await retrying(() =>
      this.runner.context.client.get({ ...NAMESPACE, metadataOnly: true }, { name }),
    );
    return !namespace || Boolean(namespace.metadata.deletionTimestamp);
  }

  /** A namespace that is terminating takes no Event, so that one goes `on` the settings. */
  private async letGo(because: string, on?: Ref): Promise<string> {
    const message = `${describe(this.ref)} is deleted without taking back all that it wrote, since ${because}`;
    await this.seat.desk.warn(
      on ? { ref: on } : { ref: this.ref, uid: this.object.metadata.uid },
      "LetGo",
      message,
    );
    await this.books?.dropFinalizer();
    return message;
  }
}

function joined(first: Outcome, second: Outcome): Outcome {
  return { ...first, results: [...first.results, ...second.results] };
}
