/** Fields with expressions in them: `set`, `defaults`, `add`, and what is created. */

import { EMPTY_MAP, type Path } from "../../../shared/merge/paths.js";
import { asFrame } from "../../../shared/merge/schema/leaves.js";
import { SpecError } from "../../../shared/support/errors.js";
import { MIB } from "../../../shared/support/files.js";
import { type Fields, fieldOf, isEmptyMap, isInexact, isRecord } from "../../../shared/support/json.js";
import { assertFits, type Expectation, type Place, typeOfValue } from "./fit.js";
import { aloneIn, literalIn, renderText, type Scope, type Text, type TextReader } from "./text.js";

export type Template = { place: Place } & (
  | { is: "literal"; value: unknown }
  | { is: "text"; text: Text }
  | { is: "list"; items: Template[] }
  | { is: "map"; entries: [key: string | Text, value: Template][] }
);

const MOST = { levels: 64, values: 5000, bytes: 3 * MIB };

/** Throws a `SpecError`. */
export function readTemplate(
  given: unknown,
  place: Place,
  reader: TextReader,
  read = { values: 0 },
): Template {
  if (++read.values > MOST.values) throw new SpecError(place, `is past the limit of ${MOST.values} values`);
  if (place.length > MOST.levels)
    throw new SpecError(place.slice(0, 6), `is nested over the limit of ${MOST.levels} levels`);
  const under = (step: string | number, child: unknown) =>
    readTemplate(child, [...place, step], reader, read);
  if (Array.isArray(given))
    return { is: "list", place, items: given.map((item, index) => under(index, item)) };
  if (isRecord(given)) {
    const entries = Object.entries(given).map(([key, child]): [string | Text, Template] => {
      const text = reader.text(key, [...place, key]);
      return [literalIn(text) ?? text, under(key, child)];
    });
    return { is: "map", place, entries };
  }
  if (isInexact(given)) throw new SpecError(place, "is over 2^53, so it cannot be written exactly");
  const text = typeof given === "string" ? reader.text(given, place) : undefined;
  const value = text ? literalIn(text) : given;
  return text && value === undefined ? { is: "text", place, text } : { is: "literal", place, value };
}

export function entryOf(template: Template | undefined, key: string): Template | undefined {
  return template?.is === "map" ? template.entries.find(([each]) => each === key)?.[1] : undefined;
}

/** Where it may write. It cannot be known what is inside a list, or under a computed key. */
export function pathsIn(template: Template, at: Path = []): Path[] {
  if (template.is !== "map") return [at];
  const plain = template.entries.flatMap(([key, child]) =>
    typeof key === "string" && key !== "*" ? [{ key, child }] : [],
  );
  const isWhole = plain.length < template.entries.length || (plain.length === 0 && at.length > 0);
  return isWhole ? [at] : plain.flatMap(({ key, child }) => pathsIn(child, [...at, key]));
}

/**
 * Whether the field at `path` is a term of a label selector, or a whole selector that something new would go without.
 * A `nodeSelector` is a plain map, and may lose a key as any other does.
 */
function isSelectorTerm(path: Place, isNewObject: boolean): boolean {
  const start = path.findIndex((step) =>
    /^(?!nodeSelector$)(selector|\w+Selector|matchLabels|matchExpressions)$/.test(`${step}`),
  );
  // The keys of these maps are the user's own words.
  const inFreeMap = /^(labels|annotations|data|stringData|binaryData)$/.test(`${path[start - 1]}`);
  if (start < 0 || inFreeMap) return false;
  return start < path.length - 1 || isNewObject || path.some((step) => typeof step === "number");
}

/** `over` is the object that the fields are for. With none they are a new object's. */
export function renderFields(template: Template, expected: Expectation, scope: Scope, over?: Fields): Fields {
  let [values, bytes] = [0, 0];

  /** A key is no value, so it adds only to the size. */
  function measured(text: string): string {
    bytes += text.length;
    return text;
  }

  function counted<T>(value: T, { place }: Template): T {
    if (typeof value === "string") measured(value);
    if (++values > MOST.values || bytes > MOST.bytes)
      throw new SpecError(
        place,
        `makes the fields pass the limit of ${MOST.values} values or ${MOST.bytes / MIB} MiB`,
      );
    return value;
  }

  /** What an expression gave, with each empty map inside it meant as a value. */
  function computed(value: unknown, part: Template, fit: Expectation | undefined, at: Place): unknown {
    if (value === undefined || value === null) return leftOut(value, part, at);
    assertFits(typeOfValue(counted(value, part)), fit, part.place);
    if (Array.isArray(value))
      return value.map((item, index) => computed(item, part, fit?.item, [...at, index]));
    if (!isRecord(value)) return value;
    const entries = Object.entries(value)
      .map(([key, child]) => [measured(key), computed(child, part, fit?.under?.(key), [...at, key])])
      .filter(([, child]) => child !== undefined);
    return entries.length > 0 ? Object.fromEntries(entries) : fit?.neverEmpty ? undefined : EMPTY_MAP;
  }

  /** A selector with fewer terms selects more. */
  function leftOut<T>(value: T, part: Template, at = part.place): T {
    if (!isSelectorTerm(at.slice(template.place.length), !over)) return value;
    throw new SpecError(
      part.place,
      "is empty, and a label selector without it would select more; give it a value with orValue, or pass this object over with when",
    );
  }

  function render(part: Template, fit: Expectation | undefined, there: unknown): unknown {
    if (part.is === "literal") return counted(part.value ?? undefined, part);
    if (part.is === "text") {
      const given = renderText(part.text, scope) ?? undefined;
      const value = computed(given, part, fit, part.place);
      // `condition ? {…} : {}` means nothing, where an empty map could erase the owner's.
      return over && aloneIn(part.text) && isEmptyMap(value) ? leftOut(undefined, part) : value;
    }
    counted(undefined, part);
    if (part.is === "list") {
      const items = part.items.flatMap((item) =>
        renderItem(item, fit?.item, Array.isArray(there) ? there : []),
      );
      return items.length > 0 || part.items.length === 0 ? items : undefined;
    }
    if (part.entries.length === 0) return fit?.neverEmpty ? undefined : EMPTY_MAP;
    const entries = part.entries.flatMap(([typed, child]) => {
      const key = typeof typed === "string" ? typed : renderText(typed, scope);
      if (key === undefined) return leftOut([], child);
      if (typeof key !== "string") throw new SpecError(child.place, "its key must be text");
      const value = render(child, fit?.under?.(key), fieldOf(there, key));
      return value === undefined ? [] : [[key, value]];
    });
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }

  /** An item named `*` stands for each that the object's list has. */
  function renderItem(item: Template, fit: Expectation | undefined, list: unknown[]): unknown[] {
    const named = entryOf(item, "name");
    const name = named?.is === "literal" ? named.value : undefined;
    if (over && name === "*") {
      return list.flatMap((each) => {
        const value = render(item, fit, each);
        return isRecord(value) && fieldOf(each, "name")
          ? [asFrame({ ...value, name: fieldOf(each, "name") })]
          : [];
      });
    }
    const value = render(
      item,
      fit,
      list.find((each) => name && fieldOf(each, "name") === name),
    );
    return value === undefined ? [] : [value];
  }

  const fields = render(template, expected, over);
  return isRecord(fields) && !isEmptyMap(fields) ? fields : {};
}

/** Whether it has a list item named `*`. */
export function namesEachItem(template: Template | undefined): boolean {
  if (template?.is === "map") return template.entries.some(([, child]) => namesEachItem(child));
  const isStar = (name: Template | undefined) => name?.is === "literal" && name.value === "*";
  return (
    template?.is === "list" &&
    template.items.some((item) => isStar(entryOf(item, "name")) || namesEachItem(item))
  );
}
