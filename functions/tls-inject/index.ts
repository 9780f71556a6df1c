import { NAMESPACE } from "../../shared/kube/objects.js";
import { pathsReadBy, selects } from "../../shared/kube/selectors.js";
import { defineAdmission } from "../../shared/rules/admission.js";
import { parentSource } from "../../shared/rules/parents.js";
import { readRecord, recordSource } from "../../shared/trust/record.js";
import { trustSettings } from "../../shared/trust/settings.js";
import { inject, WORKER } from "./injection.js";

/** Gives a new worker pod the trust bundle. A pod's volumes cannot change later, so this runs at admission. */
export const tlsInject = defineAdmission({
  name: "tls-inject",
  settings: trustSettings,
  concerns: ({ spec }) => spec?.containers.some(({ name }) => name === WORKER) ?? false,
  rule(settings) {
    const selector = settings.namespaceSelector;
    if (!settings.inject || !selector) return undefined;
    const record = recordSource(settings);
    const namespaces = parentSource(NAMESPACE, pathsReadBy(selector));
    return {
      sources: [record, namespaces],
      async review({ spec }, read) {
        const [stored, namespace] = await Promise.all([read(record), read(namespaces)]);
        if (!namespace || !selects(selector, namespace.metadata.labels))
          return { patch: [], reason: "its namespace is not selected" };
        const trust = stored && readRecord(stored);
        return trust && spec
          ? inject(spec, trust, settings)
          : { patch: [], reason: "the record holds no bundle" };
      },
    };
  },
});
