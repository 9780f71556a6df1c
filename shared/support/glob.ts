/** `*` matches any run of characters, slashes too. No backtracking, so no pattern is slow. */
export function matchesGlob(glob: string, key: string): boolean {
  // Most keys differ from most globs at once.
  if (glob[0] !== "*" && glob[0] !== key[0]) return false;
  const [head = "", ...parts] = glob.split("*");
  const tail = parts.pop();
  if (tail === undefined) return key === glob;
  if (!key.startsWith(head)) return false;
  let from = head.length;
  for (const part of parts) {
    const found = key.indexOf(part, from);
    if (found < 0) return false;
    from = found + part.length;
  }
  return key.length - tail.length >= from && key.endsWith(tail);
}
