import * as z from "zod/mini";
import type { Renamed } from "../../../functions/reload/annotations.js";
import {
  DOMAIN,
  type Interest,
  interestOf,
  isPausedByReloader,
  PAUSE_PERIOD,
  PAUSED_AT,
  pausePeriodOf,
} from "../../../functions/reload/annotations.js";
import type { KubeClient } from "../../../shared/kube/client.js";
import { everyObject, titleOfObject } from "../../../shared/kube/listing.js";
import { CONFIG_MAP, controllerOf, type KubeObject, sameKind } from "../../../shared/kube/objects.js";
import { type LabelSelector, parseSelector } from "../../../shared/kube/selectors.js";
import { ARGO_ROLLOUT, podPathOf, WORKLOADS } from "../../../shared/kube/workloads.js";
import { valueAt } from "../../../shared/merge/paths.js";
import { mayBeChosen } from "../../../shared/rules/namespace-choice.js";
import { messageOf } from "../../../shared/support/errors.js";
import { isEmptyMap, tryParseJson } from "../../../shared/support/json.js";
import { listIn } from "../../../shared/support/name-patterns.js";
import type { Install } from "./installs.js";
import { isOn, runsImage } from "./installs.js";
import type { Survey } from "./survey.js";

const texts = z.pipe(
  z.nullish(z.array(z.string())),
  z.transform((list) => list ?? []),
);

const reloaderOptions = z.looseObject({
  autoReloadAll: z.optional(z.boolean()),
  reloadStrategy: z.optional(z.string()),
  namespacesToIgnore: texts,
  namespaceSelectors: texts,
});

type Options = z.output<typeof reloaderOptions>;

/** The options that have no counterpart, each with what kubegraft does. */
const UNMATCHED_OPTIONS = {
  reloadOnCreate: "kubegraft restarts nothing for a source that is created",
  reloadOnDelete: "kubegraft restarts nothing for a source that is deleted",
  webhookUrl: "kubegraft calls no webhook, and restarts the workloads",
  resourcesToIgnore: "kubegraft follows both ConfigMaps and Secrets",
  workloadTypesToIgnore: "kubegraft follows Deployments, StatefulSets, DaemonSets and Argo Rollouts",
  resourceSelectors: `kubegraft follows every source that lacks ${DOMAIN}/ignore`,
  enableCSIIntegration: "kubegraft does not follow a SecretProviderClass",
};

/** For each annotation that Reloader can rename: its option, and its flag. */
const RENAMING = {
  [`${DOMAIN}/auto`]: ["reloaderAutoAnnotation", "auto-annotation"],
  [`${DOMAIN}/search`]: ["autoSearchAnnotation", "auto-search-annotation"],
  [`${DOMAIN}/match`]: ["searchMatchAnnotation", "search-match-annotation"],
  [`${DOMAIN}/ignore`]: ["ignoreResourceAnnotation", "ignore-annotation"],
  [`configmap.${DOMAIN}/auto`]: ["configmapReloaderAutoAnnotation", "configmap-auto-annotation"],
  [`secret.${DOMAIN}/auto`]: ["secretReloaderAutoAnnotation", "secret-auto-annotation"],
  [`configmap.${DOMAIN}/reload`]: ["configmapUpdateOnChangeAnnotation", "configmap-annotation"],
  [`secret.${DOMAIN}/reload`]: ["secretUpdateOnChangeAnnotation", "secret-annotation"],
  [PAUSE_PERIOD]: ["pauseDeploymentAnnotation", "pause-deployment-annotation"],
  [PAUSED_AT]: ["pauseDeploymentTimeAnnotation", "pause-deployment-time-annotation"],
};

/** The namespaces that these Reloaders watch, unless one of them watches all. */
function watchedBy(installs: Install[]): string[] | undefined {
  const lists = installs.map(({ flag, variable }) =>
    flag("namespaces").length > 0 ? flag("namespaces") : listIn(variable("KUBERNETES_NAMESPACE")),
  );
  return lists.length > 0 && lists.every((names) => names.length > 0)
    ? [...new Set(lists.flat())]
    : undefined;
}

export async function surveyReloader(
  client: KubeClient,
  workloads: KubeObject[],
  installs: Install[],
): Promise<Survey> {
  const [info, ...others] = await everyObject(client, { ...CONFIG_MAP, name: "reloader-meta-info" });
  const running = installs.filter(
    (each) => runsImage(each, "reloader") || each.variable("RELOADER_NAMESPACE"),
  );
  const flag = (name = "") => running.flatMap((each) => each.flag(name));
  const read = reloaderOptions.safeParse(
    tryParseJson(String(valueAt(info, ["data", "reloaderOptions"]))),
  ).data;
  const options: Options = read ?? {
    autoReloadAll: isOn(running, "auto-reload-all"),
    reloadStrategy: flag("reload-strategy")[0],
    namespacesToIgnore: flag("namespaces-to-ignore"),
    namespaceSelectors: flag("namespace-selector"),
  };
  const renamed = Object.fromEntries(
    Object.entries(RENAMING)
      .map(
        ([usual, [option = "", name]]) => [usual, String(flag(name)[0] || options[option] || usual)] as const,
      )
      .filter(([usual, given]) => given !== usual),
  );
  const names = watchedBy(running);
  const all = options.autoReloadAll ?? false;
  const asking = workloads.filter(
    (workload) =>
      !controllerOf(workload, WORKLOADS.CronJob) &&
      mayBeChosen({ names }, workload.metadata.namespace) &&
      isAsking(workload, all, renamed),
  );
  const paused = workloads.filter((each) => isPausedByReloader(each, renamed));
  if (!info && running.length + asking.length + paused.length === 0) return { differences: [] };

  const differences = [
    ...(read
      ? differencesIn(read)
      : [
          "no ConfigMap reloader-meta-info holds Reloader's options, so only its main flags are read; compare the others by hand",
        ]),
    ...others.map((each) => `${titleOfObject(each)} shows a second Reloader, whose options are left out`),
    ...paused.map(
      (each) =>
        `${titleOfObject(each)} was left paused by Reloader, and kubegraft never resumes it; run kubectl rollout resume`,
    ),
    ...asking.flatMap((each) =>
      differencesOn(each, all, options, renamed).map((line) => `${titleOfObject(each)}: ${line}`),
    ),
  ];
  const namespaces = {
    // Reloader reads the other two options only when it watches all namespaces.
    ...(names && { names }),
    ...(!names && options.namespacesToIgnore.length > 0 && { exclude: options.namespacesToIgnore }),
    ...(!names &&
      options.namespaceSelectors.length > 0 && { selector: selectorOf(options.namespaceSelectors) }),
  };
  const reload = {
    ...(!isEmptyMap(namespaces) && { namespaces }),
    ...(all && { all }),
    ...(!isEmptyMap(renamed) && { annotations: renamed }),
    // With Reloader's own variable, the two can run side by side and cause one restart.
    stamp: options.reloadStrategy === "annotations" ? "annotation" : "stakater",
  };
  return { settings: { reload }, differences };
}

const SOURCE_KINDS = ["ConfigMap", "Secret"] as const;

/** A CronJob's pod is read as any other workload's. */
function interestsOf(workload: KubeObject, all: boolean, renamed: Renamed): Interest[] {
  const plain = Object.assign(
    { ...workload },
    { spec: { template: valueAt(workload, podPathOf(workload) ?? []) } },
  );
  return SOURCE_KINDS.map((kind) => interestOf(plain, kind, all, renamed));
}

function isAsking(workload: KubeObject, all: boolean, renamed: Renamed): boolean {
  const isOfReloader = Object.keys(workload.metadata.annotations ?? {}).some((key) =>
    key.includes(`${DOMAIN}/`),
  );
  return (
    isOfReloader ||
    interestsOf(workload, all, renamed).some(({ names, hasPatterns }) => names.length > 0 || hasPatterns)
  );
}

function differencesOn(workload: KubeObject, all: boolean, options: Options, renamed: Renamed): string[] {
  if (workload.kind === "CronJob")
    return ["Reloader starts its Job at once on a change, and kubegraft does not"];
  if (workload.kind === "Job")
    return ["Reloader deletes and re-creates it on a change, and kubegraft does not"];
  const annotations = workload.metadata.annotations ?? {};
  const found = [
    sameKind(workload, ARGO_ROLLOUT) &&
      !options.isArgoRollouts &&
      "Reloader is not set to restart Argo Rollouts, and kubegraft does",
    annotations[`${DOMAIN}/rollout-strategy`] === "restart" &&
      "kubegraft changes its pod template, and does not set restartAt",
    Object.keys(annotations).some((key) => key.startsWith("secretproviderclass")) &&
      UNMATCHED_OPTIONS.enableCSIIntegration,
  ].filter((line) => typeof line === "string");
  try {
    for (const { restartsFor } of interestsOf(workload, all, renamed)) restartsFor("");
    pausePeriodOf(workload, renamed);
  } catch (error) {
    found.push(`${messageOf(error)}; kubegraft restarts it for nothing until that is fixed`);
  }
  return found;
}

function differencesIn(options: Options): string[] {
  const isSet = (value: unknown) => (Array.isArray(value) ? value.length > 0 : Boolean(value));
  return Object.entries(UNMATCHED_OPTIONS).flatMap(([key, instead]) =>
    isSet(options[key]) ? `Reloader has the option ${key}; ${instead}` : [],
  );
}

/** Reloader also takes `key:value`, and `*` for any value. */
function selectorOf(parts: string[]): LabelSelector {
  return parseSelector(parts.map((part) => part.replace(/[:=]\*$/, "").replace(":", "=")).join(","));
}
