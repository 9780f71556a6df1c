/** What a person names on the command line: a payload file, or KIND/NAME. */
import { existsSync } from "node:fs";
import { MAX_BODY_BYTES, parseJson } from "../../shared/events/payload.js";
import type { KubeClient } from "../../shared/kube/client.js";
import { CONFIG_MAP, type Kind, NAMESPACE, type Ref, refTo, SECRET } from "../../shared/kube/objects.js";
import { discoverKind, findKind } from "../../shared/kube/resource-names.js";
import { InputError } from "../../shared/support/errors.js";
import { decodeText, fileLabel, readFileBytes } from "../../shared/support/files.js";
import { parseDocument, toValue, YAML_LIMITS } from "../../shared/support/yaml-tree.js";

const OBJECT_NAME = /^([A-Za-z][\w.-]*)\/([^/]+)$/;
const CORE_KINDS = [{ ...NAMESPACE, shortNames: ["ns"] }, { ...CONFIG_MAP, shortNames: ["cm"] }, SECRET];

export function namesAFile(subject: string): boolean {
  return existsSync(subject) || !OBJECT_NAME.test(subject) || /\.(json|ya?ml)$/.test(subject);
}

/** JSON, or YAML as `kubectl get -o yaml` prints it. */
export async function readBodyFile(path: string): Promise<unknown> {
  const label = fileLabel(path);
  const bytes = await readFileBytes(path, MAX_BODY_BYTES);
  const text = decodeText(bytes, label);
  try {
    return parseJson(bytes, label);
  } catch (error) {
    if (/^\s*([[{]\s*["{]|$)/.test(text)) throw error;
    const node = parseDocument(text, label, { ...YAML_LIMITS, bytes: MAX_BODY_BYTES });
    return node && toValue(node);
  }
}

/** Kinds in `known` need no cluster to be recognised. With no `namespace`, the kubeconfig's context gives one. */
export async function resolveObject(
  subject: string,
  { client, namespace, known = [] }: { client: KubeClient; namespace?: string; known?: readonly Kind[] },
): Promise<{ kind: Kind; ref: Ref }> {
  const [, typed, name] = OBJECT_NAME.exec(subject) ?? [];
  if (!typed || !name)
    throw new InputError(`"${subject}" is not KIND/NAME, such as namespace/ml or deploy/web`);
  const kind = findKind(typed, [...CORE_KINDS, ...known]) ?? (await discoverKind(client.transport, typed));
  const { namespaced } = await client.discovery.resolve(kind);
  const place = namespaced ? (namespace ?? (await client.credentials.get()).namespace) : undefined;
  return { kind, ref: refTo(kind, { namespace: place, name }) };
}
