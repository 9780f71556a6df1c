/** What a person names on the command line: a payload file, or KIND/NAME. */
import { existsSync } from "node:fs";
import {
  MAX_BODY_BYTES,
  MAX_REFERENCES,
  type Payload,
  parseJson,
  readPayload,
} from "../../shared/events/payload.js";
import type { KubeClient } from "../../shared/kube/client.js";
import { CONFIG_MAP, type Kind, NAMESPACE, type Ref, refTo, SECRET } from "../../shared/kube/objects.js";
import { discoverKind, findKind } from "../../shared/kube/resource-names.js";
import { InputError } from "../../shared/support/errors.js";
import { decodeText, fileLabel, readFileBytes } from "../../shared/support/files.js";
import { parseDocuments, toValue, YAML_LIMITS } from "../../shared/support/yaml/tree.js";

const OBJECT_NAME = /^([A-Za-z][\w.-]*)\/([^/]+)$/;
const CORE_KINDS = [{ ...NAMESPACE, shortNames: ["ns"] }, { ...CONFIG_MAP, shortNames: ["cm"] }, SECRET];

export function namesAFile(subject: string): boolean {
  return existsSync(subject) || !OBJECT_NAME.test(subject) || /\.(json|ya?ml)$/.test(subject);
}

/** Each document of a file: JSON, or YAML as `kubectl get -o yaml` prints it. */
export async function readBodyFile(path: string): Promise<unknown[]> {
  const label = fileLabel(path);
  const bytes = await readFileBytes(path, MAX_BODY_BYTES);
  try {
    return [parseJson(bytes, label)];
  } catch (error) {
    const text = decodeText(bytes, label);
    const isJson = /^\s*([[{]\s*["{]|$)/.test(text);
    // `jq` and `kubectl get --watch -o json` print one value after another.
    const documents = isJson ? text.replace(/^(?=\[)(?<=[\]}]\s*\n)|^(?=\{)(?<=\]\s*\n)/gm, "---\n") : text;
    if (isJson && !/^---|\}\s*\{/m.test(documents)) throw error;
    const limits = { ...YAML_LIMITS, bytes: 2 * MAX_BODY_BYTES, asKubectl: true };
    const bodies = parseDocuments(documents, label, limits).map(toValue);
    return bodies.length > 0 ? bodies : [undefined];
  }
}

/** Several documents are one event, which names all that they do. */
export async function readPayloadFile(path: string): Promise<Payload> {
  const payloads = (await readBodyFile(path)).map((body) => readPayload(body));
  const refs = payloads.flatMap((payload) => payload.refs);
  if (refs.length > MAX_REFERENCES)
    throw new InputError(
      `${fileLabel(path)} names ${refs.length} objects, over the limit of ${MAX_REFERENCES}`,
    );
  const type = payloads.every((payload) => payload.type === "targets") ? "targets" : "changed";
  return { ...payloads[0], type, refs, unreadable: payloads.flatMap(({ unreadable = [] }) => unreadable) };
}

/** Kinds in `known` need no cluster to be recognised. */
export async function resolveKind(
  typed: string,
  client: KubeClient,
  known: readonly Kind[] = [],
): Promise<Kind> {
  return findKind(typed, [...CORE_KINDS, ...known]) ?? discoverKind(client.transport, typed);
}

/** With no `namespace`, the kubeconfig's context gives one. */
export async function resolveObject(
  subject: string,
  { client, namespace, known = [] }: { client: KubeClient; namespace?: string; known?: readonly Kind[] },
): Promise<{ kind: Kind; ref: Ref }> {
  const [, typed, name] = OBJECT_NAME.exec(subject) ?? [];
  if (!typed || !name)
    throw new InputError(`"${subject}" is not KIND/NAME, such as namespace/ml or deploy/web`);
  const kind = await resolveKind(typed, client, known);
  const { namespaced } = await client.discovery.resolve(kind);
  const place = namespaced ? (namespace ?? (await client.credentials.get()).namespace) : undefined;
  return { kind, ref: refTo(kind, { namespace: place, name }) };
}
