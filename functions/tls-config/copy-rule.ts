import { type KubeObject, NAMESPACE } from "../../shared/kube/objects.js";
import { type LabelSelector, pathsReadBy, selects } from "../../shared/kube/selectors.js";
import { hasTrace } from "../../shared/merge/note/note.js";
import { isFormerTrustCopy } from "../../shared/merge/ownership/former-tools.js";
import { parentSource } from "../../shared/rules/parents.js";
import { defineRule, type Rule } from "../../shared/rules/rule.js";
import { type CopyPlace, contentFor, holdsOtherSecret } from "../../shared/trust/copy.js";
import { NO_RECORD, readRecord, recordSource } from "../../shared/trust/record.js";
import type { TrustSettings } from "../../shared/trust/settings.js";

export function copyRule(
  settings: TrustSettings,
  selector: LabelSelector,
  place: CopyPlace,
  manager: string,
): Rule {
  const { kind, name } = place;
  const record = recordSource(settings);
  const namespaces = {
    ...parentSource(NAMESPACE, pathsReadBy(selector)),
    implies: ({ metadata }: KubeObject) =>
      selects(selector, metadata.labels) ? { namespace: metadata.name, name } : undefined,
  };
  return defineRule({
    target: { ...kind, name, reads: [] },
    sources: [record, namespaces],
    // All of both, so that an earlier `bundleKey` or format is released too.
    covers: [["data"], ["binaryData"]],
    deleteWhenEmpty: true,
    async want(copy, read) {
      const [namespace, stored] = await Promise.all([read(namespaces), read(record)]);
      if (!namespace || namespace.metadata.deletionTimestamp)
        return { keep: "its namespace is terminating or gone" };
      if (!selects(selector, namespace.metadata.labels)) return { fields: {} };
      if (!stored) return NO_RECORD;
      const bundle = readRecord(stored)?.bundle;
      if (!bundle) return { keep: "the bundle is turned off, and a copy stays for the pods that mount it" };
      if (!hasTrace(copy, manager) && holdsOtherSecret(copy, place))
        return {
          reject: `its key ${place.key} holds something other than certificates, which could not come back; delete that key, or choose another secretName`,
        };
      return {
        fields: contentFor(copy, place, bundle, settings),
        onRelease: "remove",
        adopts: isFormerTrustCopy(copy, place.key),
      };
    },
  });
}
