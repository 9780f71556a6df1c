import { LABELS } from "../../shared/kube/metadata-keys.js";
import { CONFIG_MAP, type KubeObject, keyOf, NAMESPACE, SECRET } from "../../shared/kube/objects.js";
import { type LabelSelector, pathsReadBy, selects } from "../../shared/kube/selectors.js";
import { withValue } from "../../shared/merge/paths.js";
import { parentSource } from "../../shared/rules/parents.js";
import { defineFunction, defineRule, type Rule, type Want } from "../../shared/rules/rule.js";
import { shortHash } from "../../shared/support/display.js";
import { warningsAbout } from "../../shared/trust/bundle.js";
import { FINGERPRINT_KEY } from "../../shared/trust/layout.js";
import {
  CONFIG_KEY,
  documentIn,
  firstExpiry,
  lastBundle,
  RECORD_PATHS,
  readRecord,
  recordData,
  recordSource,
} from "../../shared/trust/record.js";
import { overwrites, type TrustSettings, trustSettings } from "../../shared/trust/settings.js";
import { resolveTrust } from "./source.js";

const MANAGED_BY = "app.kubernetes.io/managed-by";
const RESTART_PATH = ["spec", "template", "metadata", "annotations", "kubegraft.dev/transport-tls-hash"];
const NO_RECORD: Want = { keep: "there is no record yet" };

/** Carries a private CA from a Secret to the record, and from there to namespaces and workloads. */
export const tlsConfig = defineFunction({
  name: "tls-config",
  settings: trustSettings,
  faults: (settings, { settingsMap }) => overwrites(settings, settingsMap),
  rules: (settings) => [
    recordRule(settings),
    ...(settings.namespaceSelector ? [copyRule(settings, settings.namespaceSelector)] : []),
    ...settings.restart.map((workload) => restartRule(settings, workload)),
  ],
});

/** Only a good source changes the record, so a bad edit never takes trust away. */
function recordRule(settings: TrustSettings): Rule {
  const config = { ...CONFIG_MAP, ...settings.source, reads: [["data", CONFIG_KEY]] };
  const secrets = {
    ...SECRET,
    namespace: settings.source.namespace,
    name: settings.secretNames,
    reads: [["data"]],
  };
  return defineRule({
    target: { ...CONFIG_MAP, ...settings.resolved, reads: [] },
    sources: [config, secrets],
    covers: [...RECORD_PATHS, [...LABELS, MANAGED_BY]],
    creates: [settings.resolved],
    deleteWhenEmpty: true,
    expires: firstExpiry,
    // The record holds only certificates, and no message repeats what the Secret has.
    discreet: true,
    async want(record, read) {
      // NVCA's operator restarts its agent whenever someone else edits its agent-config.
      const owner = record.metadata.labels?.[MANAGED_BY] ?? "kubegraft";
      if (owner !== "kubegraft")
        return { reject: `it is labelled ${MANAGED_BY}=${owner}; set resolved to a ConfigMap of our own` };
      const source = await read(config);
      if (!source) {
        const keep = `the source ConfigMap ${keyOf(settings.source)} does not exist`;
        return { keep, warnings: ["check the spelling of tlsConfig.source, or create it"] };
      }
      const trust = await resolveTrust(source, settings, (name) => read(secrets, name));
      if (!trust && !record.metadata.uid) return { keep: "the source names no Secret" };
      return {
        fields: { metadata: { labels: { [MANAGED_BY]: "kubegraft" } }, data: recordData(trust, settings) },
        warnings: trust && warningsAbout(trust.bundle, lastBundle(record)),
      };
    },
  });
}

function copyRule(settings: TrustSettings, selector: LabelSelector): Rule {
  const { configMapName: name, bundleKey } = settings;
  const record = recordSource(settings);
  const namespaces = {
    ...parentSource(NAMESPACE, pathsReadBy(selector)),
    implies: ({ metadata }: KubeObject) =>
      selects(selector, metadata.labels) ? { namespace: metadata.name, name } : undefined,
  };
  return defineRule({
    target: { ...CONFIG_MAP, name, reads: [] },
    sources: [record, namespaces],
    // All of `data`, so that an earlier `bundleKey` is released too.
    covers: [["data"]],
    deleteWhenEmpty: true,
    async want(_, read) {
      const [namespace, stored] = await Promise.all([read(namespaces), read(record)]);
      if (!namespace || namespace.metadata.deletionTimestamp)
        return { keep: "its namespace is terminating or gone" };
      if (!selects(selector, namespace.metadata.labels)) return { fields: {} };
      if (!stored) return NO_RECORD;
      const bundle = readRecord(stored)?.bundle;
      if (!bundle) return { keep: "the bundle is turned off, and a copy stays for the pods that mount it" };
      return { fields: { data: { [bundleKey]: bundle.pem, [FINGERPRINT_KEY]: bundle.fingerprint } } };
    },
  });
}

function restartRule(settings: TrustSettings, workload: TrustSettings["restart"][number]): Rule {
  const record = recordSource(settings);
  return defineRule({
    target: {
      apiVersion: "apps/v1",
      resource: `${workload.kind.toLowerCase()}s`,
      namespaced: true,
      ...workload,
      reads: [],
    },
    sources: [record],
    covers: [RESTART_PATH],
    expects: [workload],
    async want(_, read) {
      const stored = await read(record);
      if (!stored) return NO_RECORD;
      // An invalid record must restart nothing.
      readRecord(stored);
      return { fields: withValue({}, RESTART_PATH, shortHash(documentIn(stored))) };
    },
    release: () => ({ keep: "taking the annotation away would restart it" }),
  });
}
