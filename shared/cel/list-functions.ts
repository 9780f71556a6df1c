/** Kubernetes' functions of lists, and of resource quantities. */
import { millisIn } from "../merge/spelling.js";
import { charge } from "./budget.js";
import { Refusal } from "./values.js";

function sorted(items: unknown[]): (string | bigint | number)[] {
  const plain = items.filter(
    (item) => typeof item === "string" || typeof item === "bigint" || typeof item === "number",
  );
  if (plain.length < items.length || new Set(plain.map((item) => typeof item)).size > 1)
    throw new Refusal("this takes a list of text, or of numbers of one type");
  charge(items.length * 4);
  return plain.sort((a, b) => Number(a > b) - Number(a < b));
}

function end(at: number) {
  return (items: unknown[]) => {
    if (items.length === 0) throw new Refusal("the list is empty");
    return sorted(items).at(at);
  };
}

function sum(items: unknown[]): bigint | number {
  if (items.every((item) => typeof item === "bigint")) return items.reduce((a, b) => a + b, 0n);
  if (items.every((item) => typeof item === "number")) return items.reduce((a, b) => a + b, 0);
  throw new Refusal("sum() takes a list of numbers of one type");
}

export class Quantity {
  constructor(readonly millis: bigint) {}
}

function quantity(given: unknown): Quantity {
  const millis = millisIn(typeof given === "bigint" ? String(given) : given);
  if (!millis) throw new Refusal("this is not a quantity, such as 500m or 2Gi");
  return new Quantity(BigInt(millis.slice(0, -1)));
}

function asInteger({ millis }: Quantity): bigint {
  if (millis % 1000n !== 0n) throw new Refusal("the quantity is not a whole number");
  return millis / 1000n;
}

export const LIST_FUNCTIONS = {
  "list.flatten(): list": (items: unknown[]) => items.flat(),
  "list.sort(): list": sorted,
  "list.distinct(): list": (items: unknown[]) => sorted(items) && [...new Set(items)],
  "list.min(): dyn": end(0),
  "list.max(): dyn": end(-1),
  "list.sum(): dyn": sum,
  "quantity(dyn): Quantity": quantity,
  "isQuantity(string): bool": (text: string) => millisIn(text) !== undefined,
  "Quantity.isGreaterThan(Quantity): bool": (a: Quantity, b: Quantity) => a.millis > b.millis,
  "Quantity.isLessThan(Quantity): bool": (a: Quantity, b: Quantity) => a.millis < b.millis,
  "Quantity.compareTo(Quantity): int": (a: Quantity, b: Quantity) =>
    BigInt(Math.sign(Number(a.millis - b.millis))),
  "Quantity.asInteger(): int": asInteger,
  "Quantity.asApproximateFloat(): double": ({ millis }: Quantity) => Number(millis) / 1000,
};
