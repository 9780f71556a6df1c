/** Converted policies, through the webhook. */
import { beforeEach, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { deploymentWith, podSpecOf, useAdmittingCluster } from "../support/admitting.js";
import { v1 } from "../support/grafts.js";
import { merging, on, policyOf, verdictsOn } from "../support/kyverno.js";
import { configMap, secret } from "../support/objects.js";
import { scratchFile } from "../support/scratch.js";
import { applyGently } from "../support/trial.js";

const cluster = useAdmittingCluster();
let ns;
beforeEach(async () => {
  ns = await cluster.namespace();
  await cluster.apply({ ...v1("ServiceAccount"), metadata: { namespace: ns, name: "default" } });
});

async function install(rules) {
  const policy = { ...policyOf(rules, {}, { namespace: ns }), kind: "Policy" };
  const verdicts = verdictsOn(policy);
  expect(verdicts.map(({ reason }) => reason)).toEqual(verdicts.map(() => undefined));
  for (const { graft } of verdicts) await cluster.install(graft);
  return verdicts.map(({ graft }) => graft);
}

const CONTAINERS = [
  {
    name: "app",
    image: "nginx:latest",
    env: [{ name: "OWN", value: "1" }],
    resources: { limits: { memory: "1Gi" } },
  },
  { name: "logs", image: "quay.io/team/logs:2" },
];
const eachContainer = (fields, more) => ({
  mutate: {
    foreach: [
      {
        list: "request.object.spec.containers",
        patchStrategicMerge: { spec: { containers: [{ name: "{{ element.name }}", ...fields }] } },
        ...more,
      },
    ],
  },
});
const when = (key, operator, value) => ({ preconditions: { all: [{ key, operator, value }] } });
const patching = (...operations) => ({
  ...on("Deployment"),
  mutate: { patchesJson6902: JSON.stringify(operations) },
});
const each = (key) => (pod) => pod.containers.map((container) => container[key]);

it.each([
  [
    "an anchor chooses the containers, and a new variable goes first",
    merging({ spec: { containers: [{ "(image)": "*:latest", env: [{ name: "NEW", value: "2" }] }] } }),
    (pod) => each("env")(pod).map((env) => env?.map(({ name }) => name)),
    [["NEW", "OWN"], undefined],
  ],
  [
    "a map that is added if missing does not join the owner's",
    merging({ spec: { containers: [{ "(name)": "*", resources: { "+(limits)": { cpu: "1" } } }] } }),
    each("resources"),
    [{ limits: { memory: "1Gi" } }, { limits: { cpu: "1" } }],
  ],
  [
    "a global anchor holds if one container matches",
    merging({ spec: { containers: [{ "<(image)": "quay.io/* | gcr.io/*" }], hostname: "found" } }),
    (pod) => pod.hostname,
    "found",
  ],
  [
    "an atomic list is replaced, and null removes",
    merging({ spec: { tolerations: [{ key: "new", operator: "Exists" }], subdomain: null } }),
    (pod) => [pod.tolerations, pod.subdomain],
    [[{ key: "new", operator: "Exists" }], undefined],
  ],
  [
    "a path has library/ only if it was written",
    eachContainer({ image: 'mirror.test/{{ images.containers."{{element.name}}".path }}' }),
    each("image"),
    ["mirror.test/nginx", "mirror.test/team/logs"],
  ],
  [
    "a group of a regular expression",
    eachContainer({
      image: "{{ regex_replace_all('^quay.io/(.*)$', '{{element.image}}', 'mirror.test/$1') }}",
    }),
    each("image"),
    ["nginx:latest", "mirror.test/team/logs:2"],
  ],
  [
    "Equals compares quantities",
    eachContainer({ tty: true }, when("{{ element.resources.limits.memory || '' }}", "Equals", "1024Mi")),
    each("tty"),
    [true, undefined],
  ],
  [
    "a rule for Pods reads the template's labels, a variable and a ConfigMap",
    {
      context: [
        { name: "names", configMap: { name: "names", namespace: "{{ request.namespace }}" } },
        { name: "tier", variable: { jmesPath: "request.object.metadata.labels.tier", default: "low" } },
      ],
      ...when("{{ request.object.metadata.labels.app }}", "AnyIn", ["w*"]),
      ...merging({ spec: { hostname: "{{ names.data.prefix }}-{{ to_lower(tier) }}" } }),
    },
    (pod) => pod.hostname,
    "shop-low",
  ],
  [
    "a JSON patch appends once, and reaches the first container",
    patching(
      { op: "add", path: "/spec/template/spec/tolerations/-", value: { key: "new", operator: "Exists" } },
      { op: "add", path: "/spec/template/spec/containers/0/workingDir", value: "/{{ request.name }}" },
    ),
    (pod) => [pod.tolerations.map(({ key }) => key), each("workingDir")(pod)],
    [
      ["own", "new"],
      ["/web", undefined],
    ],
  ],
])("%s", async (_, rule, read, expected) => {
  await cluster.apply(configMap(ns, "names", { prefix: "shop" }));
  await install(rule);
  const pod = { containers: CONTAINERS, subdomain: "own", tolerations: [{ key: "own", operator: "Exists" }] };
  const first = await applyGently(cluster, deploymentWith(ns, "web", pod));
  expect(read(podSpecOf(first))).toEqual(expected);
  expect((await applyGently(cluster, deploymentWith(ns, "web", pod))).spec).toEqual(first.spec);
});

it("restarts nothing and deletes nothing where Kyverno has been", async () => {
  const variable = (name) => ({ name, value: "1" });
  const adding = (name) => merging({ spec: { containers: [{ "(name)": "*", env: [variable(name)] }] } });
  const patch = [
    { op: "add", path: "/spec/template/spec/containers/0/env", value: [variable("B"), variable("A")] },
    { op: "add", path: "/spec/template/spec/containers/0/image", value: "mirror.test/web:1" },
  ];
  cluster.answer = async () => ({ patch });
  const web = await applyGently(cluster, deploymentWith(ns, "web"));
  cluster.answer = undefined;
  await cluster.applyAll([configMap(ns, "trigger", {}), secret(ns, "original", { key: "1" })]);
  const labels = { "generate.kyverno.io/policy-name": "policy" };
  const copy = await cluster.create(secret(ns, "copy", { key: "1" }, { labels }), {
    fieldManager: "background-controller",
  });

  const generate = {
    ...v1("Secret"),
    name: "copy",
    namespace: "{{ request.namespace }}",
    synchronize: true,
    clone: { namespace: ns, name: "original" },
  };
  for (const rules of [
    [adding("A"), adding("B"), eachContainer({ image: "mirror.test/{{ element.image }}" })],
    { ...on("ConfigMap", { names: ["trigger"] }), generate },
  ])
    for (const graft of await install(rules)) await cluster.settled(graft);
  expect((await cluster.get(web)).spec).toEqual(web.spec);
  expect(await cluster.get(copy)).toMatchObject({ metadata: { uid: copy.metadata.uid }, data: copy.data });
  expect(await cluster.labels(copy)).toEqual({});
});

it("prints Grafts, lists each rule, and exits with 1 if one is refused", async () => {
  const labelling = { ...on("Service"), ...merging({ metadata: { labels: { a: "b" } } }) };
  const imported = (rules) =>
    cluster.cli(["import", "kyverno", "-n", "platform", "-f", scratchFile("policy.json", policyOf(rules))]);
  const { code, stdout, stderr } = await imported([labelling, { ...labelling, ...on("*") }]);
  expect(parseAllDocuments(stdout).map((document) => document.toJS().metadata)).toEqual([
    { namespace: "platform", name: "policy-rule-0" },
  ]);
  expect(stderr).toMatch(/rule-0: converted.*rule-1: refused, since .*kind: Service.*The steps/s);
  expect([code, (await imported(labelling)).code, (await cluster.cli(["import", "kyverno"])).code]).toEqual([
    1, 0, 0,
  ]);
});

it("names a misspelt kind of policy", async () => {
  const policy = { ...policyOf({ ...on("Service"), ...merging({}) }), kind: "Clusterpolicy" };
  expect(await cluster.cli(["import", "kyverno", "-f", scratchFile("policy.json", policy)])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("did you mean ClusterPolicy?"),
  });
});
