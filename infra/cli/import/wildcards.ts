import { RE2JS } from "re2js";

/** The regular expression for a pattern in which `*` is any run of characters, and `?` is one character. */
export function wildcardPattern(glob: string): string {
  const parts = glob
    .split(/([*?])/)
    .map((part) => (part === "*" ? ".*" : part === "?" ? "." : RE2JS.quote(part)));
  return `(?s)^${parts.join("")}$`;
}
