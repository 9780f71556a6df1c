import { CONFIG_MAP, type KubeObject, NAMESPACE } from "../../shared/kube/objects.js";
import { type LabelSelector, pathsReadBy, selects } from "../../shared/kube/selectors.js";
import { parentSource } from "../../shared/rules/parents.js";
import { defineRule, type Rule } from "../../shared/rules/rule.js";
import { copyOf } from "../../shared/trust/copy.js";
import { NO_RECORD, readRecord, recordSource } from "../../shared/trust/record.js";
import type { TrustSettings } from "../../shared/trust/settings.js";

export function copyRule(settings: TrustSettings, selector: LabelSelector): Rule {
  const { configMapName: name } = settings;
  const record = recordSource(settings);
  const namespaces = {
    ...parentSource(NAMESPACE, pathsReadBy(selector)),
    implies: ({ metadata }: KubeObject) =>
      selects(selector, metadata.labels) ? { namespace: metadata.name, name } : undefined,
  };
  return defineRule({
    target: { ...CONFIG_MAP, name, reads: [] },
    sources: [record, namespaces],
    // All of both, so that an earlier `bundleKey` or format is released too.
    covers: [["data"], ["binaryData"]],
    deleteWhenEmpty: true,
    async want(_, read) {
      const [namespace, stored] = await Promise.all([read(namespaces), read(record)]);
      if (!namespace || namespace.metadata.deletionTimestamp)
        return { keep: "its namespace is terminating or gone" };
      if (!selects(selector, namespace.metadata.labels)) return { fields: {} };
      if (!stored) return NO_RECORD;
      const bundle = readRecord(stored)?.bundle;
      if (!bundle) return { keep: "the bundle is turned off, and a copy stays for the pods that mount it" };
      return { fields: copyOf(bundle, settings) };
    },
  });
}
