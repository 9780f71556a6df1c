/** The macros that the library lacks or limits, written to its interface for them. */
import { type ASTNode, type Environment, Optional } from "@marcbachmann/cel-js";
import { entriesOf, Refusal } from "./values.js";

/** The parts of the library's checker, evaluator and scope that a macro uses. It exports no types for them. */
export type Checker = { check(node: ASTNode, scope: Scope): unknown; getType(name: string): unknown };
export type Evaluator = { run(node: ASTNode, scope: Scope): unknown };
export type Scope = {
  forkWithVariable(name: string, type: unknown): Scope;
  setIterValue(value: unknown, evaluator: Evaluator): Scope;
};
export type Macro = {
  typeCheck(checker: Checker, macro: Macro, scope: Scope): unknown;
  evaluate(evaluator: Evaluator, macro: Macro, scope: Scope): unknown;
};

/** Evaluates one of a macro's expressions, with these values for its variables. */
type Body = (...values: unknown[]) => unknown;
type Binding = {
  variables: number;
  gives: string;
  work(receiver: unknown, last: Body, test?: Body): unknown;
};

function pairsIn(receiver: unknown, test?: Body): [unknown, unknown][] {
  const pairs = entriesOf(receiver);
  if (!pairs) throw new Refusal("this works only on a list or a map");
  return test ? pairs.filter((pair) => isTrue(test(...pair))) : pairs;
}

function isTrue(value: unknown): boolean {
  if (typeof value !== "boolean") throw new Refusal("the condition must be true or false");
  return value;
}

/** As `||` does, it forgives an error if another pair settles the answer. */
function someGives(answer: boolean, receiver: unknown, test: Body): boolean {
  const errors: unknown[] = [];
  for (const pair of pairsIn(receiver)) {
    try {
      if (isTrue(test(...pair)) === answer) return true;
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
  return false;
}

export function mapOf(pairs: [unknown, unknown][]): Map<unknown, unknown> {
  const map = new Map(pairs);
  if (pairs.some(([key]) => !["string", "bigint", "boolean"].includes(typeof key)))
    throw new Refusal("a map's key must be text, a whole number, true or false");
  if (map.size < pairs.length) throw new Refusal("a map has the same key twice");
  return map;
}

export function optionalIn(value: unknown): Optional {
  if (value instanceof Optional) return value;
  throw new Refusal("an optional is needed here, such as a.?b or m[?'k']");
}

const overPairs = (gives: string, work: Binding["work"]): Binding => ({ variables: 2, gives, work });
const overOptional = (result: (value: unknown) => Optional): Binding => ({
  variables: 1,
  gives: "optional<dyn>",
  work(receiver, body) {
    const optional = optionalIn(receiver);
    return optional.hasValue() ? result(body(optional.value())) : optional;
  },
});

const TRANSFORMS: Record<string, Binding> = {
  transformList: overPairs("list", (of, body, test) => pairsIn(of, test).map((pair) => body(...pair))),
  transformMap: overPairs("map", (of, body, test) =>
    mapOf(pairsIn(of, test).map((pair) => [pair[0], body(...pair)])),
  ),
  transformMapEntry: overPairs("map", (of, body, test) =>
    mapOf(pairsIn(of, test).flatMap((pair) => pairsIn(body(...pair)))),
  ),
};

const BINDINGS: Record<string, Binding> = {
  ...TRANSFORMS,
  all: overPairs("bool", (of, test) => !someGives(false, of, test)),
  exists: overPairs("bool", (of, test) => someGives(true, of, test)),
  existsOne: overPairs("bool", (of, test) => pairsIn(of, test).length === 1),
  optMap: overOptional(Optional.of),
  optFlatMap: overOptional(optionalIn),
};

/** How many of a method's first arguments name variables. */
export function variablesOf(method: string, argumentCount: number): number {
  if (["map", "filter", "exists_one", "bind"].includes(method)) return 1;
  const binding = Object.hasOwn(BINDINGS, method) ? BINDINGS[method] : undefined;
  return Math.min(binding?.variables ?? 0, Math.max(0, argumentCount - 1));
}

export function registerMacros(environment: Environment): void {
  for (const [name, binding] of Object.entries(BINDINGS)) {
    for (const bodies of name in TRANSFORMS ? [1, 2] : [1]) {
      const parameters = Array(binding.variables + bodies).fill("ast");
      environment.registerFunction(`list.${name}(${parameters}): dyn`, (call) => macroFor(binding, call));
    }
  }
}

function macroFor(
  { variables, gives, work }: Binding,
  { receiver, args }: { receiver: ASTNode; args: ASTNode[] },
): Macro {
  const [names, bodies] = [args.slice(0, variables), args.slice(variables)];
  let anyType: unknown;
  const within = (scope: Scope, each: (inner: Scope, index: number) => Scope) =>
    names.reduce(
      (outer, { args }, index) => each(outer.forkWithVariable(String(args), anyType), index),
      scope,
    );
  return {
    typeCheck(checker, _macro, scope) {
      if (names.some(({ op }) => op !== "id")) throw new Refusal("its first arguments must name variables");
      anyType = checker.getType("dyn");
      checker.check(receiver, scope);
      for (const body of bodies)
        checker.check(
          body,
          within(scope, (inner) => inner),
        );
      return checker.getType(gives);
    },
    evaluate(evaluator, _macro, scope) {
      const [last, test] = bodies.toReversed().map(
        (body): Body =>
          (...values) =>
            evaluator.run(
              body,
              within(scope, (inner, index) => inner.setIterValue(values[index], evaluator)),
            ),
      );
      return last && work(evaluator.run(receiver, scope), last, test);
    },
  };
}

/** `has(operand.field)`. The library's takes only a plain chain of fields as the operand. */
export function hasMacro(operand: ASTNode, field: string): Macro {
  return {
    typeCheck: (checker, _macro, scope) => checker.check(operand, scope) && checker.getType("bool"),
    evaluate(evaluator, _macro, scope) {
      const given = evaluator.run(operand, scope);
      const value = given instanceof Optional ? given.orValue(new Map()) : given;
      if (value instanceof Map) return value.has(field);
      throw new Refusal("has() looks only into a map");
    },
  };
}
