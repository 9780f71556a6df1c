import { expect, it } from "vitest";
import { Schedule } from "../../infra/bridge/queue/schedule.js";
import { testClock } from "../support/clock.js";

function scheduled() {
  const clock = testClock();
  const start = clock.now();
  const rings = [];
  const schedule = new Schedule(clock, (keys) =>
    rings.push(...keys.map((key) => `${key}@${(clock.now() - start) / 1000}`)),
  );
  return { clock, schedule, rings, second: (count) => start + count * 1000 };
}

it("rings a key once, at the earliest of its times", async () => {
  const { clock, schedule, rings, second } = scheduled();
  for (const count of [30, 5, 10]) schedule.addAt("a", second(count));
  schedule.addAt("b", second(7));
  await clock.advance(60_000);
  expect(rings).toEqual(["a@5", "b@7"]);
});

it("rings for a soak and for a timeout, each at its time", async () => {
  const { clock, schedule, rings, second } = scheduled();
  schedule.remind("a", "soak", second(30));
  schedule.remind("b", "timeout", second(600));
  await clock.advance(31_000);
  schedule.remind("a", "soak", undefined);
  await clock.advance(570_000);
  expect(rings).toEqual(["a@30", "b@600"]);
});

it("repeats a reminder with a backoff of up to five minutes, until it is dropped", async () => {
  const { clock, schedule, rings, second } = scheduled();
  schedule.remind("a", "status", second(1));
  await clock.advance(1_200_000);
  schedule.remind("a", "status", undefined);
  await clock.advance(1_200_000);
  expect(rings).toEqual([1, 5, 13, 29, 61, 125, 253, 509, 809, 1109].map((count) => `a@${count}`));
});

it("keeps a time that is months away, which no single timer can hold", async () => {
  const { clock, schedule, rings, second } = scheduled();
  schedule.addAt("a", second(40 * 86_400));
  await clock.advance(41 * 86_400_000);
  expect(rings).toEqual([`a@${40 * 86_400}`]);
});
