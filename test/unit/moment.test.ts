import fc from "fast-check";
import { expect, it } from "vitest";
import { momentText, readMoment } from "../../shared/support/moment.js";

it.each([
  "2027-03-01",
  "2027-3-1",
  "2027/03/01",
  " 2027-03-01 00:00 ",
  "2027-03-01T00:00:00.000Z",
  "2027-03-01 00:00:00 UTC",
  "2027-03-01 00:00:00 +0000 UTC",
  "2027-03-01T01:00+01:00",
  "2027-02-28t19:00:00-05",
])("reads %j as the start of 1 March 2027", (text) => {
  expect(readMoment(text)).toBe(Date.UTC(2027, 2, 1));
});

it.each([
  ["03/01/2027", "ambiguous"],
  ["1.3.27", "ambiguous"],
  ["2027-02-30", "does not exist"],
  ["2027-13-01", "does not exist"],
  ["2027-03-01 25:00", "does not exist"],
  ["2027-03-01 18:00 CST", "is not a date"],
  ["2027-03", "is not a date"],
  ["next year", "is not a date"],
])("refuses %j", (text, problem) => {
  expect(readMoment(text).problem).toContain(problem);
});

it("reads back each time that it prints", () => {
  const times = fc.nat(4e9).chain((seconds) => fc.constantFrom(seconds, seconds - (seconds % 86_400)));
  fc.assert(
    fc.property(times, (seconds) => void expect(readMoment(momentText(seconds * 1000))).toBe(seconds * 1000)),
  );
});
