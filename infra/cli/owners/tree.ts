import { shownValue } from "../../../shared/engine/report/shown.js";
import { describe, type Ref } from "../../../shared/kube/objects.js";
import { formatPath, type Step } from "../../../shared/merge/paths.js";
import { printable } from "../../../shared/support/display.js";
import { isRecord } from "../../../shared/support/json.js";
import { coloursFor } from "../../hosts/logger.js";
import type { OwnedField } from "./fields.js";
import { titleOfManager } from "./holdings.js";

const { bold, cyan, dim } = coloursFor(process.stdout);

const labelOf = (step: Step) => (typeof step === "string" ? step : formatPath([step]));

export function ownerTree(ref: Ref, fields: OwnedField[]): string {
  function branch(under: OwnedField[], depth: number, indent: string): string[] {
    const groups = new Map<string, OwnedField[]>();
    for (const field of under) {
      const step = field.path[depth];
      if (step !== undefined) groups.set(labelOf(step), [...(groups.get(labelOf(step)) ?? []), field]);
    }
    return [...groups].flatMap(([label, members], index) => {
      const last = index === groups.size - 1;
      const own = members.find(({ path }) => path.length === depth + 1);
      const line = `${dim(indent + (last ? "└─ " : "├─ "))}${printable(label)}${own ? detailOf(ref, own, members.length > 1) : ""}`;
      return [line, ...branch(members, depth + 1, indent + (last ? "   " : "│  "))];
    });
  }
  const lines =
    fields.length > 0 ? branch(fields, 0, "") : ["No manager owns any field: it has no managedFields."];
  return [bold(printable(describe(ref))), ...lines].join("\n");
}

function detailOf(ref: Ref, { path, value, owners, notedBy = [] }: OwnedField, hasBranches: boolean): string {
  // A set's item is its own label.
  const plain = value === undefined || (hasBranches && isRecord(value)) || typeof path.at(-1) === "object";
  const holders = owners
    .map(
      ({ manager, operation, subresource }) =>
        `${manager} (${[operation, subresource].filter(Boolean).join(", ")})`,
    )
    .join(", ");
  const names =
    notedBy.length > 0
      ? [
          `${notedBy.map(titleOfManager).join(", ")} (note)${holders && `, in a field that stays with ${holders}`}`,
        ]
      : [holders];
  return `${plain ? "" : printable(`: ${JSON.stringify(shownValue(ref, path, value))}`)}  ${cyan(printable(names.join(", ")))}`;
}
