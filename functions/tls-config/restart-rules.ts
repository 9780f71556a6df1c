/** Rolls workloads by an annotation on their pods. It is never taken away, which would roll them again. */

import { ANNOTATIONS, LABELS } from "../../shared/kube/metadata-keys.js";
import { CONFIG_MAP, type KubeObject, keyOf, NAMESPACE, type Name } from "../../shared/kube/objects.js";
import { type LabelSelector, pathsReadBy, selects } from "../../shared/kube/selectors.js";
import { withEdits } from "../../shared/merge/json-patch.js";
import { TEMPLATE } from "../../shared/merge/note/rollbacks.js";
import { type Path, valueAt, withValue } from "../../shared/merge/paths.js";
import { parentSource } from "../../shared/rules/parents.js";
import { defineRule, type Read, type Rule, type Want } from "../../shared/rules/rule.js";
import { shortHash } from "../../shared/support/display.js";
import type { Fields } from "../../shared/support/json.js";
import { FINGERPRINT_KEY } from "../../shared/trust/layout.js";
import { documentIn, NO_RECORD, readRecord, recordSource } from "../../shared/trust/record.js";
import type { TrustSettings } from "../../shared/trust/settings.js";

const rolledPath = ({ name }: TrustSettings) => [
  ...TEMPLATE,
  ...ANNOTATIONS,
  name ? `trust.kubegraft.dev/${name}` : "kubegraft.dev/transport-tls-hash",
];

/** The bundle that a selected workload was last seen with. Unlike an annotation, a label makes no new generation. */
const seenPath = ({ name }: TrustSettings) => [
  ...LABELS,
  `kubegraft.dev/trust-seen${name ? `-${name}` : ""}`,
];

/** Two rules may not share a target, so a kind that has a selector gets one rule for its named workloads too. */
export function restartRules(settings: TrustSettings): Rule[] {
  return [...new Set(settings.restart.map(({ kind }) => kind))].flatMap((kind): Rule[] => {
    const entries = settings.restart.filter((each) => each.kind === kind);
    const named = entries.flatMap(({ namespace, name }) => (name ? [{ namespace, name }] : []));
    const selectors = entries.flatMap(({ selector }) => selector ?? []);
    if (selectors.length > 0) return [selectingRule(settings, kind, named, selectors)];
    return named.map((workload) => namedRule(settings, kind, workload));
  });
}

function namedRule(settings: TrustSettings, kind: string, workload?: Name) {
  const [record, rolled, seenAt] = [recordSource(settings), rolledPath(settings), seenPath(settings)];
  return {
    target: {
      apiVersion: "apps/v1",
      kind,
      resource: `${kind.toLowerCase()}s`,
      namespaced: true,
      ...workload,
      reads: [],
    },
    sources: [record],
    covers: [rolled, seenAt],
    expects: workload && [workload],
    async want(_workload: KubeObject, read: Read): Promise<Want> {
      const stored = await read(record);
      if (!stored) return NO_RECORD;
      // An invalid record must restart nothing.
      readRecord(stored);
      return { fields: withValue({}, rolled, shortHash(documentIn(stored))) };
    },
    release: (live: KubeObject): Want =>
      valueAt(live, seenAt)
        ? { fields: asRolled(live, rolled) }
        : { keep: "taking the annotation away would restart it" },
  };
}

function asRolled(workload: KubeObject, rolled: Path) {
  return withValue({}, rolled, valueAt(workload, rolled));
}

function selectingRule(
  settings: TrustSettings,
  kind: string,
  named: Name[],
  selectors: LabelSelector[],
): Rule {
  const { namespaceSelector = {}, configMapName: name } = settings;
  const [byName, rolled, seenAt] = [namedRule(settings, kind), rolledPath(settings), seenPath(settings)];
  const namespaces = parentSource(NAMESPACE, pathsReadBy(namespaceSelector));
  const copies = {
    ...CONFIG_MAP,
    name,
    reads: [["data", FINGERPRINT_KEY]],
    of: ({ metadata }: KubeObject) => ({ namespace: metadata.namespace, name }),
  };
  const isNamed = ({ metadata }: KubeObject) => named.some((each) => keyOf(each) === keyOf(metadata));
  const isSelected = ({ metadata }: KubeObject) =>
    selectors.some((selector) => selects(selector, metadata.labels));
  return defineRule({
    ...byName,
    target: { ...byName.target, reads: selectors.flatMap(pathsReadBy) },
    sources: [...byName.sources, namespaces, copies],
    expects: named,
    guarded: true,
    concerns: (workload) =>
      isNamed(workload) || isSelected(workload) || valueAt(workload, seenAt) !== undefined,
    async want(workload, read) {
      if (isNamed(workload)) return byName.want(workload, read);
      const [namespace, stored, copy] = await Promise.all([
        read(namespaces),
        read(recordSource(settings)),
        read(copies),
      ]);
      if (!isSelected(workload) || !selects(namespaceSelector, namespace?.metadata.labels))
        return { fields: asRolled(workload, rolled), unmatched: true };
      const fingerprint = stored && readRecord(stored)?.bundle.fingerprint;
      if (!fingerprint) return { keep: "there is no bundle" };
      const [seen, now] = [valueAt(workload, seenAt), shortHash(fingerprint)];
      if (seen === undefined || seen === now)
        return { fields: withValue(asRolled(workload, rolled), seenAt, now) };
      // Its new pods must start with the new bundle.
      if (copy?.data?.[FINGERPRINT_KEY] !== fingerprint)
        return { keep: "its namespace's copy is not up to date yet" };
      return { fields: withValue(withValue({}, rolled, now), seenAt, now) };
    },
  });
}

/** A bundle may have left the settings, so the rules answer for any bundle's keys. Its label then goes, and its annotation stays. */
export const RESTART_SHARING = {
  covers: [[...TEMPLATE, ...ANNOTATIONS], LABELS],
  lasting(owned: Fields): Fields {
    const seen = Object.keys(Object(valueAt(owned, LABELS))).filter((key) =>
      key.startsWith("kubegraft.dev/trust-seen"),
    );
    return withEdits(
      owned,
      seen.map((key) => ({ path: [...LABELS, key] })),
    );
  },
};
