import { defineFunction } from "../../shared/rules/definition.js";
import { namedInFull } from "../../shared/rules/namespace-choice.js";
import { copyPlacesOf } from "../../shared/trust/copy.js";
import { bundlesIn, trustSettings } from "../../shared/trust/settings.js";
import { caBundleRules } from "./ca-bundle-rules.js";
import { copyRule } from "./copy-rule.js";
import { faultsAmong } from "./faults.js";
import { recordRule } from "./record-rule.js";
import { RESTART_SHARING, restartRules } from "./restart-rules.js";
import { together } from "./together.js";

/** Carries CAs from their sources to each bundle's record, and from there to namespaces, workloads and webhooks. */
export const tlsConfig = defineFunction({
  name: "tls-config",
  settings: trustSettings,
  faults: (section, { settingsMap }) => faultsAmong(bundlesIn(section), settingsMap),
  namedNamespaces: (section) =>
    bundlesIn(section).flatMap(({ namespaceSelector: selector }) => namedInFull({ selector })),
  rules(section, { fieldManager: manager }) {
    const bundles = bundlesIn(section);
    return [
      ...bundles.map(recordRule),
      ...bundles.flatMap((bundle) => {
        const { namespaceSelector: selector } = bundle;
        return selector
          ? copyPlacesOf(bundle).map((place) => copyRule(bundle, selector, place, manager))
          : [];
      }),
      ...together(bundles.flatMap(restartRules), { manager, ...RESTART_SHARING }),
      ...together(
        bundles.flatMap((bundle) => caBundleRules(bundle, manager)),
        { manager },
      ),
    ];
  },
});
