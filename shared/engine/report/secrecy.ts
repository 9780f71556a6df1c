/**
 * Keeps a Secret's data out of all that is said about one target. A rule that can see such data may put it anywhere, so
 * every value is hidden, the server's words are left out, and whatever else is said is searched for it.
 */

import { ApiError } from "../../kube/errors.js";
import { type Kind, type Ref, SECRET, sameKind } from "../../kube/objects.js";
import { formatPath, itemWithValue, type Step } from "../../merge/paths.js";
import type { FieldChange } from "../../merge/plan/draft.js";
import type { Rule } from "../../rules/rule.js";
import { plannedTarget, viewOf, writesOf } from "../../rules/scope.js";
import { fieldOf } from "../../support/json.js";
import { onceFor } from "../../support/memo.js";
import type { Reader } from "../read/reader.js";
import { type Result, resultOfError } from "./report.js";

const HIDDEN = "<hidden>";

/** A run of this many characters gives a secret away. A shorter secret is searched for whole. */
const RUN = 6;
const SHORTEST = 3;
const MOST_SEARCHES = 3000;

/** What is hidden of a rule's results: nothing, only the server's words, or everything that may hold a Secret's data. */
export const secrecyOf = onceFor((rule: Rule): "none" | "answers" | "all" => {
  const watches = [plannedTarget(rule), ...(rule.sources ?? [])];
  const seesSecrets =
    rule.secretive || watches.some((watch) => sameKind(watch, SECRET) && !viewOf(watch).metadataOnly);
  return !seesSecrets ? "none" : rule.discreet ? "answers" : "all";
});

export class Secrecy {
  private readonly secrets = new Set<string>();

  constructor(private readonly rule: Rule) {}

  /** `base`, with an eye on the Secrets that pass. */
  watching(base: Reader): Reader {
    const secrecy = this;
    return {
      get: async (watch, name) => this.learn(watch, await base.get(watch, name)),
      async *list(watch) {
        for await (const object of base.list(watch)) yield secrecy.learn(watch, object);
      },
    };
  }

  /** Takes note of a Secret, or of what is wanted of one. */
  learn<T>(kind: Kind, content: T): T {
    if (!sameKind(kind, SECRET)) return content;
    for (const text of textsIn(fieldOf(content, "stringData"))) this.secrets.add(text);
    for (const text of textsIn(fieldOf(content, "data")))
      this.secrets.add(text).add(Buffer.from(text, "base64").toString());
    return content;
  }

  /** Why it failed, in words that repeat nothing of the request. */
  explain(target: Ref, error: unknown): Result {
    const result = resultOfError(target, error);
    if (!(error instanceof ApiError) || result.outcome === "skipped") return result;
    return { ...result, reason: scrubberOf(this.secrets)(error.discreet) };
  }

  concealed(result: Result, changes: readonly FieldChange[]): Result {
    if (secrecyOf(this.rule) !== "all") return result;
    const scrubbed = scrubberOf(this.secrets);
    const declared = new Set(writesOf(this.rule).flat());
    const stepShown = (step: Step): Step => {
      if (typeof step === "string") return declared.has(step) ? step : scrubbed(step);
      const named = formatPath([step]);
      return step.item.startsWith("k:") && scrubbed(named) === named ? step : itemWithValue(HIDDEN);
    };
    return {
      ...result,
      ...(result.reason !== undefined && { reason: scrubbed(result.reason) }),
      ...(result.unmet && { unmet: scrubbed(result.unmet) }),
      ...(result.overridden && { overridden: result.overridden.map((path) => scrubbed(path)) }),
      warnings: result.warnings.map((warning) => scrubbed(warning)),
      changes: changes.map(({ path, from, to, takenFrom }) => ({
        path: formatPath(path.map(stepShown)),
        ...(from !== undefined && { from: HIDDEN }),
        ...(to !== undefined && { to: HIDDEN }),
        ...(takenFrom && { takenFrom }),
      })),
    };
  }
}

/** Hides each run of a text that is in one of the secrets. */
function scrubberOf(secrets: Set<string>): (text: string) => string {
  let forms: { long: string; short: Set<string>; runs?: Set<string> } | undefined;
  let searches = 0;
  function isSecret(run: string): boolean {
    if (!forms) {
      const all = [...secrets].flatMap(formsOf).filter(({ length }) => length >= SHORTEST);
      forms = { long: all.join("\0"), short: new Set(all.filter(({ length }) => length < RUN)) };
    }
    if (run.length < RUN) return forms.short.has(run);
    // Many searches through long secrets would take quadratic time.
    if (++searches < MOST_SEARCHES) return forms.long.includes(run);
    const { long } = forms;
    forms.runs ??= new Set(long.split("").map((_, at) => long.slice(at, at + RUN)));
    return forms.runs.has(run);
  }
  return (text) => {
    const hidden = new Set<number>();
    for (let start = 0; start < text.length; start++)
      for (let end = start + SHORTEST; end <= Math.min(text.length, start + RUN); end++)
        if (isSecret(text.slice(start, end))) for (let at = start; at < end; at++) hidden.add(at);
    const shown = (char: string, at: number) => (!hidden.has(at) ? char : hidden.has(at - 1) ? "" : HIDDEN);
    return text.split("").map(shown).join("");
  };
}

/** As it is, as JSON escapes it, and in base64 wherever in a longer text it began. */
function formsOf(secret: string): string[] {
  const bytes = Buffer.from(secret);
  const encoded = [0, 1, 2].map((skipped) => bytes.subarray(skipped).toString("base64"));
  return [...new Set([secret, JSON.stringify(secret).slice(1, -1), ...encoded])];
}

function textsIn(value: unknown): string[] {
  if (typeof value === "object" && value !== null) return Object.values(value).flatMap(textsIn);
  return value === undefined || value === null ? [] : [String(value)];
}
