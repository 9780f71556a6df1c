import { search } from "@jmespath-community/jmespath";
import fc from "fast-check";
import { expect, it } from "vitest";
import { orElse } from "../../infra/cli/import/kyverno/cel.js";
import { Conversion } from "../../infra/cli/import/kyverno/conversion.js";
import { convertPolicy } from "../../infra/cli/import/kyverno/convert.js";
import { Scope } from "../../infra/cli/import/kyverno/scope.js";
import { settingAmong } from "../../infra/cli/import/kyverno/setting.js";
import { withBudget } from "../../shared/cel/budget.js";
import { compileExpression } from "../../shared/cel/expression.js";
import { merging, on, policyOf, verdictsOn } from "../support/kyverno.js";
import { deployment } from "../support/objects.js";

const labelling = (value) => merging({ metadata: { labels: { a: value } } });
const specOf = (...given) => verdictsOn(...given)[0].graft.spec;

it("gives the same value as JMESPath", () => {
  const text = fc.constantFrom("", "a", "it's", 'say "}"', "back\\slash");
  const item = fc.record(
    { name: text, on: fc.constantFrom(true, false, 0, "", "x") },
    { requiredKeys: ["name"] },
  );
  const data = fc.record(
    { text, on: fc.boolean(), list: fc.array(item), more: fc.array(item) },
    { requiredKeys: [] },
  );
  const simple = fc.constantFrom(
    ...[
      "data.text",
      "data.on",
      "data.list[0].name",
      "data.list[-1].on",
      "data.list[*].on",
      "data.list[?on].name",
    ],
    ...["data.list[?name=='a'] | [0]", "data.[list, more][].name", "'it\\'s'", "`0`", "`[1]`"],
  );
  const expression = fc.oneof(
    simple,
    fc
      .tuple(simple, fc.constantFrom("||", "&&", "==", "!="), simple)
      .map(([a, operator, b]) => `(${a}) ${operator} (${b})`),
    simple.map((each) => `!(${each})`),
  );
  fc.assert(
    fc.property(expression, data, (typed, given) => {
      const value = new Scope(new Conversion(), { data: () => ({ cel: "data" }) }).evaluate(typed);
      const variables = { data: JSON.parse(JSON.stringify(given)) };
      const found = withBudget(100_000, () =>
        compileExpression(orElse(value, "null"), ["data"]).evaluate(variables),
      );
      expect(found ?? null).toEqual(search(variables, typed));
    }),
    { numRuns: 1000 },
  );
});

it.each([
  [
    "an API call",
    { context: [{ name: "x", apiCall: { urlPath: "/" } }], ...labelling("{{ x }}") },
    "API call",
  ],
  ["a clock", labelling("{{ time_now_utc() }}"), "time_now_utc()"],
  ["the old object", labelling("{{ request.oldObject.kind }}"), "oldObject"],
  ["broken JMESPath", labelling("{{ a[ }}"), "is not JMESPath"],
  ["a reference", labelling("$(./../b)"), "$( )"],
  ["a subresource", { ...on("Pod/status"), ...labelling("b") }, "subresource"],
  ["an unknown kind", { ...on("Widget"), ...labelling("b") }, "group of Widget"],
  ["a deletion", { ...on("Pod", { operations: ["DELETE"] }), ...labelling("b") }, "deletion"],
  ["roles", { exclude: { clusterRoles: ["admin"] }, ...labelling("b") }, "roles"],
  ["an unknown key", { celPreconditions: [{}], ...labelling("b") }, "celPreconditions"],
  ["a validation anchor", merging({ spec: { "=(hostname)": "a" } }), "=(hostname)"],
  ["a directive", merging({ spec: { volumes: [{ name: "a", $patch: "delete" }] } }), "$patch"],
  ["a range", merging({ spec: { "(priority)": ">5", hostname: "a" } }), ">5"],
  [
    "a fixed position",
    { mutate: { patchesJson6902: "[{op: remove, path: /spec/volumes/2}]" } },
    "fixed position",
  ],
  ["a move", { mutate: { patchesJson6902: "[{op: move, path: /spec/a}]" } }, "move"],
  [
    "another target",
    { mutate: { targets: [{ kind: "Secret" }], ...labelling("b").mutate } },
    "other than its trigger",
  ],
  [
    "only a field that the server fills in",
    merging({ spec: { "+(dnsPolicy)": "Default" } }),
    "fills that field in",
  ],
  ["a wrong type", merging({ spec: { hostname: ["a"] } }), "would be invalid"],
])("refuses %s", (_, rule, reason) => {
  expect(verdictsOn(policyOf(rule))).toMatchObject([
    { is: "refused", reason: expect.stringContaining(reason) },
  ]);
});

it("refuses a rule that depends on coming later, and leaves validation to Kyverno", () => {
  const reading = merging({ spec: { hostname: "{{ request.object.metadata.labels.a }}" } });
  const verdicts = (...given) => verdictsOn(policyOf(...given)).map(({ is }) => is);
  expect(verdicts([labelling("b"), reading, { validate: { message: "no" } }])).toEqual([
    "converted",
    "converted",
    "staying",
  ]);
  expect(verdicts([reading, labelling("b")])).toEqual(["converted", "refused"]);
  expect(verdicts([labelling("b"), labelling("c")])).toEqual(["converted", "refused"]);
  const forTier = (tier) => ({
    ...on("Pod", { selector: { matchLabels: { tier, team: "?*" } } }),
    ...labelling(tier),
  });
  expect(verdicts([forTier("b"), forTier("c")])).toEqual(["converted", "converted"]);
  expect(verdicts([labelling("b"), reading], { applyRules: "One" })).toEqual(["converted", "refused"]);
});

it("follows Kyverno in applying a rule for Pods to their controllers", () => {
  const chosen = (value) => ({ annotations: { "pod-policies.kyverno.io/autogen-controllers": value } });
  const exclude = ["kube-system", "kube-public", "kube-node-lease", "kyverno", "kubegraft-system"];
  const bare = { match: { workloads: ["Pod"] }, at: "admission" };
  expect(specOf(policyOf(labelling("b"))).match).toEqual({ workloads: "all", namespaces: { exclude } });
  expect(specOf(policyOf(labelling("b"), {}, chosen("Job"))).match.workloads).toEqual(["Job", "Pod"]);
  expect(specOf(policyOf(labelling("b"), {}, chosen("none")))).toMatchObject(bare);
  expect(specOf(policyOf({ ...on("Pod", { names: ["a"] }), ...labelling("b") }))).toMatchObject(bare);
  expect(specOf(policyOf([labelling("b"), { mutate: { patchesJson6902: "[]" } }]))).toMatchObject(bare);
});

it("says where two policies write one field", () => {
  const done = new Map();
  const [, second] = ["one", "two"].flatMap((name) =>
    convertPolicy(policyOf(labelling(name), {}, { name }), settingAmong([]), "platform", done),
  );
  expect(second.differences).toContainEqual(
    expect.stringContaining("ClusterPolicy one, rule rule-0 also writes metadata.labels.a"),
  );
});

it("says why a Graft changes no existing object", () => {
  const [{ differences }] = verdictsOn(policyOf(labelling("{{ request.userInfo.username }}")));
  expect(differences).toContainEqual(expect.stringMatching(/no existing object, since .*request.userInfo/));
});

it("compares a length as a number", () => {
  const key = "{{ length(request.object.spec.containers) }}";
  const preconditions = { all: [{ key, operator: "GreaterThan", value: 1 }] };
  expect(specOf(policyOf({ preconditions, ...labelling("b") })).match.when).toMatch(/^size\(.*\) > 1$/);
});

it("keeps a policy's text as text", () => {
  const rule = merging({ metadata: { annotations: { a: "${HOME} \\{{ b }} \\$(C)" } } });
  expect(specOf(policyOf(rule)).pod.set.metadata.annotations.a).toBe("$${HOME} {{ b }} $(C)");
});

it("turns a PolicyException into an exception only where Kyverno honours it", () => {
  const exception = {
    apiVersion: "kyverno.io/v2",
    kind: "PolicyException",
    metadata: { namespace: "shop", name: "legacy" },
    spec: {
      exceptions: [{ policyName: "policy", ruleNames: ["rule-*"] }],
      ...on("Pod", { names: ["old-*"] }),
    },
  };
  const kyverno = (home) => {
    const controller = deployment("kyverno", "admission");
    const args = ["--enablePolicyException=true", `--exceptionNamespace=${home}`];
    return { ...controller, spec: { template: { spec: { containers: [{ name: "kyverno", args }] } } } };
  };
  const exceptWith = (...beside) => specOf(policyOf(labelling("b")), exception, ...beside).except;
  expect([exceptWith(), exceptWith(kyverno("other")), exceptWith(kyverno("*"))]).toEqual([
    undefined,
    undefined,
    [{ names: ["old-*"], reason: "PolicyException shop/legacy" }],
  ]);
});
