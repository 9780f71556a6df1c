import * as z from "zod/mini";
import { ANNOTATIONS, LABELS } from "../../shared/kube/metadata-keys.js";
import { keyGlobs, mirrored } from "../../shared/kube/mirror.js";
import { apiVersion, kindName, resourceName } from "../../shared/kube/names.js";
import { NAMESPACE, sameKind } from "../../shared/kube/objects.js";
import { labelSelector } from "../../shared/kube/selectors.js";
import { defineFunction } from "../../shared/rules/definition.js";
import { OWNER_REFERENCES, parentSource, readParent } from "../../shared/rules/parents.js";
import { defineRule, type Rule } from "../../shared/rules/rule.js";
import { controllersOf, sparingSelectors } from "./selected-labels.js";

const kind = z.object({ apiVersion, kind: kindName, resource: z.optional(resourceName) });

const kinds = z.union(
  [kind, z.array(kind).check(z.minLength(1))],
  "must be a kind, with apiVersion and kind, or a list of them",
);

const given = z
  .object({
    from: kind,
    to: kinds,
    namespaceSelector: z.optional(labelSelector),
    labels: z._default(keyGlobs, []),
    annotations: z._default(keyGlobs, []),
    exclude: z._default(keyGlobs, []),
  })
  .check(
    z.refine(
      ({ from, to }) => !sameKind(from, NAMESPACE) || ![to].flat().some((each) => sameKind(each, NAMESPACE)),
      "cannot go from a Namespace to a Namespace",
    ),
  );

/** A rule of the settings, for one of its kinds. */
type Link = Omit<z.infer<typeof given>, "to"> & { to: z.infer<typeof kind> };

/** Copies chosen labels and annotations from a Namespace to the objects in it, or from an owner to those it controls. */
export const propagate = defineFunction({
  name: "propagate",
  settings: z.object({ rules: z._default(z.array(given), []) }),
  doubts: ({ rules }) =>
    rules.flatMap(({ exclude }, index) =>
      exclude.some((glob) => /^kube-[^/]*$/.test(glob))
        ? {
            path: ["rules", index, "exclude"],
            problem: "holds keys; to leave out a namespace, use namespaceSelector",
          }
        : [],
    ),
  rules({ rules }, { fieldManager }) {
    const links = rules.flatMap((rule) => [rule.to].flat().map((to): Link => ({ ...rule, to })));
    const targets = links
      .map(({ to }) => to)
      .filter((to, index, all) => all.findIndex((other) => sameKind(other, to)) === index);
    // Parents go before their children, so that one pass follows a chain to its end.
    const ordered = targets.toSorted((a, b) => linksInto(a, links).size - linksInto(b, links).size);
    return ordered.map((target) =>
      ruleFor(
        target,
        links.filter(({ to }) => sameKind(to, target)),
        fieldManager,
      ),
    );
  },
});

/** All links to one kind are one rule, since one apply must hold all their keys. */
function ruleFor(target: Link["to"], links: Link[], manager: string): Rule {
  const feeds = links.map(({ from, namespaceSelector: selector, labels, annotations, exclude }) => ({
    parent: parentSource(from, [LABELS, ANNOTATIONS]),
    namespace: selector && { ...parentSource(NAMESPACE, []), selector },
    filters: { labels: { include: labels, exclude }, annotations: { include: annotations, exclude } },
  }));
  const controllers = links.some(({ labels }) => labels.length > 0) ? controllersOf(target) : [];
  return defineRule({
    target: { ...target, reads: [OWNER_REFERENCES] },
    sources: [...feeds.flatMap(({ parent, namespace }) => [parent, namespace ?? []].flat()), ...controllers],
    covers: [LABELS, ANNOTATIONS],
    async want(child, read) {
      const layers = await Promise.all(
        feeds.map(async ({ parent, namespace, filters }) => {
          const [from, chosen] = await Promise.all([
            readParent(parent, child, read),
            !namespace || read(namespace),
          ]);
          return mirrored((chosen && from?.metadata) || {}, filters);
        }),
      );
      const merged = (part: "labels" | "annotations") =>
        Object.assign({}, ...layers.map((layer) => layer[part]));
      const { labels, warnings } = await sparingSelectors(child, merged("labels"), {
        manager,
        controllers,
        read,
      });
      return { fields: { metadata: { labels, annotations: merged("annotations") } }, warnings };
    },
  });
}

function linksInto(child: Link["to"], links: Link[], found = new Set<Link>()): Set<Link> {
  for (const each of links) {
    if (sameKind(each.to, child) && !found.has(each)) linksInto(each.from, links, found.add(each));
  }
  return found;
}
