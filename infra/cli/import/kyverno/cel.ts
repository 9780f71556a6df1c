/** Builds CEL text. */

import { isRecord } from "../../../../shared/support/json.js";
import { wildcardPattern } from "../wildcards.js";
import type { Keys } from "./conversion.js";

export type Value = {
  /** It fails where the value is missing. */
  cel: string;
  /** The same as an optional, if the value may be missing. */
  optional?: string;
  /** Every value that it can have, if those are known. */
  options?: unknown[];
  /** It is a whole number, and never a quantity's text. */
  isCount?: boolean;
  /** Where in the object it is. */
  path?: Keys;
  /** The lists of the object whose items it holds. */
  lists?: Keys[];
  /** For a variable of Kyverno's that has no counterpart as a whole. */
  member?(key: Value): Value;
};

export function celOfJson(value: unknown): string {
  if (typeof value === "string")
    return `'${JSON.stringify(value).slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'")}'`;
  if (Array.isArray(value)) return `[${value.map(celOfJson).join(", ")}]`;
  if (!isRecord(value)) return JSON.stringify(value ?? null);
  return `{${Object.entries(value)
    .map(([key, child]) => `${celOfJson(key)}: ${celOfJson(child)}`)
    .join(", ")}}`;
}

export const literal = (value: unknown): Value => ({ cel: celOfJson(value), options: [value] });

/** `undefined` unless the value is a literal. */
export const constantOf = ({ options }: Value) => (options?.length === 1 ? options[0] : undefined);

export const orElse = ({ cel, optional }: Value, fallback: string) =>
  optional ? `${optional}.orValue(${fallback})` : cel;

export const exists = ({ optional }: Value) => (optional ? `${optional}.hasValue()` : "true");

const RESERVED =
  /^(true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|return|var|void|while)$/;

export function memberOf(parent: Value, key: Value): Value {
  if (parent.member) return parent.member(key);
  const name = constantOf(key);
  const isPlain = typeof name === "string" && /^[A-Za-z_]\w*$/.test(name) && !RESERVED.test(name);
  const path = parent.path && [...parent.path, typeof name === "string" ? name : "*"];
  const isSure = !parent.optional && /^(spec|metadata(\.(labels|annotations))?)$/.test(path?.join(".") ?? "");
  return {
    cel: parent.cel + (isPlain ? `.${name}` : `[${key.cel}]`),
    optional: isSure
      ? undefined
      : (parent.optional ?? parent.cel) + (isPlain ? `.?${name}` : `[?${key.cel}]`),
    path,
    lists: path && [path],
  };
}

function joined(parts: string[], operator: string, neutral: string, decisive: string): string {
  const left = [...new Set(parts)].filter((part) => part !== neutral);
  if (left.includes(decisive)) return decisive;
  return left.length > 1 ? `(${left.join(` ${operator} `)})` : (left[0] ?? neutral);
}

export const all = (parts: string[]) => joined(parts, "&&", "true", "false");
export const any = (parts: string[]) => joined(parts, "||", "false", "true");
export const not = (part: string) => (part === "true" ? "false" : part === "false" ? "true" : `!(${part})`);

/** The value of a key such as `when`, which needs no outer brackets. `undefined` if it always holds. */
export function conditionOf(parts: string[]): string | undefined {
  const left = [...new Set(parts)].filter((part) => part !== "true");
  return left.join(" && ") || undefined;
}

export const inTemplate = (cel: string) => `\${${cel}}`;

/** Whether the text matches a pattern with `*` and `?`. */
export function matchesWildcards(text: string, pattern: string): string {
  if (pattern === "*") return "true";
  if (pattern === "?*") return `${text} != ''`;
  if (!/[*?]/.test(pattern)) return `${text} == ${celOfJson(pattern)}`;
  if (/^[^*?]+\*$/.test(pattern)) return `${text}.startsWith(${celOfJson(pattern.slice(0, -1))})`;
  if (/^\*[^*?]+$/.test(pattern)) return `${text}.endsWith(${celOfJson(pattern.slice(1))})`;
  return `${text}.matches(${celOfJson(wildcardPattern(pattern))})`;
}
