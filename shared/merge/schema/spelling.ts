/** Whether two values are the same to the server, which respells quantities, fills in defaults and drops what is empty. */
import { type Fields, fieldOf, isEmptyMap, isRecord, sameValue } from "../../support/json.js";
import { type Schema, schemaUnder } from "./schema.js";

/** One spelling for all that the server stores alike. It is for comparing, and is never sent. */
export function canonical(value: unknown, schema: Schema): unknown {
  if (Array.isArray(value)) return value.map((item) => canonical(item, schema.items ?? {}));
  if (!isRecord(value)) return value === null ? undefined : canonicalScalar(value, schema);
  const defaults = schema.defaults?.(value) ?? {};
  const entries = Object.keys({ ...defaults, ...value }).flatMap((key) => {
    const field = schemaUnder(schema, key);
    const [given, usual] = [fieldOf(value, key), fieldOf(defaults, key)];
    const unset = given === undefined || given === null || (schema.builtIn && isDropped(given, field));
    // A map of resources is filled in key by key.
    const filled = unset ? usual : schema.builtIn && field.values && usual ? { ...usual, ...given } : given;
    const kept = filled !== undefined && !(schema.builtIn && isDropped(filled, field));
    return kept ? [[key, canonical(filled, field)] as const] : [];
  });
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
}

function isDropped(value: unknown, field: Schema): boolean {
  return (
    value === "" || (Array.isArray(value) && value.length === 0) || (!!field.values && isEmptyMap(value))
  );
}

function canonicalScalar(value: unknown, { spelling }: Schema): unknown {
  if (spelling === "quantity") return millisIn(value) ?? value;
  if (spelling === "time") return secondsIn(value) ?? value;
  return spelling === "bytes" && typeof value === "string" ? value.replace(/[\r\n]/g, "") : value;
}

export function storedAlike(a: unknown, b: unknown, schema: Schema): boolean {
  return sameValue(a, b) || sameValue(canonical(a, schema), canonical(b, schema));
}

/** With no schema at hand: whether one might show these two scalars to be the same. */
export function mayBeRespelled(wanted: unknown, stored: unknown): boolean {
  return wanted === "" || wanted === 0 || isRespelled(wanted, stored);
}

export function isRespelled(a: unknown, b: unknown): boolean {
  return (["quantity", "time", "bytes"] as const).some((spelling) => storedAlike(a, b, { spelling }));
}

export function isZero(value: unknown): boolean {
  return !value || isEmptyMap(value) || (Array.isArray(value) && value.length === 0);
}

/** Whether they differ only where a built-in type may have a default, or drop a zero, that we do not know of. */
export function mayBeDefaulted(wanted: unknown, stored: unknown, schema: Schema): boolean {
  if (storedAlike(wanted, stored, schema)) return true;
  if (Array.isArray(wanted) && Array.isArray(stored)) {
    const alike = (item: unknown, index: number) => mayBeDefaulted(item, stored[index], schema.items ?? {});
    return wanted.length === stored.length && wanted.every(alike);
  }
  if (!isRecord(wanted) || !isRecord(stored)) return false;
  return Object.keys({ ...wanted, ...stored }).every(
    (key) =>
      (schema.builtIn && isZero(fieldOf(wanted, key))) ||
      mayBeDefaulted(fieldOf(wanted, key), fieldOf(stored, key), schemaUnder(schema, key)),
  );
}

/** Whether the map holds nothing but what the server would fill in again. */
export function holdsOnlyDefaults(map: Fields, schema: Schema): boolean {
  const defaults = schema.defaults?.(map) ?? {};
  return Object.entries(map).every(([key, value]) => {
    const field = schemaUnder(schema, key);
    return (
      storedAlike(value, fieldOf(defaults, key), field) ||
      (isRecord(value) && isEmptyMap(value) && !!schema.builtIn)
    );
  });
}

const QUANTITY = /^([+-]?)(\d{0,30})(?:\.(\d{0,30}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,2}))?$/;

/** A quantity in units of ten to the power of minus `places`, rounded away from zero as the server rounds. */
export function amountIn(text: string, places: number): bigint | undefined {
  const [, sign = "", whole = "", fraction = "", binary, decimal, exponent = "0"] = QUANTITY.exec(text) ?? [];
  if (!whole && !fraction) return undefined;
  const power =
    (decimal ? 3 * ("num kMGTPE".indexOf(decimal) - 3) : Number(exponent)) + places - fraction.length;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? "KMGTPE".indexOf(binary) + 1 : 0);
  const scale = 10n ** BigInt(Math.abs(power));
  const amount = power >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  return sign === "-" ? -amount : amount;
}

/** The server stores resources in thousandths. */
function millisIn(value: unknown): string | undefined {
  const millis =
    typeof value === "string" || typeof value === "number" ? amountIn(String(value).trim(), 3) : undefined;
  return millis === undefined ? undefined : `${millis}m`;
}

function secondsIn(value: unknown): number | undefined {
  const time = typeof value === "string" && /^\d{4}-\d\d-\d\dT/.test(value) ? Date.parse(value) : Number.NaN;
  return Number.isNaN(time) ? undefined : Math.floor(time / 1000);
}
