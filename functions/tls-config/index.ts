import { keyOf, type Name } from "../../shared/kube/objects.js";
import { defineFunction } from "../../shared/rules/rule.js";
import type { Problem } from "../../shared/support/issues.js";
import { type TrustSettings, trustSettings } from "../../shared/trust/settings.js";
import { caBundleRules } from "./ca-bundle-rules.js";
import { copyRule } from "./copy-rule.js";
import { recordRule } from "./record-rule.js";
import { restartRules } from "./restart-rules.js";
import { faultsOfInline } from "./sources.js";

/** Carries CAs from their sources to the record, and from there to namespaces, workloads and webhooks. */
export const tlsConfig = defineFunction({
  name: "tls-config",
  settings: trustSettings,
  faults: (settings, { settingsMap }) => [...overwrites(settings, settingsMap), ...faultsOfInline(settings)],
  *doubts({ pods, sources = [] }) {
    const problem =
      "has no publicRoots among the sources, so its variables cut a program off from public sites";
    if (pods && !sources.some(({ publicRoots }) => publicRoots)) yield { path: ["pods"], problem };
  },
  rules: (settings, { fieldManager }) => [
    recordRule(settings),
    ...(settings.namespaceSelector ? [copyRule(settings, settings.namespaceSelector)] : []),
    ...restartRules(settings),
    ...caBundleRules(settings, fieldManager),
  ],
});

/** What we write may not land on what we read. */
function* overwrites(
  { source, sources = [], resolved, configMapName }: TrustSettings,
  settingsMap: Name,
): Generator<Problem> {
  const read = [source ?? [], sources.flatMap(({ configMap }) => configMap ?? []), settingsMap].flat();
  if (read.some((other) => keyOf(other) === keyOf(resolved)))
    yield { path: ["resolved"], problem: "would overwrite the source or the settings" };
  if ([...read, resolved].some(({ name }) => name === configMapName)) {
    const problem = "must differ from the names of the source, the record and the settings";
    yield { path: ["configMapName"], problem };
  }
}
