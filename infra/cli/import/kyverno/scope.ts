/** The variables that a part of a rule can read, and its `{{ }}` as CEL. */

import { isRecord } from "../../../../shared/support/json.js";
import { celOfJson, constantOf, inTemplate, literal, orElse, type Value } from "./cel.js";
import { type Conversion, refuse } from "./conversion.js";
import { valueOfExpression } from "./jmespath.js";

const VARIABLE = /(?<!\\)\{\{((?:\{[^{}]*\}|[^{}])*)\}\}/;

/** Stands for a variable while the text around that variable is parsed. */
const PLACEHOLDER = /kubegraftVariable(\d+)_/;

/** Kyverno adds a key of this form only if it is missing. */
export const IF_MISSING = /^\+\((.+)\)$/s;

/** A value whose members are computed when they are first named. */
export function withMembers(what: string, members: Record<string, () => Value>): Value {
  return {
    get cel(): string {
      return refuse(`it reads all of ${what}`);
    },
    member(key) {
      const name = String(constantOf(key));
      const found = Object.hasOwn(members, name) ? members[name] : undefined;
      return found ? found() : refuse(`it reads ${name} of ${what}, which a Graft cannot see`);
    },
  };
}

export class Scope {
  constructor(
    readonly conversion: Conversion,
    private readonly variables: Record<string, () => Value>,
    private readonly expressions: string[] = [],
  ) {}

  with(variables: Record<string, () => Value>): Scope {
    return new Scope(this.conversion, { ...this.variables, ...variables }, this.expressions);
  }

  /** The text with a placeholder for each variable, innermost first. */
  masked(text: string): string {
    const next = text.replace(
      VARIABLE,
      (_, inner: string) => `kubegraftVariable${this.expressions.push(inner.trim()) - 1}_`,
    );
    return next === text ? text : this.masked(next);
  }

  /** The expression, if the text is one variable and nothing else. */
  expressionIn(text: string): string | undefined {
    const [before, index, after, more] = this.masked(text).split(PLACEHOLDER);
    return before === "" && after === "" && more === undefined ? this.expressions[Number(index)] : undefined;
  }

  evaluate(expression: string, start = withMembers("its variables", this.variables)): Value {
    if (expression === "@" && start.member) return this.evaluate('"@"');
    return valueOfExpression(this.masked(expression), start, {
      conversion: this.conversion,
      text: (typed) => this.joined(this.partsOf(typed)),
    });
  }

  /** Any value of a policy, as CEL. */
  value(given: unknown): Value {
    if (typeof given === "string") return this.joined(this.partsOfText(given));
    if (typeof given !== "object" || !/\{\{|\$\(|"[+<=X^]?\(/.test(JSON.stringify(given)))
      return literal(given);
    if (Array.isArray(given)) return { cel: `[${given.map((item) => this.value(item).cel).join(", ")}]` };
    const entries = Object.entries(given ?? {}).map(
      ([key, child]) => `${this.value(plainKey(key)).cel}: ${this.value(child).cel}`,
    );
    return { cel: `{${entries.join(", ")}}` };
  }

  /** Any value of a policy, as a Graft's template. */
  template(given: unknown): unknown {
    if (typeof given === "string") {
      const parts = this.partsOfText(given);
      return parts
        .map((part) => (typeof part === "string" ? part.replaceAll("${", () => "$${") : inTemplate(part.cel)))
        .join("");
    }
    if (Array.isArray(given)) return given.map((item) => this.template(item));
    if (!isRecord(given)) return given;
    return Object.fromEntries(
      Object.entries(given).map(([key, child]) => [this.template(plainKey(key)), this.template(child)]),
    );
  }

  /** A variable of `context`, whose default stands in for a missing value. */
  variable({
    value,
    jmesPath,
    default: fallback,
  }: {
    value?: unknown;
    jmesPath?: string;
    default?: unknown;
  }): Value {
    const given = value === undefined ? undefined : this.value(value);
    const found = jmesPath ? this.evaluate(jmesPath, given) : (given ?? literal(fallback));
    return fallback === undefined || !found.optional
      ? found
      : { cel: orElse(found, this.value(fallback).cel) };
  }

  private partsOfText(text: string): (string | Value)[] {
    if (/(?<!\\)\$\(\S+\)/.test(this.masked(text)))
      refuse("it refers to another part of the policy with $( )");
    const parts = this.partsOf(this.masked(text));
    if (parts.some((part) => typeof part === "object" && part.optional))
      this.conversion.differences.add(
        "where a variable is missing, Kyverno fails the write, and the Graft only leaves the object alone",
      );
    return parts.map((part) => (typeof part === "string" ? part.replace(/\\(\{\{|\$\()/g, "$1") : part));
  }

  private partsOf(masked: string): (string | Value)[] {
    return masked
      .split(PLACEHOLDER)
      .map((part, at) => (at % 2 === 0 ? part : this.evaluate(this.expressions[Number(part)] ?? "")))
      .filter((part) => part !== "");
  }

  private joined(parts: (string | Value)[]): Value {
    const [first = "", second] = parts;
    if (second === undefined) return typeof first === "string" ? literal(first) : first;
    return {
      cel: `(${parts.map((part) => (typeof part === "string" ? celOfJson(part) : `string(${part.cel})`)).join(" + ")})`,
    };
  }
}

/** Inside a value that is added whole, every key is missing. */
export function plainKey(key: string): string {
  if (/^([<=X^]?\(.+\)|\$(patch|retainKeys|setElementOrder.*|deleteFromPrimitiveList.*))$/s.test(key))
    refuse(`its key ${key} has no counterpart in that place`);
  return IF_MISSING.exec(key)?.[1] ?? key;
}
