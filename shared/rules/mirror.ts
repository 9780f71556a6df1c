import * as z from "zod/mini";
import { matchesGlob } from "../support/glob.js";

/** Deployment tools track an object by these keys. On a child, they would make the tool claim or prune it. */
const TOOL_KEYS = [
  "kubegraft.dev/*",
  "kubectl.kubernetes.io/*",
  "applyset.kubernetes.io/*",
  "config.k8s.io/owning-inventory",
  "app.kubernetes.io/managed-by",
  "helm.sh/*",
  "meta.helm.sh/*",
  "argocd.argoproj.io/*",
  "fluxcd.io/*",
  "*.fluxcd.io/*",
  "kapp.k14s.io/*",
];

/** Argo CD tracks by this label unless it is told to use an annotation. */
const TOOL_LABELS = [...TOOL_KEYS, "app.kubernetes.io/instance"];

export const keyGlobs = z.array(
  z
    .string()
    .check(z.regex(/^[\w*./-]{1,317}$/, "is not a key glob: use a key, with * for any run of characters")),
);

type Keys = Record<string, string>;
export type KeyFilter = { include: readonly string[]; exclude?: readonly string[] };

/** The labels and annotations that a parent hands down. Tool-tracking keys never pass, whatever is included. */
export function mirrored(
  parent: { labels?: Keys; annotations?: Keys },
  filters: { labels?: KeyFilter; annotations?: KeyFilter },
): { labels: Keys; annotations: Keys } {
  return {
    labels: filtered(parent.labels, filters.labels, TOOL_LABELS),
    annotations: filtered(parent.annotations, filters.annotations, TOOL_KEYS),
  };
}

function filtered(keys: Keys | undefined, filter: KeyFilter | undefined, never: string[]): Keys {
  if (!keys || !filter) return {};
  const anyOf = (globs: readonly string[], key: string) => globs.some((glob) => matchesGlob(glob, key));
  return Object.fromEntries(
    Object.entries(keys).filter(
      ([key]) => anyOf(filter.include, key) && !anyOf(filter.exclude ?? [], key) && !anyOf(never, key),
    ),
  );
}
