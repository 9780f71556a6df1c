import * as z from "zod/mini";
import { CONFIG_MAP, SECRET } from "../../shared/kube/objects.js";
import { defineFunction } from "../../shared/rules/definition.js";
import { isChosenNamespace, namedInFull, namespaceChoice } from "../../shared/rules/namespace-choice.js";
import type { Spread } from "../../shared/rules/rule.js";
import { withNoBlanks } from "../../shared/support/yaml/read.js";
import { reflectRule } from "./rule.js";

const NEEDS_FROM =
  "needs from, since whoever can annotate a source can write to other namespaces; write from: { names: [NAMESPACE] }, or from: {} for all. kubegraft import prints the namespaces that have sources";

/** Copies Secrets and ConfigMaps to other namespaces, by Reflector's annotations. */
export const reflect = defineFunction({
  name: "reflect",
  settings: z.object({
    from: withNoBlanks(z.optional(namespaceChoice)),
    to: z.prefault(namespaceChoice, {}),
  }),
  faults: ({ from }) => (from ? [] : [{ path: [], problem: NEEDS_FROM }]),
  rules({ from, to }, { fieldManager, settingsMap }) {
    const named = namedInFull(to);
    const isOpen = (name: string) =>
      named.includes(name) || !(name.startsWith("kube-") || name === settingsMap?.namespace);
    const mayReceive: Spread["into"] = (namespace) =>
      isOpen(namespace.name) && isChosenNamespace(to, namespace);
    return from
      ? [SECRET, CONFIG_MAP].map((kind) => reflectRule(kind, { from, mayReceive }, fieldManager))
      : [];
  },
});
