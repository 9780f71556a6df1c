import { ANNOTATIONS, LABELS } from "../../shared/kube/metadata-keys.js";
import { NAMESPACE } from "../../shared/kube/objects.js";
import { pathsReadBy, selects } from "../../shared/kube/selectors.js";
import { type Path, valueAt, withValue } from "../../shared/merge/paths.js";
import { defineFunction } from "../../shared/rules/definition.js";
import { defineRule } from "../../shared/rules/rule.js";
import { matchesGlob } from "../../shared/support/glob.js";
import type { Fields } from "../../shared/support/json.js";
import { type NamespaceRule, settings } from "./settings.js";

/** Keeps chosen labels and annotations on namespaces, and creates the namespaces that must exist. */
export const namespaceMetadata = defineFunction({
  name: "namespace-metadata",
  settings,
  rules: ({ rules }) => [
    defineRule({
      // Every namespace is a target, so that one that has stopped matching still loses our keys.
      target: {
        ...NAMESPACE,
        reads: rules.flatMap(({ selector }) => (selector ? pathsReadBy(selector) : [])),
      },
      covers: [LABELS, ANNOTATIONS],
      retires: rules.flatMap(removedBy),
      creates: rules.flatMap(({ name, create }) => (name && create ? [{ name }] : [])),
      expects: rules.flatMap(({ name }) => (name && !name.includes("*") ? [{ name }] : [])),
      want({ metadata }) {
        const matching = rules.filter(
          ({ name = "", selector, exclude }) =>
            (selector ? selects(selector, metadata.labels) : matchesGlob(name, metadata.name)) &&
            !exclude.some((glob) => matchesGlob(glob, metadata.name)),
        );
        const fields = matching.reduce(layered, {});
        return {
          fields,
          retire: matching.flatMap(removedBy).filter((path) => valueAt(fields, path) === undefined),
        };
      },
    }),
  ],
});

function removedBy({ removeLabels, removeAnnotations }: NamespaceRule): Path[] {
  return [
    ...removeLabels.map((key) => [...LABELS, key]),
    ...removeAnnotations.map((key) => [...ANNOTATIONS, key]),
  ];
}

/** The later rule wins on a key, whether it sets the key or removes it. */
function layered(earlier: Fields, rule: NamespaceRule): Fields {
  const kept = removedBy(rule).reduce((fields, path) => withValue(fields, path, undefined), earlier);
  const over = (path: Path, keys: Fields) => Object.assign({}, valueAt(kept, path), keys);
  return {
    metadata: { labels: over(LABELS, rule.labels), annotations: over(ANNOTATIONS, rule.annotations) },
  };
}
