import { hasStatus } from "../../shared/kube/errors.js";
import { LABELS } from "../../shared/kube/metadata-keys.js";
import { CONFIG_MAP, type KubeObject } from "../../shared/kube/objects.js";
import { defineRule, type Rule, type Wish } from "../../shared/rules/rule.js";
import { InputError, messageOf } from "../../shared/support/errors.js";
import { bundleOf, checkBundle, warningsAbout } from "../../shared/trust/bundle.js";
import { copyOf } from "../../shared/trust/copy.js";
import { isPublic, type Member, nextChange, nextMembers } from "../../shared/trust/members.js";
import { firstExpiry, lastTrust, RECORD_PATHS, recordData } from "../../shared/trust/record.js";
import type { TrustSettings } from "../../shared/trust/settings.js";
import { nvcaSupply } from "./nvca-source.js";
import { type Asked, supplyOf } from "./sources.js";

const MANAGED_BY = "app.kubernetes.io/managed-by";
const LABELLED = { labels: { [MANAGED_BY]: "kubegraft" } };

/** Only good sources change the record, so a bad edit never takes trust away. */
export function recordRule(settings: TrustSettings): Rule {
  const supply = settings.source ? nvcaSupply(settings.source, settings) : supplyOf(settings.sources ?? []);
  return defineRule({
    target: { ...CONFIG_MAP, ...settings.resolved, reads: [] },
    sources: supply.watches,
    covers: [...RECORD_PATHS, [...LABELS, MANAGED_BY]],
    creates: [settings.resolved],
    deleteWhenEmpty: true,
    guarded: settings.overlap > 0,
    expires: firstExpiry,
    due: (record) => nextChange(lastTrust(record)?.members ?? [], settings),
    // The record holds only certificates, and no message repeats what the Secret has.
    discreet: true,
    async want(record, read) {
      // NVCA's operator restarts its agent whenever someone else edits its agent-config.
      const owner = record.metadata.labels?.[MANAGED_BY] ?? "kubegraft";
      if (owner !== "kubegraft")
        return { reject: `it is labelled ${MANAGED_BY}=${owner}; set resolved to a ConfigMap of our own` };
      try {
        const asked = await supply.resolve(read);
        if (asked && "keep" in asked) return thinned(record, settings, asked.keep) ?? asked;
        if (asked) return wishFor(asked, record, settings);
      } catch (error) {
        // A role names its sources, so a misspelt one is forbidden and not missing.
        const isBad = error instanceof InputError || hasStatus(error, 403);
        const wish = isBad && thinned(record, settings, messageOf(error));
        if (!wish) throw error;
        return wish;
      }
      if (read.isNew) return { keep: "the source names no Secret" };
      return { fields: { metadata: LABELLED, data: recordData(undefined, settings) }, onRelease: "remove" };
    },
  });
}

function wishFor(
  { members: fresh, warnings, ...asked }: Asked,
  record: KubeObject,
  settings: TrustSettings,
): Wish {
  const last = lastTrust(record)?.members;
  const members = nextMembers(fresh, last ?? [], settings, Date.now());
  if (members.length === 0) {
    const isDistrusted = fresh.some(({ certificate }) => settings.distrust.includes(certificate.digest));
    throw new InputError(
      isDistrusted
        ? "distrust would leave the bundle empty; add the CA that takes over first"
        : "the sources hold only expired certificates",
    );
  }
  const bundle = bundleOf(members.map(({ certificate }) => certificate));
  checkBundle(bundle, "the bundle");
  const data = recordData({ ...asked, bundle, members }, settings);
  copyOf(bundle, settings);
  const ownOf = (among: Member[]) =>
    among.filter((member) => !isPublic(member)).map(({ certificate }) => certificate);
  const misplaced = settings.distrust.some((digest) => bundle.fingerprint.endsWith(digest));
  return {
    fields: { metadata: LABELLED, data },
    onRelease: "remove",
    warnings: [
      ...warnings,
      ...warningsAbout(ownOf(members), ownOf(last ?? [])),
      ...(misplaced
        ? ["distrust has the bundle's fingerprint, and takes a certificate's; kubegraft trust lists those"]
        : []),
    ],
  };
}

/** A bad source must not keep a certificate that is distrusted, or whose time is up. */
function thinned(record: KubeObject, settings: TrustSettings, fault: string): Wish | undefined {
  const last = lastTrust(record);
  const staying = last?.members.filter(({ left }) => !left) ?? [];
  const left = last && nextMembers(staying, last.members, settings, Date.now());
  if (!left || left.length === 0 || left.length === last.members.length) return undefined;
  return wishFor({ ...last, members: staying, warnings: [fault] }, record, settings);
}
