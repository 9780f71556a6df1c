/**
 * YAML text to a small tree that keeps each value's line and its spelling as typed.
 * Anchors and merge keys are resolved here, and every limit is enforced here, before the cost is paid.
 */
import {
  type CollectionTag,
  Composer,
  type CST,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
} from "yaml";
import { quoted } from "../display.js";
import { InputError } from "../errors.js";
import { MIB, tooLarge } from "../files.js";

/** `offset` counts in the text as `normalized` gives it. A `plain` scalar has no quotes and no tag. */
export type YamlNode = { line: number; offset?: number; size: number; depth: number } & (
  | { type: "scalar"; value: unknown; typed: string; plain?: boolean }
  | { type: "list"; items: YamlNode[] }
  | { type: "map"; entries: Map<string, Entry> }
);

type Entry = { line: number; offset?: number; node: YamlNode };

export type YamlLimits = {
  bytes: number;
  levels: number;
  values: number;
  /**
   * Also takes what kubectl takes and YAML forbids: a repeated key, of which the last counts; JSON objects in a row;
   * and a line inside brackets or quotes that is indented no more than its key.
   */
  asKubectl?: boolean;
};

/** The parser needs about 1 KiB for a value, so the count of values bounds memory where the size does not. */
export const YAML_LIMITS: YamlLimits = { bytes: MIB, levels: 64, values: 100_000 };

export function yamlError(where: string, line: number, problem: string): InputError {
  return new InputError(`${where} line ${line}: ${problem}`);
}

export function normalized(text: string): string {
  return text.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
}

/** The documents that have content. */
export function parseDocuments(text: string, where: string, limits = YAML_LIMITS): YamlNode[] {
  if (Buffer.byteLength(text) > limits.bytes) throw tooLarge(where, limits.bytes);
  const source = normalized(text);
  const reader = new TreeReader(where, limits);
  const documents: YamlNode[] = [];
  for (const document of reader.composer(source).compose(reader.tokens(source))) {
    const [problem] = document.errors;
    if (problem) throw reader.error(problem.pos[0], `invalid YAML: ${problem.message.slice(0, 120)}`);
    const node = reader.node(document.contents, 0);
    if (!isNull(node)) documents.push(node);
  }
  return documents;
}

/** The one document, or `undefined` for text that is empty or only comments. */
export function parseDocument(text: string, where: string, limits = YAML_LIMITS): YamlNode | undefined {
  const [first, second] = parseDocuments(text, where, limits);
  if (second)
    throw yamlError(where, second.line, "a second document has content; only one is read, so merge them");
  return first;
}

export function isNull(node: YamlNode): boolean {
  return node.type === "scalar" && node.value === null;
}

/** The plain value, with YAML's own reading of each scalar. */
export function toValue(node: YamlNode): unknown {
  if (node.type === "scalar") return node.value;
  if (node.type === "list") return node.items.map(toValue);
  return Object.fromEntries([...node.entries].map(([key, entry]) => [key, toValue(entry.node)]));
}

/** All that any schema could read from it: each scalar both as typed and as YAML reads it. */
export function asTyped(node: YamlNode): unknown {
  if (node.type === "scalar") return [node.typed, typeof node.value];
  if (node.type === "list") return { items: node.items.map(asTyped) };
  return { entries: [...node.entries].map(([key, entry]) => [key, asTyped(entry.node)]) };
}

/** Each value is a few lexemes: its text, its indentation and its punctuation. */
const LEXEMES_PER_VALUE = 4;

const NO_ORDERED_MAP: CollectionTag = {
  tag: "tag:yaml.org,2002:omap",
  collection: "seq",
  resolve: (_list, onError) => onError("!!omap is not read; write a plain map"),
};

class TreeReader {
  private readonly lines = new LineCounter();
  private readonly anchors = new Map<string, YamlNode>();
  private mergedValues = 0;

  constructor(
    private readonly where: string,
    private readonly limits: YamlLimits,
  ) {}

  error(offset: number, problem: string): InputError {
    return yamlError(this.where, this.lines.linePos(offset).line, problem);
  }

  /** One that stops at the first fault. Left alone, it keeps an error for each, and a small text can hold very many. */
  composer(source: string): Composer {
    let first: InputError | undefined;
    const hint = source.includes("\u00A0")
      ? " (the text has no-break spaces, which YAML does not take as spaces)"
      : "";
    const onError = (
      at: number | number[] | { offset: number },
      code: string,
      message: string,
      warning?: boolean,
    ) => {
      if (warning && !code.startsWith("TAG")) return;
      const offset = typeof at === "number" ? at : Array.isArray(at) ? at[0] : at.offset;
      const line = source.slice(source.lastIndexOf("\n", offset) + 1).split("\n", 1)[0] ?? "";
      const advice = /\$\{|: !/.test(line)
        ? "; if that is an expression, put the whole value in quotes"
        : hint;
      first ??= this.error(offset ?? 0, `invalid YAML: ${message.slice(0, 120)}${advice}`);
      throw first;
    };
    // Its own checks for duplicate keys are quadratic, in a map and in an !!omap.
    const composer = new Composer({ uniqueKeys: false, customTags: (tags) => [NO_ORDERED_MAP, ...tags] });
    return Object.assign(composer, { onError });
  }

  *tokens(source: string): Generator<CST.Token> {
    const parser = new Parser(this.lines.addNewLine);
    this.lines.addNewLine(0);
    let lexemes = 0;
    for (const lexeme of this.limits.asKubectl ? lexAsKubectl(source, parser) : new Lexer().lex(source)) {
      for (const token of parser.next(lexeme)) {
        if (token.type === "error") throw this.error(token.offset, `invalid YAML: ${token.message}`);
        yield token;
      }
      // The stack also holds the document and the scalar being read.
      if (parser.stack.length > this.limits.levels + 2) throw this.tooDeep(parser.offset);
      if (++lexemes > this.limits.values * LEXEMES_PER_VALUE) throw this.tooMany(parser.offset, "");
    }
    yield* parser.end();
  }

  node(source: unknown, parentOffset: number): YamlNode {
    if (isAlias(source)) {
      const target = this.anchors.get(source.source);
      if (target) return target;
      throw this.error(
        source.range?.[0] ?? 0,
        `no anchor named ${quoted(source.source)} is complete before this alias`,
      );
    }
    const known = isScalar(source) || isSeq(source) || isMap(source) ? source : undefined;
    const offset = known?.range?.[0] ?? parentOffset;
    const node = this.build(known, offset);
    if (node.depth > this.limits.levels) throw this.tooDeep(offset);
    if (node.size > this.limits.values) throw this.tooMany(offset, " once aliases are expanded");
    if (known?.anchor) this.anchors.set(known.anchor, node);
    return node;
  }

  private build(source: unknown, offset: number): YamlNode {
    const { line } = this.lines.linePos(offset);
    if (isSeq(source)) {
      const items = source.items.map((item) => this.node(item, offset));
      return { type: "list", line, offset, items, ...measure(items) };
    }
    if (isMap(source)) {
      const entries = this.entries(source.items, offset);
      return {
        type: "map",
        line,
        offset,
        entries,
        ...measure([...entries.values()].map(({ node }) => node)),
      };
    }
    const value = isScalar(source) ? source.value : null;
    const typed = isScalar(source) ? (source.source ?? "") : "";
    // A long text counts as many values, so that aliases cannot multiply it either.
    const plain = isScalar(source) && source.type === "PLAIN" && !source.tag;
    return { type: "scalar", line, offset, value, typed, plain, size: 1 + (typed.length >> 6), depth: 0 };
  }

  private entries(pairs: { key: unknown; value: unknown }[], offset: number) {
    const entries = new Map<string, Entry>();
    const merged: YamlNode[] = [];
    for (const pair of pairs) {
      const key = this.node(pair.key, offset);
      const node = this.node(pair.value, offset);
      if (key.type !== "scalar")
        throw yamlError(
          this.where,
          key.line,
          "a key must be plain text; if this is a template such as {{ x }}, fill it in or quote it",
        );
      if (entries.has(key.typed) && !this.limits.asKubectl)
        throw yamlError(this.where, key.line, `duplicate key ${quoted(key.typed)}`);
      if (key.typed !== "<<") entries.set(key.typed, { line: key.line, offset: key.offset, node });
      else for (const map of node.type === "list" ? node.items : [node]) merged.push(map);
    }
    this.mergedValues += measure(merged).size - 1;
    if (this.mergedValues > this.limits.values) throw this.tooMany(offset, " once aliases are expanded");
    for (const map of merged) {
      if (map.type !== "map") throw yamlError(this.where, map.line, "<< merges only maps");
      for (const [key, entry] of map.entries) if (!entries.has(key)) entries.set(key, entry);
    }
    return entries;
  }

  private tooDeep(offset: number): InputError {
    return this.error(offset, `nested over the limit of ${this.limits.levels} levels`);
  }

  private tooMany(offset: number, when: string): InputError {
    return this.error(offset, `too many values${when}; the limit is about ${this.limits.values}`);
  }
}

function measure(children: YamlNode[]): { size: number; depth: number } {
  return {
    size: children.reduce((sum, child) => sum + child.size, 1),
    depth: 1 + children.reduce((deepest, child) => Math.max(deepest, child.depth), 0),
  };
}

/** The lexer's own state, which its types hide. The tests of manifests fail if the library changes it. */
type LexerState = { flowLevel: number; indentNext: number; parseQuotedScalar(): Generator<string, unknown> };

/** The lexemes of text that may hold JSON objects in a row, and brackets or quotes with no rule on indentation. */
export function* lexAsKubectl(source: string, parser: Parser): Generator<string> {
  const lexer = new Lexer();
  const state = lexer as unknown as LexerState;
  const { parseQuotedScalar } = state;
  state.parseQuotedScalar = function* () {
    const indent = state.indentNext;
    state.indentNext = 0;
    const next = yield* parseQuotedScalar.call(lexer);
    state.indentNext = indent;
    return next;
  };

  let outerIndent: number | undefined;
  let afterObject = false;
  let depth = 0;
  let isDocument = false;
  for (const lexeme of lexer.lex(source)) {
    if (afterObject && lexeme === "{") {
      yield "---";
      parser.offset -= "---".length;
    }
    if (lexeme === "{" && depth++ === 0) isDocument = afterObject || parser.stack.length <= 1;
    const isOutermost: boolean = lexeme === "}" && --depth === 0 && isDocument;
    afterObject = isOutermost || (afterObject && /^\s+$/.test(lexeme));
    if (state.flowLevel > 0) {
      outerIndent ??= state.indentNext;
      state.indentNext = 0;
    } else if (outerIndent !== undefined) [state.indentNext, outerIndent] = [outerIndent, undefined];
    yield lexeme;
  }
}
