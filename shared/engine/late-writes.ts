/**
 * Writes that an edit or a deletion overtook. They rest on a spec that is no more, and the survey of what came next may be
 * over. So the instance that has the name now does those targets again, and if there is none, they are released.
 */

import type { KubeObject, Ref } from "../kube/objects.js";
import { retrying } from "../kube/retry.js";
import { isRecorded, merged } from "../rules/footprints.js";
import { asWritten, recordedIn } from "../rules/instance-status.js";
import { type InstanceSection, isFinished } from "../rules/instances.js";
import { InstanceBooks } from "./instance-books.js";
import type { InstanceRunner, Overall } from "./instance-runner.js";
import { isWrite, type Result } from "./report.js";
import { passThrough } from "./section-pass.js";
import type { InvokeOptions } from "./trigger.js";

export class LateWrites {
  constructor(
    private readonly runner: InstanceRunner,
    private readonly overall: Overall,
    /** The one that they were made for. */
    private readonly section: InstanceSection,
    private readonly options: InvokeOptions,
  ) {}

  /** `last` is the last version that was seen of the instance that wrote. */
  async redo(refs: Ref[], last: KubeObject): Promise<Result[]> {
    const results = await retrying(() => this.handOn(refs));
    // An heir that went meanwhile may not have seen them.
    if (results && (await this.heir())) return results;
    return [...(results ?? []).filter(isWrite), ...(await this.release(refs, last))];
  }

  /** It need not be the same object, since the name gives the field manager. */
  private async heir(): Promise<KubeObject | undefined> {
    const now = await this.runner.get(this.overall.parent, this.section.instance);
    return now && !isFinished(now) ? now : undefined;
  }

  private async handOn(refs: Ref[]): Promise<Result[] | undefined> {
    const { runner, overall, section, options } = this;
    const heir = await this.heir();
    if (!heir) return undefined;
    const { instance } = section;
    if (section.footprints.every((each) => isRecorded(each, recordedIn(heir) ?? [])))
      return (await runner.serve(overall, heir, { type: "targets", refs, instance }, options)).results;
    // Its record has no room for these writes, so it gets that back, and is judged anew.
    const books = new InstanceBooks(runner.context.client, overall.parent.definition, heir);
    if (!(await books.enrol(section.footprints, this.desk.context.client))) return undefined;
    return (await runner.serve(overall, books.latest, { type: "sweep", instance }, options)).results;
  }

  /** No status is left for the brake to count in. */
  private async release(refs: Ref[], last: KubeObject): Promise<Result[]> {
    const { runner, overall, options, desk } = this;
    const gone = {
      ...last,
      metadata: { ...last.metadata, deletionTimestamp: new Date().toISOString() },
      status: { written: asWritten(merged([...this.section.footprints, ...(recordedIn(last) ?? [])])) },
    };
    const section = await runner.sectionOf(overall.parent, gone);
    const pass = { section, desk, origin: { ref: section.instance }, halt: async () => undefined };
    const { report } = await passThrough(pass, { type: "targets", refs }, { ...options, approved: true });
    return report.results;
  }

  private get desk() {
    return this.runner.seatOf(this.overall.parent.definition, this.section.instance).desk;
  }
}
