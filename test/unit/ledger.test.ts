import fc from "fast-check";
import { expect, it } from "vitest";
import { approving, readLedger, reserved, spent, WINDOW_MS } from "../../shared/permits/brake/ledger.js";

const lossOf = (name) => ({ target: { apiVersion: "v1", kind: "Namespace", name }, fingerprint: name });
const terms = (now, revision = "a") => ({ revision, maxRemovals: 3, now });

it("lets no more than the limit go in any ten minutes, whatever the batches and the revisions", () => {
  const batch = fc.record({
    names: fc.subarray([..."abcdefgh"], { minLength: 1, maxLength: 4 }),
    after: fc.constantFrom(0, 1, WINDOW_MS / 2, WINDOW_MS - 1, WINDOW_MS),
    revision: fc.constantFrom("a", "b", "c"),
  });
  fc.assert(
    fc.property(fc.array(batch, { minLength: 1 }), (batches) => {
      let [stored, now] = [undefined, 0];
      const gone = [];
      for (const { names, after, revision } of batches) {
        now += after;
        const { ledger, held } = reserved(readLedger(stored), names.map(lossOf), terms(now, revision));
        stored = JSON.stringify(ledger);
        expect([0, names.length]).toContain(held.length);
        if (held.length === 0) gone.push(...names.map((name) => ({ name, now })));
        const recent = gone.filter((each) => now - each.now < WINDOW_MS).map(({ name }) => name);
        expect(new Set(recent).size).toBeLessThanOrEqual(3);
      }
    }),
  );
});

it("counts a target that is delivered again once, and stays tripped past the window", () => {
  const three = [..."abc"].map(lossOf);
  const first = reserved(readLedger(), three, terms(0));
  expect(reserved(first.ledger, three, terms(1)).held).toEqual([]);
  const { ledger } = reserved(first.ledger, [lossOf("d")], terms(1));
  expect(reserved(ledger, [lossOf("e")], terms(2 * WINDOW_MS)).held).toHaveLength(1);
  expect(reserved(ledger, [lossOf("e")], terms(2 * WINDOW_MS, "fixed")).held).toEqual([]);
});

it("honours an approval once, for its own revision, for ten minutes", () => {
  const many = [..."abcde"].map(lossOf);
  const ledger = approving(many, "a", 0);
  const heldBy = (...args) => reserved(...args).held.length;
  expect(heldBy(ledger, many, terms(1))).toBe(0);
  expect(heldBy(ledger, many, terms(1, "b"))).toBe(5);
  expect(heldBy(ledger, many, terms(WINDOW_MS))).toBe(5);
  expect(heldBy(spent(ledger, many), many, terms(1))).toBe(5);
});

it("stops a mistake that reaches one namespace after another, one target at a time", () => {
  let [ledger, gone] = [readLedger(), 0];
  for (const namespace of "abcdefghij")
    for (const name of "vwxyz") {
      const target = { apiVersion: "v1", kind: "Secret", namespace, name };
      const next = reserved(ledger, [{ target, fingerprint: namespace + name }], terms(0));
      [ledger, gone] = [next.ledger, gone + 1 - next.held.length];
    }
  expect(gone).toBe(4 * 3);
});
