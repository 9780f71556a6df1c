/** A preview as a pull request comment. All that users wrote is inside code blocks, where it stays text. */

import { stripVTControlCharacters } from "node:util";
import { needsAttention, type Report } from "../../../shared/engine/report/report.js";
import { counted } from "../../../shared/support/display.js";
import { totalsOf } from "./changes.js";
import { reportLines } from "./render.js";

/** GitHub takes 65,536 characters. */
const MOST_CHARACTERS = 60_000;

export function markdownOf(reports: Report[], { allTargets = false }): string {
  const parts = [`### kubegraft: ${totalsOf(reports).replace(/[^\w\s',.:/-]/g, "\\$&")}`];
  let [room, omitted] = [MOST_CHARACTERS, 0];
  // What needs a person comes first, so that it is never what is left out.
  const hasTrouble = ({ results }: Report) => Number(results.some(needsAttention));
  for (const report of reports.toSorted((a, b) => hasTrouble(b) - hasTrouble(a))) {
    const results = report.results.toSorted((a, b) => Number(needsAttention(b)) - Number(needsAttention(a)));
    const lines = reportLines({ ...report, results }, { brief: true, grouped: true, allTargets }).map(
      stripVTControlCharacters,
    );
    if (lines.length === 1) continue;
    const longestRun = lines.reduce(
      (most, line) => Math.max(most, ...(line.match(/`+/g) ?? []).map(({ length }) => length)),
      2,
    );
    const fence = "`".repeat(longestRun + 1);
    room -= 2 * fence.length + 10;
    const shown = lines.filter((line) => {
      room -= line.length + 1;
      return room > 0;
    });
    omitted += lines.length - shown.length;
    // A viewer colours a line by its first character.
    if (shown.length > 0)
      parts.push(
        [`${fence}diff`, ...shown.map((line) => line.replace(/^ {4}([-+~])/, "$1    ")), fence].join("\n"),
      );
  }
  if (omitted > 0)
    parts.push(`${counted(omitted, "more line")} did not fit in a comment. \`kubegraft diff\` prints all.`);
  return parts.join("\n\n");
}
