/** What the process's environment says about the settings, the kubeconfig and tracing. */
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { isDnsLabel, isDnsSubdomain } from "../../shared/kube/metadata-keys.js";
import { CONFIG_MAP, type Ref, refTo } from "../../shared/kube/objects.js";
import { USUAL_SETTINGS } from "../../shared/rulesets/settings.js";
import type { SettingsPlace } from "../../shared/rulesets/settings-source.js";
import { InputError } from "../../shared/support/errors.js";
import { startTracing } from "../../shared/support/tracing/tracing.js";

/** `config` is a file that a flag or an option named. */
export function settingsPlace(config?: string): SettingsPlace {
  return {
    ref: settingsRef(),
    file: config || process.env.KUBEGRAFT_CONFIG_FILE || undefined,
    otherSections: process.env.KUBEGRAFT_OTHER_SECTIONS?.split(/[\s,]+/).filter(Boolean),
  };
}

function settingsRef(): Ref {
  const given = process.env.KUBEGRAFT_CONFIG_MAP;
  if (!given) return USUAL_SETTINGS;
  const [namespace = "", name = "", extra] = given.split("/");
  if (extra === undefined && isDnsLabel(namespace) && isDnsSubdomain(name))
    return refTo(CONFIG_MAP, { namespace, name });
  throw new InputError(`KUBEGRAFT_CONFIG_MAP must be NAMESPACE/NAME, not "${given}"`);
}

/** The files that kubectl would read. None means the pod's service account. */
export function kubeconfigPaths(): string[] {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  if (listed.length > 0) return listed.some(existsSync) ? listed.filter(existsSync) : listed;
  const usual = join(homedir(), ".kube", "config");
  if (existsSync(usual)) return [usual];
  if (process.env.KUBERNETES_SERVICE_HOST) return [];
  throw new InputError(
    "no kubeconfig found: pass --kubeconfig or set KUBECONFIG, or start a throwaway cluster with `kubegraft sandbox`",
  );
}

export async function traceIfAsked(service: string): Promise<void> {
  // Cloud Run and Knative both set K_SERVICE.
  if (process.env.OTEL_EXPORTER_OTLP_ENDPOINT)
    await startTracing(service, { serverless: Boolean(process.env.K_SERVICE) });
}
