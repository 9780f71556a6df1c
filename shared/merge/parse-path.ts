/** Reads a path as `formatPath` writes it. */
import { tryParseJson } from "../support/json.js";
import { itemWithKeys, itemWithValue, type Path, type Step } from "./paths.js";

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
const STEP = new RegExp(
  String.raw`(?:^|\.)([\w-]+)|\[(${QUOTED}|'[^']*')\]|\[(\*)\]|\[=((?:${QUOTED}|[^\]"])+)\]|\[([\w-]+=[^\]]*)\]`,
  "y",
);

/** `[*]` stands for each item of a list. For text that is no path, it gives the position at which that shows. */
export function parsePath(text: string): Path | number {
  const path: Step[] = [];
  for (let at = 0; at < text.length || path.length === 0; at = STEP.lastIndex) {
    STEP.lastIndex = at;
    const step = stepIn(STEP.exec(text) ?? []);
    if (step === undefined) return at;
    path.push(step);
  }
  return path;
}

function stepIn([, plain, quoted, star, member, keys]: (string | undefined)[]): Step | undefined {
  if (quoted) {
    const key = quoted.startsWith("'") ? quoted.slice(1, -1) : tryParseJson(quoted);
    return typeof key === "string" ? key : undefined;
  }
  if (member) return itemWithValue(tryParseJson(member) ?? member);
  if (!keys) return plain ?? star;
  const pairs = keys.split(/,(?=[\w-]+=)/).map((pair) => {
    const [key, typed] = [pair.slice(0, pair.indexOf("=")), pair.slice(pair.indexOf("=") + 1)];
    // A report does not quote text, and these keys hold nothing else.
    const isText = /^(name|key|value|type)$/.test(key) && !typed.startsWith('"');
    return [key, isText ? typed : (tryParseJson(typed) ?? typed)];
  });
  return itemWithKeys(Object.fromEntries(pairs));
}
