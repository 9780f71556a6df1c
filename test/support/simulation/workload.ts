/** A workload and its controller, as a rollout sees them. It shares no code with the product. */

/** When its first new pod is available, and when all are. A slow workload takes longer in all than the rollout's timeout. */
const START_MS = { usual: { first: 8000, all: 8000 }, slow: { first: 60_000, all: 120_000 } };
export const SOAK_MS = 15_000;

export const isBad = (value) => value?.startsWith("bad");

export class Workload {
  generation = 1;
  /** What our Graft has written. */
  value;
  deploys = 0;
  replicas = 2;
  /** When its pods began to change, and until when one is missing for a reason of the cluster's. */
  changedAt = -Infinity;
  disturbance = { until: -Infinity };

  constructor(name, { isCanary, stopsPods, isSlow }) {
    this.target = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name };
    Object.assign(this, { isCanary, stopsPods, startMs: START_MS[isSlow ? "slow" : "usual"] });
  }

  get runs() {
    return this.replicas > 0 && !this.isPaused;
  }

  get version() {
    return `${this.deploys} ${this.value}`;
  }

  /** Why no new pod turns ready. */
  get fault() {
    if (this.hasBrokenImage) return "failing";
    return isBad(this.value) ? this.value.split("-")[1] : undefined;
  }

  /** Its health may still change with no further event. */
  isSettling(now) {
    return now < Math.max(this.changedAt + this.startMs.all, this.disturbance.until);
  }

  change(now, edit) {
    const before = [this.version, this.runs];
    Object.assign(this, edit);
    this.generation++;
    if (before[0] !== this.version || !before[1]) this.changedAt = now;
  }

  health(now) {
    const hasNewPod = !this.fault && now >= this.changedAt + this.startMs.first;
    const isRolledOut = hasNewPod && now >= this.changedAt + this.startMs.all;
    const isComplete = isRolledOut && now >= this.disturbance.until;
    const available = isComplete ? this.replicas : hasNewPod ? Math.min(1, this.replicas) : 0;
    return {
      version: this.version,
      generation: this.generation,
      restarts: this.runs,
      isObserved: true,
      isComplete,
      isSound: isRolledOut && available > 0,
      availability: available,
      wanted: this.replicas,
      updatedAndAvailable: available,
      progress: "",
    };
  }

  pods(now) {
    if (this.fault)
      return {
        is: now < this.changedAt + 3000 ? "unready" : this.fault,
        since: this.changedAt,
        message: "its pod is in trouble",
      };
    return now < this.disturbance.until
      ? { is: this.disturbance.is, since: this.disturbance.since, message: "its pod is in trouble" }
      : undefined;
  }
}
