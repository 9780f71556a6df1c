/** From a JMESPath expression to CEL. */

import { compile } from "@jmespath-community/jmespath";
import { isZero } from "../../../../shared/merge/schema/spelling.js";
import { messageOf } from "../../../../shared/support/errors.js";
import { constantOf, literal, memberOf, orElse, type Value } from "./cel.js";
import { type Conversion, refuse } from "./conversion.js";
import { FUNCTIONS } from "./functions.js";

type Node = ReturnType<typeof compile>;

/** `text` converts a literal or a key, in which other variables may be nested. */
export type Evaluation = { conversion: Conversion; text(typed: string): Value };

const COMPARATORS = { EQ: "==", NE: "!=", GT: ">", GTE: ">=", LT: "<", LTE: "<=" };

/** JMESPath takes these for false, and 0 for true. */
const isFalse = (value: Value) => `${orElse(value, "null")} in [null, false, '', [], {}]`;
const isEmpty = (value: unknown) => value !== 0 && value !== undefined && isZero(value);

export function valueOfExpression(expression: string, start: Value, { conversion, text }: Evaluation): Value {
  function member(parent: Value, key: Value): Value {
    const child = memberOf(parent, key);
    const { reads } = conversion.access;
    if (parent.path) reads.delete(parent.path);
    if (child.path) reads.add(child.path);
    return child;
  }

  /** What is done to a missing value gives a missing value. */
  function mapped(value: Value, change: (cel: string) => string, depth: number): Value {
    const name = `list${depth}`;
    return {
      cel: change(value.cel),
      optional: value.optional && `${value.optional}.optMap(${name}, dyn(${change(name)}))`,
    };
  }

  function convert(node: Node, current: Value, depth = 0): Value {
    const of = (child: Node, on = current) => convert(child, on, depth + 1);
    switch (node.type) {
      case "Field":
        // Policies write `|| ""`, which names a key that nothing has.
        return node.name === "" ? literal(null) : member(current, text(node.name));
      case "Literal":
        return typeof node.value === "string" ? text(node.value) : literal(node.value);
      case "Identity":
      case "Current":
        return current;
      case "Subexpression":
      case "IndexExpression":
      case "Pipe":
        return of(node.right, of(node.left));
      case "Index": {
        const index =
          node.value < 0 ? { cel: `size(${orElse(current, "[]")}) - ${-node.value}` } : literal(node.value);
        return member(current, index);
      }
      case "MultiSelectList": {
        const parts = node.children.map((child) => of(child));
        const lists = parts.flatMap(({ path }) => (path ? [path] : []));
        return {
          cel: `[${parts.map((part) => orElse(part, "null")).join(", ")}]`,
          ...(lists.length === parts.length && { lists }),
        };
      }
      case "Flatten": {
        const list = of(node.child);
        return { ...mapped(list, (cel) => `${cel}.flatten()`, depth), lists: list.lists };
      }
      case "Projection":
      case "FilterProjection": {
        const [list, each] = [of(node.left), { cel: `each${depth}` }];
        const chosen = "condition" in node ? `!(${isFalse(of(node.condition, each))}), ` : "";
        const part = orElse(of(node.right, each), "null");
        const isPlain = !chosen && part === each.cel;
        const mapping = isPlain ? "" : `.map(${each.cel}, ${chosen}${part})`;
        const projected = mapped(
          list,
          (cel) => `${cel}${mapping}.filter(${each.cel}, ${each.cel} != null)`,
          depth,
        );
        return isPlain ? { ...projected, lists: list.lists } : projected;
      }
      case "OrExpression": {
        const [left, right] = [of(node.left), of(node.right)];
        if (left.options?.every((option) => !isEmpty(option))) return left;
        if (isEmpty(constantOf(right))) return { cel: orElse(left, right.cel), lists: left.lists };
        const choice = (kept: string, other: string) => `(${isFalse(left)} ? ${other} : ${kept})`;
        return {
          cel: choice(`dyn(${left.cel})`, right.cel),
          optional: right.optional && choice(`optional.of(dyn(${left.cel}))`, right.optional),
        };
      }
      case "AndExpression": {
        const left = of(node.left);
        return {
          cel: `(${isFalse(left)} ? dyn(${orElse(left, "null")}) : ${orElse(of(node.right), "null")})`,
        };
      }
      case "NotExpression":
        return { cel: `(${isFalse(of(node.child))})` };
      case "Comparator":
        return {
          cel: `(dyn(${orElse(of(node.left), "null")}) ${COMPARATORS[node.name]} ${orElse(of(node.right), "null")})`,
        };
      case "Function": {
        const call = Object.hasOwn(FUNCTIONS, node.name) ? FUNCTIONS[node.name] : undefined;
        if (call?.length !== node.children.length)
          refuse(`it calls ${node.name}(), which has no exact counterpart`);
        const [first = current, second = current, third = current] = node.children.map((child) => of(child));
        return { cel: call(first, second, third), isCount: node.name === "length" };
      }
      default:
        return refuse(`${expression} uses a part of JMESPath that has no counterpart (${node.type})`);
    }
  }

  return convert(parsed(expression), start);
}

function parsed(expression: string): Node {
  try {
    return compile(expression, { enable_legacy_literals: true });
  } catch (error) {
    return refuse(`${expression} is not JMESPath: ${messageOf(error)}`);
  }
}
