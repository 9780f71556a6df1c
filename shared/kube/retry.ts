import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import { ApiError, isTransient } from "./errors.js";

export function waitAskedBy(error: unknown): number {
  return error instanceof ApiError ? error.retryAfter : 0;
}

const LONGEST_MS = 45_000;

/** Runs `work` again after passing trouble: eight tries over about four seconds, plus any `Retry-After`. */
export function retrying<T>(work: (attempt: number) => Promise<T>, deadline = Infinity): Promise<T> {
  const end = Math.min(deadline, Date.now() + LONGEST_MS);
  // Most work succeeds at once, and a sweep has thousands of pieces, so the retrier is set up only after a failure.
  return work(1).catch((first: unknown) => retriedAfter(first, work, end));
}

function retriedAfter<T>(first: unknown, work: (attempt: number) => Promise<T>, end: number): Promise<T> {
  return pRetry((attempt) => (attempt === 1 ? Promise.reject(first) : work(attempt)), {
    retries: 7,
    minTimeout: 25,
    maxTimeout: 1000,
    randomize: true,
    async shouldRetry({ error }) {
      const wait = waitAskedBy(error);
      if (!isTransient(error) || Date.now() + wait >= end) return false;
      await sleep(wait);
      return true;
    },
  });
}
