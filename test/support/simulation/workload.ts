/** A workload and its controller, as a rollout sees them. It shares no code with the product. */

const START_MS = 8000;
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

  constructor(name, { isCanary, stopsPods }) {
    this.target = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name };
    Object.assign(this, { isCanary, stopsPods });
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

  change(now, edit) {
    const before = [this.version, this.runs];
    Object.assign(this, edit);
    this.generation++;
    if (before[0] !== this.version || !before[1]) this.changedAt = now;
  }

  health(now) {
    const isRolledOut = !this.fault && now >= this.changedAt + START_MS;
    const isComplete = isRolledOut && now >= this.disturbance.until;
    const available = isComplete ? this.replicas : isRolledOut ? Math.min(1, this.replicas) : 0;
    return {
      version: this.version,
      generation: this.generation,
      restarts: this.runs,
      isObserved: true,
      isComplete,
      isSound: available > 0,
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
      ? { is: this.disturbance.is, message: "its pod is in trouble" }
      : undefined;
  }
}
