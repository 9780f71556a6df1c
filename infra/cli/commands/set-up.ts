/**
 * `set-up`: what the chart's hook Job runs before and after an install or an upgrade. The chart's manifests hold no
 * certificate and no token, so they are the same at every render.
 */

import { KeyObject, randomBytes, X509Certificate } from "node:crypto";
import { type KubeClient, ONLY_IF_ABSENT } from "../../../shared/kube/client.js";
import { type Name, SECRET } from "../../../shared/kube/objects.js";
import { retrying } from "../../../shared/kube/retry.js";
import { jsonPatch } from "../../../shared/merge/json-patch.js";
import { otherOwners } from "../../../shared/merge/ownership/ownership.js";
import { itemWithKeys, valuesAt } from "../../../shared/merge/paths.js";
import { WEBHOOK_CONFIGURATION } from "../../../shared/rulesets/admission-obstacles.js";
import { readSettingsFile } from "../../../shared/rulesets/settings-source.js";
import { sameValue } from "../../../shared/support/json.js";
import { settingsPlace } from "../../hosts/environment.js";
import { type ConnectOptions, clientFor } from "../connect.js";
import { loadFunctions } from "../files/load-functions.js";
import { printDoubts } from "../output/render.js";

type SetUpOptions = ConnectOptions & { webhook?: string[]; makeCertificate?: boolean };

const fieldManager = "kubegraft-set-up";

export async function setUp(options: SetUpOptions): Promise<void> {
  const place = settingsPlace(options.config);
  if (place.file) printDoubts(await readSettingsFile(place.file, await loadFunctions(options), place));
  for (const webhook of options.webhook ?? []) {
    const client = clientFor(options);
    const service = { namespace: place.ref.namespace, name: `kubegraft-${webhook}` };
    const data = await retrying(() => credentialsOf(client, service, options));
    await retrying(() =>
      register(client, service, data.token, options.makeCertificate ? data["ca.crt"] : undefined),
    );
    console.log(`${service.name} is set up`);
  }
}

/** The data of the webhook's Secret. What is missing there is made, and what is there is kept. */
async function credentialsOf(
  client: KubeClient,
  { namespace, name }: Name,
  { makeCertificate }: SetUpOptions,
) {
  const metadata = { namespace, name: `${name}-credentials` };
  const stored = await client.get(SECRET, metadata);
  // The API server takes only a DNS name as a part of a webhook's path.
  const data: Record<string, string> = { token: btoa(randomBytes(24).toString("hex")), ...stored?.data };
  if (makeCertificate && !isUsable(data["tls.crt"])) {
    // Version 3 of the stored format has the certificate in a Secret that Helm is about to delete.
    const earlier = (await client.get(SECRET, { namespace, name: `${name}-generated` }))?.data;
    Object.assign(
      data,
      isUsable(earlier?.["tls.crt"]) ? earlier : await newCertificate(`${name}.${namespace}.svc`),
    );
  }
  if (sameValue(data, stored?.data)) return data;
  const resourceVersion = stored?.metadata.resourceVersion ?? ONLY_IF_ABSENT;
  const secret = { apiVersion: "v1", kind: "Secret", metadata: { ...metadata, resourceVersion }, data };
  await client.apply(SECRET, secret, { fieldManager, force: true });
  return data;
}

const DAY_MS = 86_400_000;

function isUsable(certificate: string | undefined): boolean {
  return (
    certificate !== undefined &&
    Date.parse(new X509Certificate(atob(certificate)).validTo) > Date.now() + 30 * DAY_MS
  );
}

/** A self-signed certificate of ten years, as a Secret's data. */
async function newCertificate(host: string): Promise<Record<string, string>> {
  await import("reflect-metadata");
  const x509 = await import("@peculiar/x509");
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await crypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: "CN=kubegraft",
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + 3650 * DAY_MS),
    signingAlgorithm: algorithm,
    keys,
    extensions: [new x509.SubjectAlternativeNameExtension([{ type: "dns", value: host }])],
  });
  const pem = btoa(`${certificate.toString("pem")}\n`);
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" });
  return { "ca.crt": pem, "tls.crt": pem, "tls.key": btoa(String(key)) };
}

/** Gives the webhook configuration the token as its path, and the CA if we made it. Before an install there is none yet. */
async function register(client: KubeClient, { name }: Name, token = "", ca?: string): Promise<void> {
  const configuration = await client.get(WEBHOOK_CONFIGURATION, { name });
  if (!configuration) return;
  // The server gives us the field only if its bytes change. An upgrade would otherwise remove a CA that Helm once set.
  const caBundle = ca && btoa(`${atob(ca)}\n`);
  const edits = valuesAt(configuration, ["webhooks", "*", "name"]).flatMap((webhook) => {
    const clientConfig = ["webhooks", itemWithKeys({ name: webhook }), "clientConfig"];
    const isOurs = otherOwners(configuration, [...clientConfig, "caBundle"], "").includes(fieldManager);
    return [
      { path: [...clientConfig, "service", "path"], to: `/${atob(token)}` },
      ...(caBundle || isOurs ? [{ path: [...clientConfig, "caBundle"], to: caBundle }] : []),
    ];
  });
  await client.patch(WEBHOOK_CONFIGURATION, { name }, jsonPatch(configuration, edits), { fieldManager });
}
