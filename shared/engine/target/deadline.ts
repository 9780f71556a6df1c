import type { Read, Reads } from "../../rules/rule.js";
import { DeadlineError } from "../report/report.js";

/** How long a rule may take over one target. Time spent waiting for the API server does not count. */
const THINKING_MS = 10_000;

/** Runs a rule's `want`, and gives up on one that never returns. */
export function inTime<T>(read: Reads, want: (read: Reads) => T | Promise<T>): T | Promise<T> {
  let [reading, lastRead] = [0, 0];
  const started = Date.now();
  const timed = <R>(work: Promise<R>) => {
    reading++;
    return work.finally(() => {
      reading--;
      lastRead = Date.now();
    });
  };
  const one: Read = (source, name) => timed(read(source, name));
  const others: Pick<Reads, keyof Reads> = {
    isNew: read.isNew,
    request: read.request,
    all: (source, via) => timed(read.all(source, via)),
    withoutOurs: (object) => timed(read.withoutOurs(object)),
    inTurn: (work) => timed(read.inTurn(work)),
    hashKey: () => timed(read.hashKey()),
  };
  const answer = want(Object.assign(one, others));
  if (!(answer instanceof Promise)) return answer;

  return new Promise((resolve, reject) => {
    const timer = setInterval(() => {
      const idle = reading === 0 ? Date.now() - Math.max(started, lastRead) : 0;
      // A rule that polls for ever is never idle.
      if (idle < THINKING_MS && Date.now() - started < 6 * THINKING_MS) return;
      clearInterval(timer);
      reject(new DeadlineError(`the rule's want did not return within ${THINKING_MS / 1000} s`));
    }, 1000);
    answer.then(resolve, reject).finally(() => clearInterval(timer));
  });
}

/** The work's result, or a `DeadlineError` at that time. The work itself is not stopped. */
export function byDeadline<T>(deadline: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new DeadlineError("it ran out of time")), deadline - Date.now());
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
