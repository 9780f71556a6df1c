import { hash } from "node:crypto";

/** Control characters, line and paragraph separators, and the marks that reorder text. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Makes anyone's text safe for one line of a terminal or a log. The escapes are valid in a JSON string too. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, escaped);
}

/** As `printable`, for prose: a line break becomes a space. */
export function oneLine(text: string): string {
  return printable(
    text
      .trim()
      .split(/[\r\n]+/)
      .map((line) => line.trim())
      .filter(Boolean)
      .join(" "),
  );
}

export function escaped(char: string): string {
  return `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

export function shortHash(text: string): string {
  return hash("sha256", text).slice(0, 12);
}

export function lengthAndHash(text: string): string {
  return `<${text.length} characters, sha256:${shortHash(text)}>`;
}

/** A value for a message. A long one may be a pasted credential, so it is not repeated. */
export function quoted(text: string): string {
  return text.length > 100 || text.includes("\n") ? lengthAndHash(text) : JSON.stringify(text);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
