import { availableParallelism } from "node:os";
import pLimit from "p-limit";
import { counted, printable } from "../../../shared/support/display.js";
import { InputError } from "../../../shared/support/errors.js";
import { coloursFor } from "../../hosts/logger.js";
import { type FunctionsOption, loadFunctions } from "../files/load-functions.js";
import { filesIn, TEST_FILE } from "../files/manifests.js";
import { printJson } from "../output/render.js";
import { readTest } from "../test/test-file.js";
import type { TestResult } from "../test/trial.js";
import { play } from "../test/trial.js";

const { green, red, yellow } = coloursFor(process.stdout);

/** Each server takes about a core while it starts, and 400 MB. */
const MOST_SERVERS = 4;

export async function test(
  paths: string[],
  options: FunctionsOption & { output: "text" | "json" | "junit" },
): Promise<void> {
  const functions = await loadFunctions(options);
  const files = await filesIn(paths, (name) => TEST_FILE.test(name));
  if (files.length === 0) throw new InputError(`there is no *.test.yaml in ${paths.join(", ")}`);
  const tests = await Promise.all(files.map(async (file) => ({ file, steps: await readTest(file) })));
  const verdicts = await pLimit(Math.min(MOST_SERVERS, availableParallelism())).map(
    tests,
    async ({ file, steps }) => {
      const verdict = await play(steps, functions);
      if (options.output === "text") console.log(linesOf(file, verdict).join("\n"));
      return { file, passed: verdict.misses.length === 0 && !verdict.error, ...verdict };
    },
  );
  const failed = verdicts.filter(({ passed }) => !passed).length;
  if (options.output === "json") printJson(verdicts);
  else if (options.output === "junit") console.log(junitOf(verdicts));
  else
    console.log(`${counted(verdicts.length, "test")}: ${verdicts.length - failed} passed, ${failed} failed`);
  process.exitCode = verdicts.some(({ error }) => error) ? 2 : Number(failed > 0);
}

function linesOf(file: string, { misses, notes, error }: TestResult): string[] {
  return [
    `${misses.length === 0 && !error ? green("ok") : red("FAILED")} ${printable(file)}`,
    ...misses.flatMap(({ line, object, problems }) => [
      printable(`  line ${line}${object ? `: ${object}` : ""}`),
      ...problems.map((problem) => `    ${red(printable(problem))}`),
    ]),
    ...(error ? [`  ${red(printable(error))}`] : []),
    ...notes.map((note) => `  ${yellow(printable(`note: ${note}`))}`),
  ];
}

const escaped = (text: string) =>
  printable(text).replace(/[<>&"'\uFFFE\uFFFF]/g, (char) => (char > "z" ? "?" : `&#${char.charCodeAt(0)};`));

export function junitOf(verdicts: (TestResult & { file: string })[]): string {
  const cases = verdicts.map(({ file, misses, notes, error }) => {
    const problems = misses.flatMap(({ line, object, problems }) =>
      problems.map((problem) => escaped(`line ${line}: ${object ? `${object}: ` : ""}${problem}`)),
    );
    return [
      `    <testcase classname="kubegraft" name="${escaped(file)}">`,
      ...(error ? [`      <error message="${escaped(error)}"/>`] : []),
      ...(problems.length > 0
        ? [`      <failure message="${problems[0]}">${problems.join("\n")}</failure>`]
        : []),
      ...(notes.length > 0 ? [`      <system-out>${notes.map(escaped).join("\n")}</system-out>`] : []),
      "    </testcase>",
    ].join("\n");
  });
  const [failures, errors] = [
    verdicts.filter(({ misses }) => misses.length > 0),
    verdicts.filter(({ error }) => error),
  ];
  const counts = `tests="${verdicts.length}" failures="${failures.length}" errors="${errors.length}"`;
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${counts}>`,
    `  <testsuite name="kubegraft" ${counts}>`,
    ...cases,
    "  </testsuite>",
    "</testsuites>",
  ].join("\n");
}
