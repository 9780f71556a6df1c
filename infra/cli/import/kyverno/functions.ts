/** The JMESPath functions that have an exact counterpart in CEL. */

import { celOfJson, constantOf, matchesWildcards, orElse, type Value } from "./cel.js";
import { refuse } from "./conversion.js";

function textIn(value: Value): string {
  const text = constantOf(value);
  return typeof text === "string" ? text : refuse("a pattern or a replacement is computed");
}

/** Go writes a group as `$1` or `${1}`, and CEL as `\1`. Go takes `$1x` for the group named `1x`. */
function replacementOf(value: Value): string {
  const converted = textIn(value).replace(/\\|\$(?:\$|\{(\w+)\}|(\w+))/g, (found, braced, bare) => {
    const group: string | undefined = braced ?? bare;
    if (group === undefined) return found === "$$" ? "$" : "\\\\";
    return /^\d$/.test(group) ? `\\${group}` : refuse(`a replacement names the group ${group}`);
  });
  return celOfJson(converted);
}

export const FUNCTIONS: Record<string, (...given: [Value, Value, Value]) => string> = {
  base64_decode: (text) => `string(base64.decode(${text.cel}))`,
  base64_encode: (text) => `base64.encode(${text.cel})`,
  contains: ({ cel }, part) =>
    `(type(${cel}) == string ? dyn(${cel}).contains(dyn(${part.cel})) : ${part.cel} in dyn(${cel}))`,
  ends_with: (text, end) => `${text.cel}.endsWith(${end.cel})`,
  join: (glue, list) => `${list.cel}.join(${glue.cel})`,
  keys: (map) => `${map.cel}.map(key, key)`,
  length: (value) => `size(${value.lists ? orElse(value, "[]") : value.cel})`,
  merge: (map, other) => `${map.cel}.merge(${other.cel})`,
  pattern_match: (pattern, text) => `(${matchesWildcards(text.cel, textIn(pattern))})`,
  regex_match: (pattern, text) => `string(${text.cel}).matches(${pattern.cel})`,
  regex_replace_all: (pattern, text, by) =>
    `regex.replace(${text.cel}, ${pattern.cel}, ${replacementOf(by)})`,
  regex_replace_all_literal: (pattern, text, by) =>
    `regex.replace(${text.cel}, ${pattern.cel}, ${celOfJson(textIn(by).replaceAll("\\", "\\\\"))})`,
  replace_all: (text, old, by) => `${text.cel}.replace(${old.cel}, ${by.cel})`,
  split: (text, at) => `${text.cel}.split(${at.cel})`,
  starts_with: (text, start) => `${text.cel}.startsWith(${start.cel})`,
  to_lower: (text) => `${text.cel}.lowerAscii()`,
  to_string: ({ cel }) => `(type(${cel}) == string ? dyn(${cel}) : toJson(${cel}))`,
  to_upper: (text) => `${text.cel}.upperAscii()`,
};
