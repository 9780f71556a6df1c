/** What `check -f` says of a Graft's file. */

import { expect, it, onTestFinished, vi } from "vitest";
import { readGrafts } from "../../infra/cli/files/graft-files.js";
import { grantsOfAccount } from "../../shared/rulesets/grants.js";
import { graftOf } from "../support/grafts.js";
import { scratchFile } from "../support/scratch.js";

const HEAD =
  "apiVersion: kubegraft.dev/v1alpha1\nkind: Graft\nmetadata: { name: a, namespace: shop }\nspec:\n";
const MATCH = "  match:\n    kinds: [{ apiVersion: apps/v1, kind: Deployment }]\n";
const label = (text) => `  set:\n    metadata:\n      labels:\n        a: ${text}`;
const read = (spec) => readGrafts([scratchFile("a.yaml", HEAD + MATCH + spec)]);

/** In each case, § marks where the caret must be. */
it.each([
  ["    §selectr: {}", "spec.match.selectr is an unknown key; did you mean selector?"],
  ["  §sets: {}", "spec.sets is an unknown key; did you mean set?"],
  ["  mode: §enforcing", "must be one of enforce, observe, release"],
  ["    when: §object.spec.replicas.size()", "must be true or false, not a number"],
  ["    when: §${object.spec.paused}", "this is a bare expression"],
  [
    "    when: >-\n      object.spec.paused &&\n      §objct.kind == 'a'",
    "Unknown variable: objct; did you mean object?",
  ],
  [label("§4711"), "must be text, not a number; quote a value"],
  [label("§no"), "must be text, not true or false"],
  [label("${§1 + 1}"), "must be text, not a number"],
  [label("x-${§[1]}"), "can be joined into text"],
  [label('"${object.kind §= \\"a\\"}"'), "Unexpected character"],
  [label("x-§${object.kind"), "is never closed"],
  [label("${object.kind.§lower()}"), "there is no function lower; did you mean lowerAscii?"],
  [label("${sources.§price.data.a}"), "there is no source price"],
  ["    when: object.kind.§matches('(?=a)')", "not valid RE2"],
  ["  set: { spec: { replicas: §three } }", "must be a number, not text"],
  ["  set: { spec: { §replica: 3 } }", "is an unknown field; did you mean replicas?"],
  ["  set: { §replicas: 3 }", "it belongs under spec"],
  ["  set: { spec: { replicas: §1234567890123456789 } }", "cannot be written exactly"],
  ["  set: { §labels: { a: b } }", "it belongs under metadata"],
  [label('§"{{ request.object.metadata.name }}"'), "is not a valid label value"],
  [label("${object.metadata.labels.cost-§center}"), "goes in brackets"],
  ["  add: { spec: { template: { spec: { containers: [{ name: §web-* }] } } } }", "may be * alone"],
  ["  remove: [§spec.replica]", "did you mean replicas?"],
  [`  remove: [§'metadata.annotations["a/*"]']`, "must name each key whole"],
  [`${label("b")}\n  remove: [§metadata.labels.a]`, "is both set and removed"],
  ["  sources: { a: { apiVersion: v1, kind: §Deployment, name: a } }", "its apiVersion is apps/v1"],
  ["  sources: { a: { apiVersion: v1, kind: §secret, name: a } }", "did you mean Secret?"],
  [`    when: object.kind.§matches('${"a{1000}".repeat(6)}')`, "with its counts written out"],
  ["  set: { §status: { replicas: 3 } }", "cannot be written"],
  ["  remove: ['metadata.labels.example.com§/team']", "is not a path"],
  ["  sources: { §a: { apiVersion: v1, kind: Secret } }", "needs one of name, names and selector"],
  [
    "  sources:\n    a:\n      apiVersion: v1\n      kind: Secret\n      name: ${§sources.b}",
    "here there is only object",
  ],
  ["  create: [{ template: { apiVersion: v1, kind: Secret, §metadata: {} } }]", "metadata.name is required"],
])("points at the fault in %j", async (marked, message) => {
  const before = (HEAD + MATCH + marked.split("§")[0]).split("\n");
  const error = await read(marked.replace("§", "")).catch((cause) => cause);
  expect(error.message).toContain(`a.yaml line ${before.length}: `);
  expect(error.message).toContain(message);
  const [text, caret] = error.excerpt;
  expect(text.slice(0, caret.indexOf("^"))).toBe(`  ${before.length} | ${before.at(-1)}`);
});

it("only warns of a field that a newer Kubernetes may have, and names the version that it knows", async () => {
  const printed = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => printed.mockRestore());
  const inPod = (field) => read(`  set: { spec: { template: { spec: { ${field}: [] } } } }`);
  expect(await inPod("schedulingGroup")).toHaveLength(1);
  expect(printed.mock.calls).toEqual([
    [expect.stringMatching(/^warning: .*a.yaml line 7: .*schedulingGroup is not a field in Kubernetes 1.34/)],
  ]);
  await expect(inPod("schedulingGate")).rejects.toThrow("did you mean schedulingGates?");
});

const rightsOf = async (spec) => {
  const [{ section }] = await read(spec);
  const lines = grantsOfAccount(section).flatMap(({ resource, namespace = "*", names = ["*"], verbs }) =>
    resource === "events"
      ? []
      : names.flatMap((name) => verbs.map((verb) => `${verb} ${resource} ${namespace}/${name}`)),
  );
  return [...new Set(lines)].sort();
};
const reading = (what) => ["get", "list", "watch"].map((verb) => `${verb} ${what}`);

it("asks for no more rights than a Graft spells out, and none for its own Namespace", async () => {
  expect(await rightsOf(label("${namespaceObject.metadata.name}"))).toEqual(
    [...reading("deployments shop/*"), "create deployments shop/*", "patch deployments shop/*"].sort(),
  );
  const create =
    "  create: [{ template: { apiVersion: v1, kind: Secret, metadata: { name: b } }, keep: true }]";
  expect(await rightsOf(`    names: [web]\n    namespaces: { names: [a] }\n${create}`)).toEqual(
    [
      ...reading("deployments a/web"),
      ...reading("secrets a/b"),
      "create secrets a/b",
      "patch secrets a/b",
    ].sort(),
  );
  const both = `${label("b")}\n  create: [{ template: { apiVersion: apps/v1, kind: Deployment, metadata: { name: b } } }]`;
  expect((await rightsOf(both)).filter((right) => /^(create|delete)/.test(right))).toEqual([
    // The webhook changes only a write that the account could have made.
    "create deployments shop/*",
    "create deployments shop/b",
    "delete deployments shop/b",
  ]);
  expect(await rightsOf(`${label("b")}\n  mode: observe`)).toEqual(reading("deployments shop/*"));
});

it.each([
  "  set: { metadata: { labels: { a: ${object.kind} } } }",
  label("${true ? 'a' : 'b'}"),
  "    when: !has(object.spec)",
])("says to quote %j", (text) => expect(read(text)).rejects.toThrow("put the whole value in quotes"));

it.each(["\n", "", " ", "\r\n\r\n"])("reads JSON objects in a row, with %j between them", async (between) => {
  const grafts = ["a", "b", "c"].map((name) =>
    graftOf("shop", { match: { workloads: "all" }, set: { metadata: { annotations: { a: "}{" } } } }, name),
  );
  const file = scratchFile("grafts.yaml", grafts.map((graft) => JSON.stringify(graft)).join(between));
  expect((await readGrafts([file])).map(({ object }) => object.spec)).toEqual(grafts.map(({ spec }) => spec));
});
