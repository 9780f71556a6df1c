/**
 * The kinds that the promises are tested on: what an owner may do to each, and what a rule may want of it.
 *
 * Whatever a rule adds has "ours" in its key or its first field, so a test can tell it apart with no help from the
 * product. A wish that overwrites or retires the owner's says so in `names`: keys, or the names of list items.
 * An edit works on the owner's manifest and on the live object alike. `n` is random.
 */
import { execFileSync } from "node:child_process";
import { EMPTY_MAP } from "../../shared/merge/paths.js";
import { crdOf } from "./ray.js";

/** The server escapes these characters in `managedFields`. It takes them in a variable's name from 1.32 on. */
const [, minor] = /v1\.(\d+)/.exec(
  execFileSync(`${process.env.KUBEBUILDER_ASSETS}/kube-apiserver`, ["--version"]),
);
const VARIABLE = minor >= 32 ? "ours_<&" : "ours_name";

const nested = (path, value) => path.split(".").reduceRight((inner, key) => ({ [key]: inner }), value);
const at = (object, path) => path.split(".").reduce((inner, key) => inner?.[key], object);
const pick = (list, n) => list[n % list.length];

function made(object, path) {
  return path.split(".").reduce((inner, key) => {
    inner[key] ??= {};
    return inner[key];
  }, object);
}

function toggleKey(holder, key, name, value) {
  const { [name]: old, ...others } = holder[key] ?? {};
  holder[key] = old === undefined ? { ...others, [name]: value } : others;
  if (Object.keys(holder[key]).length === 0) delete holder[key];
}

function toggleItem(holder, key, item, first = false) {
  const idOf = (each) => (typeof each === "object" ? (each.name ?? each.key ?? each.operations?.[0]) : each);
  const list = holder[key] ?? [];
  const others = list.filter((each) => idOf(each) !== idOf(item));
  holder[key] = others.length < list.length ? others : first ? [item, ...list] : [...list, item];
  if (holder[key].length === 0) delete holder[key];
}

/** Removes, adds or renames a named item, and always leaves one. */
const reshuffle = (path, fresh) => (object, n) => {
  const list = at(object, path);
  const theirs = list.filter(({ name }) => !name.includes("ours"));
  const free = ["a", "b", "c", "d"].map(fresh).filter(({ name }) => !list.some((item) => item.name === name));
  const index = list.indexOf(pick(theirs, n >> 2));
  if (n % 3 === 0 && theirs.length > 1) list.splice(index, 1);
  else if (free.length > 0) list.splice(index, n % 3 === 1 ? 1 : 0, pick(free, n >> 4));
};

const inOne = (path, edit) => (object, n) =>
  edit(
    pick(
      at(object, path).filter(({ name }) => !name.includes("ours")),
      n >> 3,
    ),
    n,
  );

/** Fields for each of the owner's items in a keyed list. */
const inEach = (path, fields) => (live, n) =>
  nested(
    path,
    at(live, path)
      .filter(({ name }) => !name.includes("ours"))
      .map(({ name }) => ({ name, ...fields(n) })),
  );

const METADATA = {
  covers: ["labels", "annotations", "finalizers"].map((key) => ["metadata", key]),
  edits: [
    (object, n) => toggleKey(object.metadata, "labels", `t${n % 2}`, "x"),
    (object, n) => toggleItem(object.metadata, "finalizers", `example.com/t${n % 2}`),
    (object, n) => Object.assign(made(object, "metadata.labels"), { contested: `v${n % 3}` }),
  ],
  wishes: [
    { fields: (_, n) => nested("metadata.labels.ours", `v${n % 2}`) },
    { fields: () => nested("metadata.finalizers", ["example.com/ours"]) },
    { defaults: (_, n) => nested("metadata.annotations.ours-default", `v${n % 2}`) },
    { fields: () => nested("metadata.labels.contested", "mine"), names: ["contested"] },
    { fields: (live) => nested("metadata.labels.t0", live.metadata.labels?.t0) },
  ],
};

const POD = "spec.template.spec";
const CONTAINERS = `${POD}.containers`;
const container = (name) => ({
  name,
  image: `example.com/${name}:1`,
  env: [
    { name: "FIRST", value: "1" },
    { name: "CONTESTED", value: "theirs" },
    { name: "LAST", value: "2" },
  ],
});
const fromField = { valueFrom: { fieldRef: { fieldPath: "metadata.name" } } };

const deployment = {
  start: {
    apiVersion: "apps/v1",
    kind: "Deployment",
    spec: {
      selector: { matchLabels: { app: "web" } },
      template: {
        metadata: { labels: { app: "web" } },
        spec: {
          containers: ["b", "a"].map(container),
          imagePullSecrets: ["keep1", "old", "keep2"].map((name) => ({ name })),
        },
      },
    },
  },
  covers: [["spec", "template"]],
  retires: [[...POD.split("."), "imagePullSecrets", "*"]],
  edits: [
    reshuffle(CONTAINERS, container),
    reshuffle(CONTAINERS, container),
    inOne(CONTAINERS, (item, n) => toggleItem(item, "env", { name: `T${n % 2}`, value: "x" }, n % 4 > 1)),
    inOne(CONTAINERS, (item, n) => toggleItem(item, "args", `--t${n % 2}`)),
    (object, n) =>
      toggleItem(at(object, POD), "tolerations", { key: `t${n % 2}`, operator: "Exists" }, n % 4 > 1),
    (object, n) => toggleKey(at(object, POD), "nodeSelector", `t${n % 2}`, "x"),
  ],
  wishes: [
    {
      fields: inEach(CONTAINERS, (n) => ({
        env: [{ name: VARIABLE, ...(n % 2 ? fromField : { value: "1" }) }],
      })),
    },
    {
      fields: inEach(CONTAINERS, (n) => ({
        env: [{ name: "CONTESTED", value: `mine${n % 2}` }],
      })),
      names: ["CONTESTED"],
    },
    {
      fields: inEach(CONTAINERS, (n) => ({
        resources: { limits: { "example.com/ours": pick(["1000", 2], n) } },
      })),
    },
    { fields: inEach(CONTAINERS, () => ({ ports: [{ name: "ours", containerPort: 9000 }] })) },
    { add: inEach(CONTAINERS, (n) => ({ args: [`--ours${n % 2}`] })) },
    { defaults: inEach(CONTAINERS, (n) => ({ env: [{ name: "ours_default", value: `v${n % 2}` }] })) },
    { fields: (_, n) => nested(CONTAINERS, [{ name: "ours", image: `example.com/ours:${n % 2}` }]) },
    { fields: () => nested(`${POD}.volumes`, [{ name: "ours", emptyDir: EMPTY_MAP }]) },
    { add: (_, n) => nested(`${POD}.tolerations`, [{ key: `ours${n % 2}`, operator: "Exists", value: "" }]) },
    { add: (_, n) => nested(`${POD}.nodeSelector.ours`, `v${n % 2}`) },
    { retire: [[...POD.split("."), "imagePullSecrets", { item: 'k:{"name":"old"}' }]], names: ["old"] },
  ],
};

const serviceAccount = {
  start: { apiVersion: "v1", kind: "ServiceAccount" },
  covers: [["imagePullSecrets"], ["secrets"]],
  edits: [0, 1].flatMap((id) =>
    ["imagePullSecrets", "secrets"].map(
      (key) => (object, n) => toggleItem(object, key, { name: `t${id}` }, n % 2),
    ),
  ),
  wishes: [
    { add: (_, n) => ({ imagePullSecrets: ["ours1", "ours2"].slice(n % 2).map((name) => ({ name })) }) },
    { add: () => ({ secrets: [{ name: "ours" }] }) },
  ],
};

const ruleFor = (operation, resource) => ({
  operations: [operation],
  apiGroups: ["nowhere.example.com"],
  apiVersions: ["v1"],
  resources: [resource],
});
const webhook = (name) => ({
  name: `${name}.example.com`,
  admissionReviewVersions: ["v1"],
  sideEffects: "None",
  clientConfig: { url: "https://127.0.0.1:1/" },
  rules: [ruleFor("CREATE", "things")],
});

const webhooks = {
  start: {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "ValidatingWebhookConfiguration",
    webhooks: ["b", "a"].map(webhook),
  },
  clusterScoped: true,
  covers: ["clientConfig", "rules", "namespaceSelector"].map((key) => ["webhooks", "*", key]),
  edits: [
    reshuffle("webhooks", webhook),
    reshuffle("webhooks", webhook),
    inOne("webhooks", (item, n) => toggleItem(item, "rules", ruleFor("UPDATE", "things"), n % 2)),
  ],
  wishes: [
    {
      fields: inEach("webhooks", (n) => ({ clientConfig: { caBundle: btoa(`ca${n % 2}`) } })),
      names: ["caBundle"],
    },
    { add: inEach("webhooks", () => ({ rules: [ruleFor("DELETE", "ours")] })) },
    { add: inEach("webhooks", (n) => ({ namespaceSelector: { matchLabels: { ours: `v${n % 2}` } } })) },
  ],
};

const secret = {
  start: { apiVersion: "v1", kind: "Secret", data: { hidden: btoa("their password") } },
  covers: [["stringData"]],
  edits: [(object, n) => toggleKey(object, "data", `t${n % 2}`, btoa("x"))],
  wishes: [
    { fields: (_, n) => ({ stringData: { ours: `v${n % 2}` } }) },
    { add: () => ({ data: { "ours-too": btoa("x") } }) },
    { fields: () => ({ stringData: { hidden: "mine" } }), names: ["hidden"], isLost: true },
  ],
};

const text = { type: "string" };
const textMap = { type: "object", additionalProperties: text };
const namedItem = (more) => ({ type: "object", required: ["name"], properties: { name: text, ...more } });
const keyed = (more) => ({
  type: "array",
  items: namedItem(more),
  "x-kubernetes-list-type": "map",
  "x-kubernetes-list-map-keys": ["name"],
});
const withSpec = (spec) => ({ type: "object", properties: { spec: { type: "object", ...spec } } });

export const SUBJECT_CRDS = [
  crdOf(
    "example.com",
    "Typed",
    withSpec({
      properties: {
        parts: keyed({
          settings: textMap,
          vars: keyed({ value: text, mode: { ...text, default: "plain" } }),
        }),
        members: { type: "array", items: namedItem({ weight: { type: "integer", default: 1 } }) },
        tags: { type: "array", items: text, "x-kubernetes-list-type": "set" },
        selector: { ...textMap, "x-kubernetes-map-type": "atomic" },
        settings: textMap,
      },
    }),
  ),
  crdOf("example.com", "Loose", withSpec({ "x-kubernetes-preserve-unknown-fields": true })),
];

const SPEC_EDITS = [
  (object, n) => toggleItem(object.spec, "members", { name: `t${n % 2}` }, n % 4 > 1),
  (object, n) => toggleKey(object.spec, "settings", `t${n % 2}`, "x"),
];
const SPEC_WISHES = [
  { add: (_, n) => nested("spec.members", [{ name: `ours${n % 2}` }]) },
  { fields: (_, n) => nested("spec.settings.ours", `v${n % 2}`) },
  { defaults: () => nested("spec.settings.ours-default", "v") },
];

const typed = {
  start: { apiVersion: "example.com/v1", kind: "Typed", spec: { parts: [{ name: "b" }, { name: "a" }] } },
  covers: [["spec"]],
  edits: [
    ...SPEC_EDITS,
    reshuffle("spec.parts", (name) => ({ name })),
    inOne("spec.parts", (item, n) => toggleItem(item, "vars", { name: `t${n % 2}` })),
    (object, n) => toggleItem(object.spec, "tags", `t${n % 2}`),
    (object, n) => toggleKey(object.spec, "selector", `t${n % 2}`, "x"),
  ],
  wishes: [
    ...SPEC_WISHES,
    { fields: inEach("spec.parts", (n) => ({ vars: [{ name: "ours é", value: `v${n % 2}` }] })) },
    { fields: inEach("spec.parts", () => ({ settings: { ours: "v" } })) },
    { fields: () => nested("spec.tags", ["ours"]) },
    { add: () => nested("spec.selector.ours", "v") },
  ],
};

const loose = {
  start: { apiVersion: "example.com/v1", kind: "Loose", spec: { mode: "theirs" } },
  covers: [["spec"]],
  edits: [...SPEC_EDITS, (object, n) => toggleKey(made(object, "spec.deep"), "er", `t${n % 2}`, "x")],
  wishes: [
    ...SPEC_WISHES,
    { fields: () => nested("spec.deep.er.ours", true) },
    { fields: () => nested("spec.mode", "mine"), names: ["mode"] },
  ],
};

export const SUBJECTS = [deployment, serviceAccount, webhooks, secret, typed, loose].map((subject) => ({
  ...subject,
  kind: subject.start.kind,
  covers: [...METADATA.covers, ...subject.covers],
  edits: [...METADATA.edits, ...subject.edits],
  wishes: [...METADATA.wishes, ...subject.wishes],
}));
