import { appendFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, it } from "vitest";
import { stringify } from "yaml";
import { cli, run } from "../support/process.js";
import { crdOf, rayJobCrd, raySpec } from "../support/ray.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

const text = { type: "string" };
const open = { "x-kubernetes-preserve-unknown-fields": true };
const widgets = crdOf(
  "example.com",
  "Widget",
  {
    type: "object",
    ...open,
    properties: {
      spec: {
        type: "object",
        required: ["port"],
        properties: {
          port: { "x-kubernetes-int-or-string": true, anyOf: [{ type: "integer" }, text] },
          size: {
            type: "string",
            enum: ["S", "L", null],
            nullable: true,
            description: "ends a comment */ early",
          },
          extra: { type: "object", ...open, properties: { known: text } },
          anything: open,
          empty: { type: "object" },
          limits: { type: "object", additionalProperties: { type: "integer" } },
          embedded: { type: "object", "x-kubernetes-embedded-resource": true, ...open },
          $ref: text,
          title: text,
          status: text,
        },
      },
    },
  },
  "Cluster",
);
widgets.spec.versions.push(
  ...[
    ["v2beta1", true],
    ["v0", false],
  ].map(([name, served]) => ({ ...widgets.spec.versions[0], name, served })),
);

const job = (rest) =>
  `({ apiVersion: "ray.io/v1", kind: "RayJob", metadata: { namespace: "a", name: "b" }, ${rest} }) satisfies Kinds.RayJobV1`;
const widget = (rest) =>
  `({ apiVersion: "example.com/v1", kind: "Widget", metadata: { name: "b" }, ${rest} }) satisfies Kinds.WidgetV1`;
const inTemplate = (template) =>
  job(`spec: { rayClusterSpec: { headGroupSpec: { template: ${template} } } }`);

const COMPILES = [
  job(""),
  job(`spec: ${JSON.stringify(raySpec)}`),
  inTemplate("{ spec: { containers: [{ name: 'a' }] } }"),
  widget(
    "spec: { port: 80, size: null, extra: { known: 'a', other: 1 }, anything: [1], empty: {}, limits: { a: 1 } }",
  ),
  widget(
    "spec: { port: 'http', size: 'L', embedded: { kind: 'Pod', spec: {} }, $ref: 'a', title: 'b', status: 'c' }, other: 1",
  ),
  `"example.com/v2beta1" satisfies Kinds.WidgetV2Beta1["apiVersion"]`,
];
const DOES_NOT_COMPILE = [
  job("spec: { suspnd: true }"),
  job("spec: { suspend: 'yes' }"),
  job("status: {}"),
  job("").replace('name: "b"', 'name: "b", resourceVersion: "1"'),
  job("").replace('namespace: "a", ', ""),
  job("").replace("ray.io/v1", "ray.io/v9"),
  inTemplate("{ metadata: { creationTimestamp: '' } }"),
  inTemplate("{ spec: { containers: [{ imag: 'a' }] } }"),
  ...[
    "port: true",
    "size: 'M'",
    "extra: { known: 1 }",
    "empty: { a: 1 }",
    "limits: { a: '1' }",
    "title: null",
    "embedded: { metadata: { uid: '' } }",
  ].map((field) => widget(`spec: { ${field} }`)),
  widget("status: {}"),
  "0 as unknown as Kinds.WidgetV0",
];

it("gives types that take what a manager may own, and refuse the rest", async () => {
  const cwd = scratchFolder();
  const bundle = scratchFile(
    "bundle.yaml",
    [{ kind: "Namespace" }, widgets].map((each) => stringify(each)).join("---\n"),
  );
  expect(
    await cli(["types", scratchFile("ray.json", rayJobCrd()), bundle, "--out", join(cwd, "kinds.ts")]),
  ).toMatchObject({ code: 0 });
  const cases = [...COMPILES, ...DOES_NOT_COMPILE];
  scratchFile("cases.ts", `${cases.join(";\n")};\nimport type * as Kinds from "./kinds.js";\n`, cwd);
  const { stdout } = await run(
    resolve("node_modules/.bin/tsc"),
    ["--strict", "--noEmit", "--pretty", "false", "cases.ts"],
    { cwd },
  );
  const refused = [...stdout.matchAll(/^(\S+)\((\d+),\d+\): error/gm)].map(([, file, line]) =>
    file === "cases.ts" ? cases[line - 1] : file,
  );
  expect([...new Set(refused)]).toEqual(DOES_NOT_COMPILE);
});

it("prints, writes and checks the same text", async () => {
  const [crd, out] = [
    scratchFile("crd.json", { kind: "List", items: [widgets] }),
    join(scratchFolder(), "new", "kinds.ts"),
  ];
  const check = async () => (await cli(["types", crd, "--out", out, "--check"])).code;
  expect(await check()).toBe(1);
  await cli(["types", crd, "--out", out]);
  expect(await check()).toBe(0);
  appendFileSync(out, "\n");
  expect(await check()).toBe(1);
  writeFileSync(out, (await cli(["types", crd])).stdout.replaceAll("\n", "\r\n"));
  expect(await check()).toBe(0);
});

it.each([
  [{ kind: "Pod" }, "holds no CustomResourceDefinition"],
  [{ ...widgets, apiVersion: "apiextensions.k8s.io/v1beta1" }, "apiVersion must be apiextensions.k8s.io/v1"],
  [crdOf("a.b", "Odd", { type: "map" }), "spec.versions[0].schema.openAPIV3Schema.type must be one of"],
])("refuses bad CRD file %#", async (content, message) => {
  expect(await cli(["types", scratchFile("crd.json", content)])).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});
