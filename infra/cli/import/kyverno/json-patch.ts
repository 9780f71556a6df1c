/** `patchesJson6902`. */

import * as z from "zod/mini";
import { MIB } from "../../../../shared/support/files.js";
import { fieldOf, isRecord, sameValue } from "../../../../shared/support/json.js";
import { parseDocuments } from "../../../../shared/support/yaml/tree.js";
import { asKubectlReads } from "../../files/manifests.js";
import { inTemplate, orElse } from "./cel.js";
import { itemOf, type Loop, mergeKeyOf, type Position, remove, under } from "./changes.js";
import { refuse, textOf } from "./conversion.js";
import { readPart } from "./policy.js";

const operations = z.array(z.object({ op: z.string(), path: z.string(), value: z.optional(z.unknown()) }));
type Operation = z.output<typeof operations>[number];

const LIMITS = { bytes: MIB, levels: 64, values: 10_000, asKubectl: true };

export function convertJsonPatch(text: string, position: Position, loop?: Loop): void {
  // Kyverno fills in the variables before it reads the YAML.
  const [node] = parseDocuments(position.scope.masked(text), "its JSON patch", LIMITS);
  for (const operation of readPart(operations, node && asKubectlReads(node))) {
    if (!/^(add|replace|remove)$/.test(operation.op))
      refuse(`its JSON patch has the operation ${operation.op}`);
    const steps = operation.path
      .split("/")
      .slice(1)
      .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    if (loop) convertInLoop(steps, operation, position, loop);
    else convertFrom(steps, operation, position, []);
  }
}

function convertInLoop(steps: string[], operation: Operation, { root, scope }: Position, loop: Loop): void {
  const keys = steps.map((step) => (/^elementIndex\d*$/.test(scope.expressionIn(step) ?? "") ? "*" : step));
  const list = keys.slice(0, Math.max(0, keys.lastIndexOf("*")));
  if (!sameValue(loop.list.lists, [list]))
    refuse("a JSON patch in its loop changes something other than the element");
  const here = itemOf(list);
  const element = loop.within(here);
  const when = [element.when];
  convertFrom(
    keys.slice(list.length + 1),
    operation,
    { root, changes: root.each(list, when), at: [], here, scope: element.scope },
    when,
  );
}

const isPosition = (step: string) => /^(-|-?\d+)$/.test(step);

/** `when` takes further conditions on the item, if the position is in one. */
function convertFrom(
  [step, ...rest]: string[],
  operation: Operation,
  position: Position,
  when: string[],
): void {
  const { op, value } = operation;
  const { root, changes, at, here, scope } = position;
  const { conversion } = scope;
  const path = here.path ?? [];
  if (step !== undefined && (!isPosition(step) || /^(labels|annotations|data)$/.test(at.at(-1) ?? ""))) {
    convertFrom(rest, operation, under(position, step), when);
  } else if (step === undefined && op === "remove") remove(position);
  else if (step === undefined) {
    if (at.length === 0) refuse("its JSON patch adds or replaces an item by its position");
    if (isRecord(value) || mergeKeyOf(position) !== undefined)
      conversion.differences.add(
        `the Graft keeps what else is in ${textOf(path)}, where Kyverno replaces all of it`,
      );
    if (op === "replace")
      conversion.differences.add(`the Graft also sets ${textOf(path)} where it is missing`);
    changes.put(
      "set",
      at,
      conversion.writing(path, () => scope.template(value)),
    );
  } else if (rest.length === 0) {
    if (op !== "add" || !/^(-|-1|0)$/.test(step))
      refuse(`its JSON patch has a fixed position in ${textOf(path)}`);
    conversion.differences.add(
      `the Graft adds its item to ${textOf(path)} once, where Kyverno adds it at each write`,
    );
    // Inside a list with no keys, a Graft would add the item again beside the one that Kyverno has added.
    if (changes !== root && !/ontainers\.\*/.test(path.join(".")))
      when.push(`!(${scope.value(value).cel} in ${orElse(here, "[]")})`);
    const item = conversion.writing([...path, String(fieldOf(value, "name") ?? JSON.stringify(value))], () =>
      scope.template(value),
    );
    changes.put(step === "0" ? "addFirst" : "add", at, [item]);
  } else {
    if (changes !== root || !/^(0|-1)$/.test(step))
      refuse(`its JSON patch has a fixed position in ${textOf(path)}`);
    const chosen = [`item == ${here.cel}[${step === "0" ? 0 : `size(${here.cel}) - 1`}]`];
    conversion.access.reads.add([...path, "*", "name"]);
    convertFrom(
      rest,
      operation,
      { ...position, changes: root.each(path, chosen), at: [], here: itemOf(path) },
      chosen,
    );
    // An `add` makes whatever is missing on its path.
    const made = rest.reduceRight((inner, key) => (isPosition(key) ? [inner] : { [key]: inner }), value);
    if (op === "add" && at.at(-1) !== "containers")
      root.put(
        "set",
        at,
        inTemplate(`size(${orElse(here, "[]")}) > 0 ? null : dyn(${scope.value([made]).cel})`),
      );
  }
}
