/** The editor schemas, against every recipe and every example of the manual. */

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { beforeAll, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { FUNCTIONS } from "../../functions/index.js";
import { camelCase } from "../../shared/rules/definition.js";
import { graftOf } from "../support/grafts.js";
import { blocksIn } from "../support/manual.js";
import { CLI } from "../support/spawn.js";

const validators = {};
beforeAll(() => {
  for (const what of ["graft", "settings", "test"])
    validators[what] = new Ajv({ strict: false, validateFormats: false }).compile(
      JSON.parse(execFileSync(process.execPath, [CLI, "schema", what])),
    );
});

const SECTIONS = FUNCTIONS.map(({ name }) => camelCase(name));
const kindOf = (document) =>
  document.kind === "Graft"
    ? "graft"
    : document.steps && !document["runs-on"]
      ? "test"
      : Object.keys(document).every((key) => SECTIONS.includes(key)) && "settings";

it("accept every recipe and every example", () => {
  const files = ["README.md", ...readdirSync("docs", { recursive: true }).map((name) => `docs/${name}`)];
  const textsIn = (file) =>
    file.endsWith(".md")
      ? blocksIn(file, "yaml")
      : file.endsWith(".yaml")
        ? [readFileSync(file, "utf8")]
        : [];
  const examples = files.flatMap((file) =>
    textsIn(file)
      .flatMap((text) => parseAllDocuments(text).map((each) => each.toJS()))
      .flatMap((document) =>
        document && kindOf(document) ? { file, document, what: kindOf(document) } : [],
      ),
  );
  expect(new Set(examples.map(({ what }) => what))).toEqual(new Set(Object.keys(validators)));
  expect(
    examples.flatMap(({ file, document, what }) =>
      validators[what](document) ? [] : { file, errors: validators[what].errors },
    ),
  ).toEqual([]);
});

it.each([
  ["graft", graftOf("a", { match: { workloads: "all" }, rollout: { maxInflight: 1 } })],
  ["graft", graftOf("a", { match: { workloads: "all" }, sett: {} })],
  ["settings", { relaod: {} }],
  ["settings", { tlsConfig: { bundles: { a: { sorces: [] } } } }],
  ["test", { steps: [{ expct: {} }] }],
])("refuse a misspelled key in a %s", (what, document) => {
  validators[what](document);
  expect(validators[what].errors[0]).toMatchObject({ keyword: "additionalProperties" });
});
