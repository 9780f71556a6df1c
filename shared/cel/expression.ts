/** One CEL expression. Nothing outside this folder knows which library runs it. */

import type { ASTNode, Environment } from "@marcbachmann/cel-js";
import { messageOf, SpecError } from "../support/errors.js";
import { fieldOf } from "../support/json.js";
import { didYouMean } from "../support/suggest.js";
import { adapt, PLACES } from "./adapt.js";
import { charge } from "./budget.js";
import { environmentWith, OURS } from "./environment.js";
import { type PathRead, pathsRead } from "./paths-read.js";
import { namesCalledIn, optionalMarks } from "./syntax.js";
import { Computed, celValue, jsonValue, Refusal } from "./values.js";

/** `at` is a position in the expression. `discreet` says the same as the message, with no value in it. */
export class ExpressionError extends Error {
  constructor(
    message: string,
    readonly at: number,
    readonly discreet = message,
  ) {
    super(message);
  }
}

export type Expression = {
  /** As far as the text alone shows: `string`, `list<int>`, `optional<dyn>`, and `dyn` for any. */
  type: string;
  reads(isList: (path: string[]) => boolean): PathRead[];
  /** JSON in and out, inside `withBudget`. An empty optional is `undefined`. Throws an `ExpressionError`. */
  evaluate(variables: Record<string, unknown>): unknown;
  /** As `evaluate`, for another expression to use. */
  compute(variables: Record<string, unknown>): Computed;
};

const LONGEST = 10_000;
const environments = new Map<string, Environment>();

/** Inside `withBudget`. Throws an `ExpressionError`. */
export function compileExpression(text: string, variables: readonly string[]): Expression {
  if (text.length > LONGEST) throw new ExpressionError(`it is over the limit of ${LONGEST} characters`, 0);
  const environment = environments.get(variables.join()) ?? environmentWith(variables);
  environments.set(variables.join(), environment);
  const marks = optionalMarks(text);
  try {
    const run = environment.parse(
      text.replace(/\?/g, (mark, at: number) => (marks.includes(at) ? " " : mark)),
    );
    adapt(run.ast, marks);
    const { type = "dyn", error } = run.check();
    if (error) throw error;
    function running<T>(given: Record<string, unknown>, convert: (value: unknown) => T): T {
      try {
        const value: unknown = run(new Map(variables.map((name) => [name, celValue(given[name] ?? null)])));
        charge(0);
        return convert(value);
      } catch (cause) {
        // An expression that this one uses has failed, and has said where.
        throw cause instanceof SpecError ? cause : explained(cause, run.ast);
      }
    }
    return {
      type,
      reads: (isList) =>
        pathsRead(run.ast, isList).filter(({ path: [name = ""] }) => variables.includes(name)),
      evaluate: (given) => running(given, (value) => jsonValue(value)),
      compute: (given) => running(given, (value) => new Computed(value)),
    };
  } catch (cause) {
    const { message, at } = explained(cause);
    throw new ExpressionError(
      withHint(message, { text, at, variables, functions: functionsIn(environment) }),
      at,
    );
  }
}

function functionsIn(environment: Environment): string[] {
  return [...new Set(environment.getDefinitions().functions.map(({ name }) => name.replace(OURS, "")))];
}

function explained(error: unknown, root?: ASTNode): ExpressionError {
  const ofLibrary = error instanceof Error && "summary" in error && "code" in error && "range" in error;
  const message = String(ofLibrary ? error.summary : messageOf(error))
    .replaceAll(OURS, "")
    .slice(0, 300);
  const place = error instanceof Error ? PLACES.get(error) : undefined;
  const at = place ?? Number(fieldOf(ofLibrary && error.range, "start") ?? root?.start ?? 0);
  if (error instanceof Refusal) return new ExpressionError(message, at);
  return new ExpressionError(message, at, ofLibrary ? String(error.code).replaceAll("_", " ") : "it failed");
}

/** `at` is where in the `text` the fault is. */
type Context = { text: string; at: number; variables: readonly string[]; functions: readonly string[] };

const REMEDIES: [RegExp, string][] = [
  [
    /optional<.*> [=!]= |[=!]= optional</,
    "an optional needs a value first, as in labels[?'a'].orValue('') == 'true'",
  ],
  [/map(<.*>)? \+ |\+ map\b/, "to join two maps, write a.merge(b)"],
  [/^Ternary branches/, "put dyn() around one of the two"],
];

export function withHint(message: string, context: Context): string {
  const unknown = unknownFunctionIn(context);
  if (unknown)
    return `there is no function ${unknown}${didYouMean(unknown, context.functions) || "; docs/reference/expressions.md lists them"}`;
  const variable = /^Unknown variable: (.*)/.exec(message)?.[1];
  if (variable) return message + hintForVariable(variable, context);
  const remedy = REMEDIES.find(([pattern]) => pattern.test(message))?.[1];
  return remedy ? `${message}; ${remedy}` : message;
}

/** The library takes an unknown macro's first argument for a variable, and complains of that. */
function unknownFunctionIn({ text, functions }: Context): string | undefined {
  return namesCalledIn(text).find((name) => !functions.includes(name));
}

function hintForVariable(name: string, { text, at, variables }: Context): string {
  if (/\.[\w-]+-$/.test(text.slice(0, at)))
    return "; a key with - in it goes in brackets, as in labels['cost-center']";
  if (/^[A-Z_\d]+$/.test(name)) return "; for a shell's variable, double the dollar sign";
  if (name === "request") return "; only a Graft with at: admission has it";
  return didYouMean(name, variables) || `; here there is only ${variables.join(", ")}`;
}
