/** Reflector's annotations: where a source may be copied, and what a copy is a copy of. */

import { RE2JS } from "re2js";
import { ANNOTATIONS, isDnsLabel, isDnsSubdomain } from "../../shared/kube/metadata-keys.js";
import type { KubeObject, Name } from "../../shared/kube/objects.js";
import { type LabelSelector, parseSelector, selects } from "../../shared/kube/selectors.js";
import type { Spread } from "../../shared/rules/rule.js";
import { InputError, messageOf } from "../../shared/support/errors.js";
import { fieldOf } from "../../shared/support/json.js";
import { onceFor } from "../../shared/support/memo.js";
import { patternReader } from "../../shared/support/name-patterns.js";

export const REFLECTOR = "reflector.v1.k8s.emberstack.com/";

const said = ({ metadata }: KubeObject, key: string) => metadata.annotations?.[REFLECTOR + key];

const says = (object: KubeObject, key: string) => said(object, key)?.trim().toLowerCase() === "true";

export const COPY_PATHS = ["reflects", "auto-reflects", "reflected-version", "reflected-at"].map((key) => [
  ...ANNOTATIONS,
  REFLECTOR + key,
]);

export const SOURCE_PATHS = [
  "allowed",
  "allowed-namespaces",
  "allowed-namespaces-selector",
  "auto-enabled",
  "auto-namespaces",
  "auto-namespaces-selector",
].map((key) => [...ANNOTATIONS, `${REFLECTOR}reflection-${key}`]);

export function isCopy(object: KubeObject): boolean {
  return Boolean(said(object, "reflects"));
}

export function isAutomatic(copy: KubeObject): boolean {
  return says(copy, "auto-reflects");
}

/** `undefined` if it is no copy, or if its `reflects` is not `namespace/name`. */
export function originOf(copy: KubeObject): Required<Name> | undefined {
  const [namespace = "", name = "", ...more] =
    said(copy, "reflects")
      ?.split("/")
      .map((part) => part.trim()) ?? [];
  return isDnsLabel(namespace) && isDnsSubdomain(name) && more.length === 0 ? { namespace, name } : undefined;
}

/** Reflector takes a pattern's first match and then compares lengths, so `dev|dev-ui` misses `dev-ui`. A wider match would hand out a Secret. */
const patternsIn = patternReader((pattern) => {
  const expression = RE2JS.compile(pattern);
  return (name) => {
    const matcher = expression.matcher(name);
    return matcher.find() && matcher.group() === name;
  };
});

type Reach = Spread["into"];

/** `allows` is for a mirror that someone made, and `fills` for automatic copies. With a `fault`, nothing is known of either. */
export type Permission = { allows: Reach; fills?: Reach; fault?: undefined } | { fault: string };

/** `undefined` if it may not be copied at all. */
export const permissionOf = onceFor((source: KubeObject): Permission | undefined => {
  if (!says(source, "reflection-allowed")) return undefined;
  try {
    const allows = reachIn(source, "reflection-allowed-namespaces");
    const narrowed = says(source, "reflection-auto-enabled")
      ? reachIn(source, "reflection-auto-namespaces")
      : undefined;
    const home = source.metadata.namespace;
    return {
      allows,
      fills: narrowed && ((namespace) => namespace.name !== home && allows(namespace) && narrowed(namespace)),
    };
  } catch (error) {
    if (error instanceof InputError) return { fault: error.message };
    throw error;
  }
});

function reachIn(source: KubeObject, key: string): Reach {
  function read<T>(name: string, parse: (text: string) => T): T | undefined {
    const text = said(source, name);
    try {
      return text ? parse(text) : undefined;
    } catch (cause) {
      throw new InputError(`its annotation ${REFLECTOR}${name} ${messageOf(cause)}`, { cause });
    }
  }
  const [isNamed, selector] = [read(key, patternsIn), read(`${key}-selector`, selectorIn)];
  if (!isNamed && !selector) return () => true;
  return ({ name, labels }) => Boolean(isNamed?.(name) || (selector && selects(selector, labels)));
}

const LONGEST_SELECTOR = 2000;

/** A blank selector would select every namespace, which nobody who typed one meant. */
function selectorIn(text: string): LabelSelector {
  if (text.length > LONGEST_SELECTOR)
    throw new InputError(`is over the limit of ${LONGEST_SELECTOR} characters`);
  if (!text.trim()) throw new InputError("is blank; remove it, or give a label selector");
  try {
    return parseSelector(text);
  } catch (cause) {
    throw new InputError(`cannot be read: ${messageOf(cause)}`, { cause });
  }
}

/** What the Secret is, if its type is never copied. A copy of a token would be a credential of the namespace that it lands in. */
export function forbiddenSort(source: KubeObject): string | undefined {
  const type = String(fieldOf(source, "type"));
  if (type.startsWith("helm.sh")) return "one of Helm's own Secrets";
  if (type === "bootstrap.kubernetes.io/token") return "a bootstrap token";
  return type === "kubernetes.io/service-account-token" ? "a service account's token" : undefined;
}
