/**
 * What any-pod.ts does, as a MutatingAdmissionPolicy, so that the API server injects by itself. It is a JSON Patch, since
 * an apply configuration refuses a pod that repeats a variable, and overwrites the pod's own.
 */

import type { LabelSelector } from "../../shared/kube/selectors.js";
import type { TrustSettings } from "../../shared/trust/settings.js";
import {
  JAVA_OPTIONS,
  JAVA_STORE,
  javaOptionsFor,
  LAUNCHER_OPTIONS,
  LISTS,
  MIRROR,
  type PodSettings,
  spellingsOf,
  variablesFor,
  volumeOf,
} from "./any-pod.js";

/** A JSON string is a CEL string too. */
const text = (value: string) => JSON.stringify(value);
const listIn = (holder: string, field: string) => `${holder}.?${field}.orValue([])`;

/** CEL's map literals take values of one type, so each is made `dyn`. */
function literal(value: unknown): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  return `{${Object.entries(value)
    .map(([key, child]) => `${text(key)}: dyn(${literal(child)})`)
    .join(", ")}}`;
}

const add = (path: string, value: string) => `JSONPatch{op: "add", path: ${path}, value: ${value}}`;

/** `home` is kubegraft's namespace. Its pods and kube-system's must be able to start before there is a copy. */
export function policyFor(
  settings: TrustSettings & { pods: PodSettings },
  apiVersion: string,
  home: string,
): object[] {
  const { pods, configMapName, namespaceSelector = {} } = settings;
  // The policy and its volume have one name.
  const [{ mountPath }, name] = [pods, volumeOf(settings)];
  const volumes = listIn("object.spec", "volumes");
  const spellings = spellingsOf(pods);
  const java = javaOptionsFor(pods, settings);
  const isThere = `m.mountPath.matches(${text(spellings.at)})`;
  const mounts = listIn("c", "volumeMounts");
  const under = `matches(${text(spellings.under)})`;
  const isTaken = `${mounts}.exists(m, m.mountPath.${under}) || ${listIn("c", "volumeDevices")}.exists(d, d.devicePath.${under})`;
  const chosen = `c.?name.orValue("").matches(${text(`^(${pods.containers.join("|").replaceAll("*", ".*")})$`)})`;
  const needsMount = `${chosen} && variables.free && !(${isTaken})`;
  const hasCopy = `${chosen} && ${mounts}.exists(m, ${isThere} && m.?subPath.orValue("") == "" && m.?subPathExpr.orValue("") == "" && m.name in variables.copies)`;
  const holdsCopy = `v.?configMap.?name.orValue("") == ${text(configMapName)} && !has(v.configMap.items)`;
  const variables = [
    { name: "copies", expression: `${volumes}.filter(v, ${holdsCopy}).map(v, v.name)` },
    { name: "free", expression: `${volumes}.all(v, v.name != ${text(name)} || ${holdsCopy})` },
    ...LISTS.flatMap((list) => [
      {
        name: `${list}ToMount`,
        expression: `${listIn("object.spec", list)}.transformList(i, c, ${needsMount}, i)`,
      },
      {
        name: `${list}ToServe`,
        expression: `${listIn("object.spec", list)}.transformList(i, c, ${needsMount} || ${hasCopy}, i)`,
      },
    ]),
  ];

  const inContainers = LISTS.flatMap((list) => {
    const at = (field: string) => `"/spec/${list}/" + string(i) + "/${field}"`;
    const each = (among: string, condition: string, step: string) =>
      `variables.${list}${among}.map(i, ${condition}, ${step})`;
    const own = (field: string) => listIn(`object.spec.${list}[i]`, field);
    return [
      each("ToMount", `size(${own("volumeMounts")}) == 0`, add(at("volumeMounts"), "[]")),
      each("ToMount", "true", add(at("volumeMounts/-"), literal({ name, mountPath, readOnly: true }))),
      each("ToServe", `size(${own("env")}) == 0`, add(at("env"), "[]")),
      ...variablesFor(pods, settings).map((variable) =>
        each(
          "ToServe",
          `!${own("env")}.exists(e, e.name == ${text(variable.name)})`,
          add(at("env/-"), literal(variable)),
        ),
      ),
      ...(java ? joiningJava(java, own, at, (condition, step) => each("ToServe", condition, step)) : []),
    ];
  });
  const isMounted = `size(${LISTS.map((list) => `variables.${list}ToMount`).join(" + ")}) > 0`;
  const needsVolume = `${isMounted} && !(${text(name)} in variables.copies)`;
  const inVolumes = [
    `(${needsVolume} && size(${volumes}) == 0 ? [${add('"/spec/volumes"', "[]")}] : [])`,
    `(${needsVolume} ? [${add('"/spec/volumes/-"', literal({ name, configMap: { name: configMapName } }))}] : [])`,
  ];

  const spec = {
    matchConstraints: {
      resourceRules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods"] }],
      namespaceSelector: without(namespaceSelector, ["kube-system", home]),
      objectSelector: pods.selector,
    },
    matchConditions: [
      { name: "not-static", expression: `!object.metadata.?annotations[?${text(MIRROR)}].hasValue()` },
    ],
    failurePolicy: "Fail",
    reinvocationPolicy: "IfNeeded",
    variables,
    mutations: [
      { patchType: "JSONPatch", jsonPatch: { expression: [...inContainers, ...inVolumes].join(" +\n") } },
    ],
  };
  return [
    { apiVersion, kind: "MutatingAdmissionPolicy", metadata: { name }, spec },
    {
      apiVersion,
      kind: "MutatingAdmissionPolicyBinding",
      metadata: { name },
      spec: { policyName: name },
    },
  ];
}

/** The steps that give a container `ours`, before its own Java options. `listOf` gives an expression for one of its lists. */
function joiningJava(
  ours: string,
  listOf: (field: string) => string,
  at: (field: string) => string,
  each: (condition: string, step: string) => string,
): string[] {
  const env = listOf("env");
  const places = `${env}.transformList(j, e, e.name == ${text(JAVA_OPTIONS)}, j)`;
  const place = `${places}[size(${places}) - 1]`;
  const own = `${env}[${place}]`;
  const value = `${own}.?value.orValue("")`;
  const lacksStore = `size(${places}) > 0 && !${value}.contains(${text(JAVA_STORE)})`;
  const mayBeMissing = ["configMapKeyRef", "secretKeyRef"].map(
    (ref) => `${own}.valueFrom.?${ref}.?optional.orValue(false)`,
  );
  const hasEnvFrom = `size(${listOf("envFrom")}) > 0`;
  const adding = (name: string) => add(at("env/-"), literal({ name, value: ours }));
  return [
    each(`size(${places}) == 0 && !(${hasEnvFrom})`, adding(JAVA_OPTIONS)),
    each(
      `size(${places}) == 0 && ${hasEnvFrom} && !${env}.exists(e, e.name == ${text(LAUNCHER_OPTIONS)})`,
      adding(LAUNCHER_OPTIONS),
    ),
    each(
      `${lacksStore} && !has(${own}.valueFrom)`,
      add(`${at("env/")} + string(${place}) + "/value"`, `${text(`${ours} `)} + ${value}`),
    ),
    each(
      `${lacksStore} && has(${own}.valueFrom) && !(${mayBeMissing.join(" || ")})`,
      add(at("env/-"), literal({ name: JAVA_OPTIONS, value: `${ours} $(${JAVA_OPTIONS})` })),
    ),
  ];
}

function without({ matchExpressions = [], ...selector }: LabelSelector, values: string[]): LabelSelector {
  return {
    ...selector,
    matchExpressions: [
      ...matchExpressions,
      { key: "kubernetes.io/metadata.name", operator: "NotIn", values },
    ],
  };
}
