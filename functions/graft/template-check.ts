/** What is wrong with a template whatever the objects are. */
import { SpecError } from "../../shared/support/errors.js";
import { didYouMean, isSlip } from "../../shared/support/suggest.js";
import { assertFits, type Expectation, typeOfValue, typesOfExpression } from "./fit.js";
import { entryOf, type Template } from "./template.js";
import { aloneIn, type Text, UNJOINABLE } from "./text.js";

/** Throws a `SpecError`. An unknown key that is no slip may be newer than we are, and is left to the server. */
export function checkFit(template: Template, expected: Expectation | undefined): void {
  const { place } = template;
  if (template.is === "literal") assertFits(typeOfValue(template.value), expected, place);
  else if (template.is === "text") checkText(template.text, expected);
  else assertFits(template.is === "list" ? "a list" : "a map", expected, place);
  if (template.is === "list") for (const item of template.items) checkFit(item, expected?.item);
  for (const [key, child] of template.is === "map" ? template.entries : []) {
    const known = expected?.keys;
    if (typeof key === "string" && known && !known.includes(key) && isSlip(key, known))
      throw new SpecError(child.place, `is an unknown field${didYouMean(key, known)}`, "key");
    checkFit(child, expected?.under?.(typeof key === "string" ? key : ""));
  }
}

export function checkText(text: Text, expected: Expectation | undefined): void {
  const alone = aloneIn(text);
  if (alone) {
    const [outer, inner] = typesOfExpression(alone.expression.type);
    assertFits(outer, expected, text.place, alone.offset);
    assertFits(inner, outer === "a list" ? expected?.item : expected?.under?.(""), text.place, alone.offset);
    return;
  }
  assertFits("text", expected, text.place);
  for (const part of text.parts) {
    if (typeof part === "object" && /^a (list|map)$/.test(typesOfExpression(part.expression.type)[0] ?? ""))
      throw new SpecError(text.place, UNJOINABLE, part.offset);
  }
}

const WRITABLE_METADATA = ["labels", "annotations", "finalizers", "ownerReferences"];

export function isWritable([first, second]: readonly unknown[]): boolean {
  if (first === "metadata") return WRITABLE_METADATA.includes(String(second));
  return typeof first === "string" && !/^(apiVersion|kind|status|\*)$/.test(first);
}

export const UNWRITABLE = `cannot be written: a Graft writes no identity and no status, and of metadata only ${WRITABLE_METADATA.join(", ")}`;

/** Throws a `SpecError`. Which fields a template writes must show without running it. */
export function checkReach(template: Template): void {
  const metadata = entryOf(template, "metadata");
  if (metadata && metadata.is !== "map")
    throw new SpecError(metadata.place, "must be a map that is written out");
  for (const part of [template, metadata]) {
    for (const [key, { place }] of part?.is === "map" ? part.entries : []) {
      if (part === template && key === "metadata") continue;
      const hint = part === metadata && typeof key === "string" ? didYouMean(key, WRITABLE_METADATA) : "";
      if (!isWritable(part === metadata ? ["metadata", key] : [key]))
        throw new SpecError(place, hint ? `is an unknown field${hint}` : UNWRITABLE, "key");
    }
  }
}
