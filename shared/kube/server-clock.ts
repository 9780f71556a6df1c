/**
 * The API server's time, as the `Date` of its answers shows it. Between two answers it goes by the monotonic clock,
 * so a step of this machine's clock does not move it.
 */
export class ServerClock {
  private offset = Date.now() - performance.now();

  now(): number {
    return Math.floor(performance.now() + this.offset);
  }

  /** `sentAt` is `performance.now()` at the request. The header has whole seconds, so a time within that second stays. */
  heard(date: string | undefined, sentAt: number): void {
    const time = Date.parse(date ?? "");
    if (time) this.offset = Math.min(Math.max(this.offset, time - performance.now()), time + 1000 - sentAt);
  }
}
