/** A generate rule, as a Graft's `create`. */

import type { Kind } from "../../../../shared/kube/objects.js";
import type { Fields } from "../../../../shared/support/json.js";
import { isRecord } from "../../../../shared/support/json.js";
import { builtInFields } from "../../files/built-in-fields.js";
import { inTemplate } from "./cel.js";
import { refuse } from "./conversion.js";
import { kindNamed, selectorKeyOf } from "./match.js";
import type { Generation } from "./policy.js";
import type { Scope } from "./scope.js";
import { homeOf } from "./variables.js";

export function creationsOf(given: Generation, scope: Scope, known: Kind[]): Fields[] {
  const { synchronize, data, clone, cloneList } = given;
  const { sources, differences, when } = scope.conversion;
  const home = homeOf(scope.conversion).cel;
  const namespace = given.namespace ? scope.template(given.namespace) : undefined;
  const entry = (kind: Kind, name: unknown, fields: unknown, more?: Fields) => {
    const { apiVersion: _version, kind: _kind, metadata, ...content } = isRecord(fields) ? fields : {};
    const place = { name, namespace: namespace === inTemplate(home) ? undefined : namespace };
    const template = { ...kind, metadata: { ...Object(metadata), ...place }, ...content };
    return { ...more, template, adopt: true, ...(!synchronize && { once: true, keep: true }) };
  };
  if (!synchronize) differences.add("the Graft creates the object again if someone deletes it");

  const from = clone?.name ? clone.namespace : cloneList?.namespace;
  // No copy takes the place of its source.
  if (from && given.namespace && (!clone?.name || clone.name === given.name))
    when.push(`${scope.value(given.namespace).cel} != ${scope.value(from).cel}`);
  if (cloneList?.kinds?.length) {
    return cloneList.kinds.map((typed) => {
      const kind = kindNamed(typed, known);
      const key = kind.kind.toLowerCase();
      sources[key] = {
        ...kind,
        namespace: scope.template(from),
        selector: {},
        ...selectorKeyOf(cloneList.selector),
      };
      return entry(kind, inTemplate("item.metadata.name"), copyOf("item", kind, scope), {
        forEach: `sources.${key}`,
      });
    });
  }
  if (!given.kind || !given.name) refuse("it names no object to generate");
  const kind = given.apiVersion
    ? { apiVersion: given.apiVersion, kind: given.kind }
    : kindNamed(given.kind, known);
  if (!clone?.name) return [entry(kind, scope.template(given.name), scope.template(data))];
  sources.original = { ...kind, ...Object(scope.template(clone)) };
  if (synchronize) differences.add("if the source is deleted, the copies stay");
  return [entry(kind, scope.template(given.name), copyOf("sources.original", kind, scope))];
}

function copyOf(source: string, kind: Kind, { conversion }: Scope): Fields {
  const keys = builtInFields(kind)?.keys?.filter(
    (key) => !/^(apiVersion|kind|metadata|status|stringData)$/.test(key),
  );
  if (!keys)
    conversion.differences.add(
      `the Graft copies only the spec, the labels and the annotations of a ${kind.kind}`,
    );
  const picked = (part: string) => `pick(${source}.metadata.${part}, ['*'])`;
  conversion.differences.add("the keys by which deployment tools track the source are not copied");
  return {
    metadata: {
      labels: inTemplate(
        `${picked("labels")}.transformMap(key, value, !key.startsWith('generate.kyverno.io/'), value)`,
      ),
      annotations: inTemplate(picked("annotations")),
    },
    ...Object.fromEntries((keys ?? ["spec"]).map((key) => [key, inTemplate(`${source}.?${key}`)])),
  };
}
