import { expect, it, vi } from "vitest";
import { WorkQueue } from "../../infra/bridge/queue/work-queue.js";
import { testClock } from "../support/clock.js";

/** A queue whose deliveries stay open until the test settles them. */
function heldQueue(batchSize = 3) {
  const batches = [];
  const clock = testClock();
  const queue = new WorkQueue({
    clock,
    batchSize,
    concurrency: { prompt: 1, bulk: 2 },
    deliver: (keys) =>
      new Promise((confirm, refuse) =>
        batches.push({ keys, confirm: (failed = []) => confirm(failed), refuse }),
      ),
  });
  async function sent(afterMs = 0) {
    await clock.advance(afterMs + 1);
    return batches.map(({ keys }) => keys.join(""));
  }
  return { queue, batches, sent };
}

it("coalesces repeats, and bounds both batches and concurrency", async () => {
  const { queue, batches, sent } = heldQueue();
  queue.add([..."aabcabdefg"], "bulk");
  expect(await sent()).toEqual(["abc", "def"]);
  batches[0].confirm();
  expect(await sent()).toEqual(["abc", "def", "g"]);
});

it("sends a lone change past a sweep, even one that was waiting in it", async () => {
  const { queue, batches, sent } = heldQueue(1);
  queue.add([..."abcd"], "bulk");
  await sent();
  queue.add(["d"], "prompt");
  expect(await sent()).toEqual(["a", "b", "d"]);
  for (const batch of batches) batch.confirm();
  expect(await sent()).toEqual(["a", "b", "d", "c"]);
});

it("sends a key again if it changed during its delivery, and never twice at once", async () => {
  const { queue, batches, sent } = heldQueue();
  queue.add(["a"], "bulk");
  await sent();
  queue.add(["a", "a"], "prompt");
  expect(await sent()).toEqual(["a"]);
  batches[0].confirm();
  expect(await sent()).toEqual(["a", "a"]);
  batches[1].confirm();
  await sent();
  expect(queue.depth).toBe(0);
});

it("backs off further each time that a key fails, and sends a fresh change to it at once", async () => {
  const { queue, batches, sent } = heldQueue();
  queue.add([..."ab"], "prompt");
  await sent();
  for (const longest of [500, 1000, 2000]) {
    const count = batches.length;
    batches.at(-1).confirm(["a"]);
    expect(await sent(longest / 2 - 5)).toHaveLength(count);
    expect((await sent(longest / 2 + 5)).slice(count)).toEqual(["a"]);
  }
  batches.at(-1).confirm(["a"]);
  await sent();
  queue.add(["a"], "prompt");
  expect(await sent()).toHaveLength(5);
});

it("drops nothing and does not grow while the receiver is down", async () => {
  const { queue, batches, sent } = heldQueue(10);
  for (let second = 0; second < 600; second++) {
    queue.add([..."abc"], "prompt");
    await sent(1000);
    batches.at(-1).refuse(new Error("down"));
  }
  expect(queue.depth).toBe(3);
  expect(queue.oldestAgeMs).toBeGreaterThan(590_000);
  expect(batches.length).toBeLessThan(50);
  expect((await sent(30_000)).at(-1)).toBe("abc");
});

it("keeps the age of a key that leaves an overdue batch", async () => {
  const { queue, batches, sent } = heldQueue();
  queue.add(["a"], "prompt");
  await sent(1500);
  queue.add(["a"], "prompt");
  expect(await sent()).toEqual(["a", "a"]);
  batches[0].refuse(new Error("down"));
  await sent();
  expect(queue.oldestAgeMs).toBeGreaterThan(1500);
});

it("waits for what is in flight when stopped, and starts nothing more", async () => {
  const { queue, batches, sent } = heldQueue(1);
  queue.add([..."ab"], "prompt");
  await sent();
  const stopped = vi.fn();
  queue.stop().then(stopped);
  await sent();
  expect(stopped).not.toHaveBeenCalled();
  batches[0].confirm();
  expect(await sent()).toEqual(["a"]);
  expect(stopped).toHaveBeenCalled();
});

it("forgets keys whose objects went while the receiver was down, waiting or in flight", async () => {
  const { queue, batches, sent } = heldQueue(2);
  queue.add([..."abc"], "prompt");
  await sent();
  for (const key of "abc") queue.forget(key);
  queue.add(["b"], "prompt");
  batches[0].refuse(new Error("down"));
  expect(await sent(500)).toEqual(["ab", "b"]);
});
