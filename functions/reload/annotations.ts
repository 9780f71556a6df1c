/** Reloader's annotations: which sources a workload is restarted for. */

import { RE2JS } from "re2js";
import { ANNOTATIONS } from "../../shared/kube/metadata-keys.js";
import type { KubeObject } from "../../shared/kube/objects.js";
import { configMapsOf, secretsOf } from "../../shared/kube/pod-references.js";
import { TEMPLATE } from "../../shared/merge/note/rollbacks.js";
import { valueAt, valuesAt } from "../../shared/merge/paths.js";
import { durationIn } from "../../shared/support/duration.js";
import { InputError, messageOf } from "../../shared/support/errors.js";
import { fieldOf } from "../../shared/support/json.js";
import { isPlainName, listIn, patternReader } from "../../shared/support/name-patterns.js";

export const DOMAIN = "reloader.stakater.com";
const [AUTO, SEARCH] = [`${DOMAIN}/auto`, `${DOMAIN}/search`];
export const PAUSE_PERIOD = `deployment.${DOMAIN}/pause-period`;

export type SourceKind = "ConfigMap" | "Secret";

function keysFor(kind: SourceKind) {
  const prefix = kind.toLowerCase();
  return {
    auto: `${prefix}.${DOMAIN}/auto`,
    reload: `${prefix}.${DOMAIN}/reload`,
    exclude: `${prefix}s.exclude.${DOMAIN}/reload`,
  };
}

export const PAUSED_AT = `deployment.${DOMAIN}/paused-at`;
const [IGNORE, MATCH] = [`${DOMAIN}/ignore`, `${DOMAIN}/match`];

/** The annotation that is read in place of each usual one. */
export type Renamed = Partial<Record<string, string>>;

export const WORKLOAD_KEYS = [
  AUTO,
  SEARCH,
  PAUSE_PERIOD,
  ...Object.values(keysFor("ConfigMap")),
  ...Object.values(keysFor("Secret")),
];

export const RENAMEABLE = [...WORKLOAD_KEYS, IGNORE, MATCH, PAUSED_AT];

export const isGoTrue = (text = "") => /^(1|t|T|true|TRUE|True)$/.test(text);

const patternsIn = patternReader((pattern) => {
  const expression = RE2JS.compile(`^${pattern}$`);
  return (name) => expression.test(name);
});

export type Interest = {
  /** The names that it is known to care about, with no look at the namespace. */
  names: string[];
  /** Other names may match too. */
  hasPatterns: boolean;
  /** Throws an `InputError` if its patterns cannot be used. With no `annotations`, the source is taken to have `match`. */
  restartsFor(name: string, annotations?: Record<string, string>): boolean;
};

/** It compiles no pattern until `restartsFor` needs one. */
export function interestOf(
  workload: KubeObject,
  kind: SourceKind,
  all: boolean,
  renamed: Renamed = {},
): Interest {
  const named = (key: string) => renamed[key] ?? key;
  const keys = keysFor(kind);
  const own = workload.metadata.annotations ?? {};
  const counting = [AUTO, SEARCH, keys.auto, keys.reload].some((key) => named(key) in own)
    ? own
    : valueAt(workload, [...TEMPLATE, ...ANNOTATIONS]);
  const said = (key: string) => String(fieldOf(counting, named(key)) ?? "");

  const autos = [said(AUTO), said(keys.auto)];
  const isAuto = autos.some(isGoTrue) || (all && autos.join("") === "");
  const used = isAuto || said(SEARCH) === "true" ? usedBy(workload, kind) : [];
  const [listed, excluded] = [listIn(said(keys.reload)), new Set(listIn(own[named(keys.exclude)]))];

  function isListed(name: string): boolean {
    try {
      return patternsIn(said(keys.reload))(name);
    } catch (cause) {
      throw new InputError(`its annotation ${named(keys.reload)} ${messageOf(cause)}`, { cause });
    }
  }

  return {
    names: [...new Set([...used, ...listed.slice(0, MOST_SOURCES).filter(isPlainName)])].filter(
      (name) => !excluded.has(name),
    ),
    hasPatterns: !listed.every(isPlainName),
    restartsFor(name, annotations) {
      const isNamed = isListed(name);
      if (excluded.has(name) || annotations?.[named(IGNORE)] === "true") return false;
      return (
        isNamed || (used.includes(name) && (isAuto || !annotations || annotations[named(MATCH)] === "true"))
      );
    },
  };
}

/** Keeps a workload's annotation small. */
export const MOST_SOURCES = 500;

/** Each container with the sources of this kind that it mounts, and those that its variables refer to. */
export function usesOf(workload: KubeObject, kind: SourceKind) {
  const spec = valueAt(workload, [...TEMPLATE, "spec"]);
  const namesIn = kind === "Secret" ? secretsOf : configMapsOf;
  return ["containers", "initContainers"].flatMap((list) =>
    valuesAt(spec, [list, "*"]).map((container) => {
      const mounts = valuesAt(container, ["volumeMounts", "*", "name"]);
      const volumes = valuesAt(spec, ["volumes", "*"]).filter((volume) =>
        mounts.includes(fieldOf(volume, "name")),
      );
      return {
        list,
        name: String(fieldOf(container, "name")),
        mounted: namesIn({ volumes }),
        referred: namesIn({ containers: [container] }),
      };
    }),
  );
}

function usedBy(workload: KubeObject, kind: SourceKind): string[] {
  return usesOf(workload, kind).flatMap(({ mounted, referred }) => [...mounted, ...referred]);
}

/** In milliseconds. Throws an `InputError` if it is no duration. */
export function pausePeriodOf({ kind, metadata }: KubeObject, renamed: Renamed): number {
  const key = renamed[PAUSE_PERIOD] ?? PAUSE_PERIOD;
  const text = kind === "Deployment" ? metadata.annotations?.[key] : undefined;
  const period = durationIn(text || "0");
  if (period === undefined)
    throw new InputError(`its annotation ${key} must be a duration, such as 5m or 1h30m`);
  return period;
}

/** Reloader resumes such a Deployment itself, but not if it is uninstalled first. */
export function isPausedByReloader(workload: KubeObject, renamed: Renamed): boolean {
  const pausedAt = workload.metadata.annotations?.[renamed[PAUSED_AT] ?? PAUSED_AT];
  return Boolean(pausedAt && valueAt(workload, ["spec", "paused"]));
}
