/** What `check` tells the author of a Graft that would do nothing, or fail later. */

import { expect, it } from "vitest";
import { tolerating } from "../support/admitting.js";
import { graftOf, labelled, v1 } from "../support/grafts.js";
import { cli } from "../support/process.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

const ON_PODS = { match: { workloads: ["Deployment"] } };
const when = (condition) => ({
  match: { workloads: ["Deployment"], when: condition },
  set: labelled({ a: "1" }),
});
const inSpec = (part, spec) => ({ pod: { [part]: { spec } } });
const TERMS = {
  nodeAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: {
      nodeSelectorTerms: [{ matchExpressions: [{ key: "a", operator: "Exists" }] }],
    },
  },
};
const check = (spec) =>
  cli(["check", "-f", scratchFile("graft.json", graftOf("shop", { ...ON_PODS, ...spec }))]);

it.for([
  ["the resourceVersion", when("object.metadata.resourceVersion != ''"), 0, /never exists here.*sha256/],
  [
    "a path that the kind lacks",
    when("object.spec.replica > 1"),
    0,
    /Deployment has no spec.replica.*replicas/,
  ],
  [
    "a Pod under the reconciler",
    { at: "reconcile", match: { workloads: ["Pod"] }, pod: tolerating("a") },
    0,
    /leave out at: reconcile/,
  ],
  [
    "a filtered keyed list",
    inSpec("set", { volumes: "${pod.spec.volumes.filter(v, v.name != 'a')}" }),
    0,
    /drop: true/,
  ],
  ["a glob in a path", { remove: ['metadata.labels["team/*"]'] }, undefined, /\*/],
  [
    "a star in an expression",
    inSpec("set", { containers: "${[{'name': '*'}]}" }),
    0,
    /only that character; use each/,
  ],
  ["a star under another key", inSpec("set", { hostAliases: [{ ip: "*" }] }), 0, /named by their ip/],
  ["another node selector term", inSpec("add", { affinity: TERMS }), 0, /loosens the team's rule/],
  [
    "a DNS option",
    inSpec("add", { dnsConfig: { options: [{ name: "ndots", value: "2" }] } }),
    0,
    /there twice/,
  ],
  ["defaults in an atomic map", inSpec("defaults", { nodeSelector: { a: "b" } }), 0, /use add/],
  ["an optional that is compared", when("object.metadata.labels[?'a'] == 'true'"), 2, /orValue/],
  ["maps that are added", when("size({'a': 1} + {'b': 2}) > 0"), 2, /merge/],
  ["an unknown function", when("object.metadata.name.startWith('a')"), 2, /startsWith/],
  [
    "names and a selector",
    { sources: { a: { ...v1("ConfigMap"), names: ["a"], selector: {} } } },
    2,
    /both names and selector/,
  ],
  ["every kind", { match: { kinds: [v1("*")] } }, 2, /list each kind/],
  ["a subresource", { match: { kinds: [v1("Pod/exec")] } }, 2, /no subresource/],
  [
    "a field that one kind lacks",
    { match: { workloads: ["Deployment", "DaemonSet"] }, set: { spec: { replicas: 1 } } },
    0,
    /DaemonSet/,
  ],
])("explains %s", async ([, spec, code, words]) => {
  expect(await check(spec)).toMatchObject({
    ...(code !== undefined && { code }),
    stderr: expect.stringMatching(words),
  });
});

it("reports every bad file of a folder", async () => {
  const folder = scratchFolder();
  for (const name of ["a", "b", "c"])
    scratchFile(`${name}.json`, graftOf("shop", { ...ON_PODS, sett: {} }, name), folder);
  expect((await cli(["check", "-f", folder])).stderr.match(/[abc]\.json/g)).toEqual([
    "a.json",
    "b.json",
    "c.json",
  ]);
});
