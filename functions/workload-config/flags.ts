import { LRUCache } from "lru-cache";
import * as z from "zod/mini";
import { quoted } from "../../shared/support/display.js";
import { didYouMean, isTypo } from "../../shared/support/suggest.js";
import { readNode, unknownKey } from "../../shared/support/yaml/read.js";
import { parseDocument, type YamlNode, yamlError } from "../../shared/support/yaml/tree.js";

const SECTION = "featureFlags";
const document = z.looseObject({ [SECTION]: z.optional(z.record(z.string(), z.unknown())) });

export type Flags = { flags: Record<string, boolean>; warnings: string[] };

/** The known flags that the text names, or `undefined` if it is empty. Throws an `InputError` if it is invalid. */
export function readFlags(text: string, known: string[], where: string): Flags | undefined {
  const root = parseDocument(text, where);
  if (!root) return undefined;
  const place = { where, path: [] };
  readNode(root, document, place);

  const top = entriesOf(root);
  const unknownKeys = top.filter(([key]) => key !== SECTION);
  const section = top.find(([key]) => key === SECTION)?.[1].node;
  // Most likely a misspelled section, which must not read as "no flags".
  const [first] = unknownKeys;
  if (first && !section) throw unknownKey(place, first[0], first[1].line, [SECTION]);

  const misplaced = unknownKeys.find(([key]) => known.includes(key));
  if (misplaced) throw unknownKey(place, misplaced[0], misplaced[1].line, [SECTION], [SECTION]);

  const warnings = unknownKeys.map(
    ([key, { line }]) => `${where} line ${line}: ignored the unknown key ${quoted(key)}`,
  );
  // A known flag that the text lacks is removed, so a slip in its name must not pass for another flag.
  const absent = known.filter((flag) => !entriesOf(section).some(([key]) => key === flag));
  const flags: Record<string, boolean> = {};
  for (const [flag, { line, node }] of entriesOf(section)) {
    if (known.includes(flag)) flags[flag] = readNode(node, z.boolean(), { where, path: [SECTION, flag] });
    else if (isTypo(flag.replace(/[:=].*|[-_ ]/g, ""), absent))
      throw yamlError(where, line, `the flag ${quoted(flag)} is unknown${didYouMean(flag, absent)}`);
    else {
      // A report shows only the first few, and a hint takes time.
      const hint = warnings.length < 10 ? didYouMean(flag, known) : "";
      warnings.push(`${where} line ${line}: dropped the unknown flag ${quoted(flag)}${hint}`);
    }
  }
  return { flags, warnings };
}

const MOST_REMEMBERED = { texts: 1000, length: 2000 };

/** `readFlags`, which parses a text once: namespaces tend to share theirs. */
export function flagsReader(known: string[]): (text: string, where: string) => Flags | undefined {
  const remembered = new LRUCache<string, Flags>({ max: MOST_REMEMBERED.texts });
  return (text, where) => {
    if (remembered.has(text)) return remembered.get(text);
    const config = readFlags(text, known, where);
    // A warning names its own ConfigMap.
    if (config?.warnings.length === 0 && text.length <= MOST_REMEMBERED.length) remembered.set(text, config);
    return config;
  };
}

function entriesOf(node: YamlNode | undefined) {
  return node?.type === "map" ? [...node.entries] : [];
}
