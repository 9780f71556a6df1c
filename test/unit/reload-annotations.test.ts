/** Reloader's rules of precedence, and its stamp. */

import { expect, it } from "vitest";
import { interestOf } from "../../functions/reload/annotations.js";
import { digestOfData, stamped, stampFields } from "../../functions/reload/stamps.js";
import { deployment } from "../support/objects.js";

const R = "reloader.stakater.com";
const POD = {
  containers: [
    {
      name: "first",
      image: "a",
      env: [{ name: "A", valueFrom: { configMapKeyRef: { name: "in-env", key: "a" } } }],
    },
    {
      name: "second",
      image: "b",
      envFrom: [{ secretRef: { name: "token" } }],
      volumeMounts: [{ name: "files" }, { name: "mixed" }],
    },
  ],
  initContainers: [{ name: "init", image: "c", envFrom: [{ configMapRef: { name: "in-init" } }] }],
  imagePullSecrets: [{ name: "pull" }],
  volumes: [
    { name: "files", configMap: { name: "mounted" } },
    { name: "idle", configMap: { name: "unmounted" } },
    { name: "mixed", projected: { sources: [{ secret: { name: "projected" } }] } },
  ],
};
const workloadWith = (annotations, onPod = {}) => ({
  ...deployment("shop", "web", { annotations }),
  spec: { template: { metadata: { annotations: onPod }, spec: POD } },
});

const SOURCES = {
  ConfigMap: {
    "in-env": {},
    "in-init": {},
    mounted: { [`${R}/match`]: "true" },
    unmounted: { [`${R}/match`]: "true" },
    ignored: { [`${R}/ignore`]: "true" },
  },
  Secret: { token: { [`${R}/match`]: "True" }, projected: {}, pull: {} },
};
const [MAPS, SECRETS] = [
  ["in-env", "in-init", "mounted"],
  ["token", "projected"],
];

it.each([
  ["nothing", {}, []],
  ...["1", "t", "T", "true", "TRUE", "True"].map((value) => [
    `auto: ${value}`,
    { [`${R}/auto`]: value },
    [...MAPS, ...SECRETS],
  ]),
  ...["yes", "tRue", " true", "false"].map((value) => [`auto: "${value}"`, { [`${R}/auto`]: value }, []]),
  ["a typed auto", { [`secret.${R}/auto`]: "true" }, SECRETS],
  ["a typed auto beside auto: false", { [`configmap.${R}/auto`]: "true", [`${R}/auto`]: "false" }, MAPS],
  ["a list, used or not", { [`configmap.${R}/reload`]: " unmounted , in-env," }, ["in-env", "unmounted"]],
  ["a list beside auto: false", { [`secret.${R}/reload`]: "pull", [`${R}/auto`]: "false" }, ["pull"]],
  [
    "a list beside auto",
    { [`secret.${R}/reload`]: "pull", [`${R}/auto`]: "true" },
    [...MAPS, ...SECRETS, "pull"],
  ],
  ["a pattern, which is anchored", { [`configmap.${R}/reload`]: "mount.d,in-.*t" }, ["in-init", "mounted"]],
  ["alternatives, which have no group", { [`configmap.${R}/reload`]: "in|mounted" }, [...MAPS, "unmounted"]],
  ["a source that is ignored", { [`configmap.${R}/reload`]: "ignored" }, []],
  ["search, which needs match and use", { [`${R}/search`]: "true" }, ["mounted"]],
  ["search: True", { [`${R}/search`]: "True" }, []],
  [
    "an exclusion",
    { [`${R}/auto`]: "true", [`configmaps.exclude.${R}/reload`]: "mounted, in-.*" },
    ["in-env", "in-init", ...SECRETS],
  ],
  ["the pod's annotation", {}, SECRETS, { [`secret.${R}/auto`]: "true" }],
  [
    "an exclusion on the pod, which does not count",
    {},
    SECRETS,
    { [`secret.${R}/auto`]: "true", [`secrets.exclude.${R}/reload`]: "token" },
  ],
  ["the workload's over the pod's", { [`${R}/search`]: "false" }, [], { [`${R}/auto`]: "true" }],
  [
    "the workload's for one kind, and the pod's for the other",
    { [`secret.${R}/reload`]: "pull" },
    [...MAPS, "pull"],
    { [`${R}/auto`]: "true" },
  ],
  ["all", {}, [...MAPS, ...SECRETS], {}, true],
  ["all, and auto: false", { [`${R}/auto`]: "false" }, [], {}, true],
  ["all, and a typed auto: false", { [`secret.${R}/auto`]: "false" }, MAPS, {}, true],
])("with %s", (_, annotations, expected, onPod = {}, all = false) => {
  const chosen = Object.entries(SOURCES).flatMap(([kind, sources]) => {
    const { restartsFor } = interestOf(workloadWith(annotations, onPod), kind, all);
    return Object.keys(sources).filter((name) => restartsFor(name, sources[name]));
  });
  expect(chosen).toEqual(expected);
});

it.each([
  ["(?=x)", "not valid RE2"],
  ["(a{100}){100}", "too costly"],
  [Array.from({ length: 3000 }, (_, index) => `name-${index}`).join(), "3000 patterns"],
])("refuses a list that cannot be used, %#", (patterns, problem) => {
  const { restartsFor } = interestOf(workloadWith({ [`secret.${R}/reload`]: patterns }), "Secret", false);
  expect(() => restartsFor("a")).toThrow(problem);
});

it.each([
  [{ kind: "ConfigMap", data: { b: "2", a: "1" } }, "f83e99e324ba68ccc373a58ef1eb42f8ab88646a"],
  [{ kind: "ConfigMap", data: { a: "1", "a.b": "2" } }, "499daa6d70eb53ada0bb7346397120ffefcda5c3"],
  [
    { kind: "ConfigMap", data: { a: "1" }, binaryData: { b: "2" } },
    "f83e99e324ba68ccc373a58ef1eb42f8ab88646a",
  ],
  [{ kind: "Secret", data: { a: btoa("1"), b: btoa("2") } }, "f83e99e324ba68ccc373a58ef1eb42f8ab88646a"],
])("hashes %j as Reloader does", (source, digest) => expect(digestOfData(source)).toBe(digest));

it.each([
  ["ConfigMap", "mounted", "second", "STAKATER_MOUNTED_CONFIGMAP"],
  ["ConfigMap", "in-init", "first", "STAKATER_IN_INIT_CONFIGMAP"],
  ["Secret", "token", "second", "STAKATER_TOKEN_SECRET"],
  ["Secret", "not.--used", "first", "STAKATER_NOT_USED_SECRET"],
])("puts the variable for the %s %s in the container %s", (kind, name, container, variable) => {
  const { containers } = stampFields(
    stamped(
      { variables: [] },
      workloadWith({}),
      { changed: [{ kind, metadata: { name } }], hashes: [] },
      "stakater",
    ),
  ).spec.template.spec;
  expect(containers).toEqual([{ name: container, env: [{ name: variable, value: expect.any(String) }] }]);
});
