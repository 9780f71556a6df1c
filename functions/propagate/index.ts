import * as z from "zod/mini";
import { ANNOTATIONS, LABELS } from "../../shared/kube/metadata-keys.js";
import { apiVersion, kindName, resourceName } from "../../shared/kube/names.js";
import { NAMESPACE, sameKind } from "../../shared/kube/objects.js";
import { keyGlobs, mirrored } from "../../shared/rules/mirror.js";
import { OWNER_REFERENCES, parentSource, readParent } from "../../shared/rules/parents.js";
import { defineFunction, defineRule, type Rule } from "../../shared/rules/rule.js";
import { sparingSelectors } from "./selected-labels.js";

const kind = z.object({ apiVersion, kind: kindName, resource: z.optional(resourceName) });

const link = z
  .object({ from: kind, to: kind, labels: z._default(keyGlobs, []), annotations: z._default(keyGlobs, []) })
  .check(
    z.refine(
      ({ from, to }) => !sameKind(from, NAMESPACE) || !sameKind(to, NAMESPACE),
      "cannot go from a Namespace to a Namespace",
    ),
  );

type Link = z.infer<typeof link>;

/** Copies chosen labels and annotations from a Namespace to the objects in it, or from an owner to those it controls. */
export const propagate = defineFunction({
  name: "propagate",
  settings: z.object({ rules: z._default(z.array(link), []) }),
  rules({ rules: links }, { fieldManager }) {
    const targets = links
      .map(({ to }) => to)
      .filter((to, index, all) => all.findIndex((other) => sameKind(other, to)) === index);
    // Parents go before their children, so that one pass follows a chain to its end.
    const ordered = targets.toSorted((a, b) => ancestorsOf(a, links).size - ancestorsOf(b, links).size);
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
  const feeds = links.map(({ from, labels, annotations }) => ({
    source: parentSource(from, [LABELS, ANNOTATIONS]),
    filters: { labels: { include: labels }, annotations: { include: annotations } },
  }));
  return defineRule({
    target: { ...target, reads: [OWNER_REFERENCES] },
    sources: feeds.map(({ source }) => source),
    covers: [LABELS, ANNOTATIONS],
    async want(child, read) {
      const layers = await Promise.all(
        feeds.map(async ({ source, filters }) =>
          mirrored((await readParent(source, child, read))?.metadata ?? {}, filters),
        ),
      );
      const merged = (part: "labels" | "annotations") =>
        Object.assign({}, ...layers.map((layer) => layer[part]));
      const { labels, warnings } = sparingSelectors(child, merged("labels"), manager);
      return { fields: { metadata: { labels, annotations: merged("annotations") } }, warnings };
    },
  });
}

function ancestorsOf(child: Link["to"], links: Link[], found = new Set<Link>()): Set<Link> {
  for (const each of links) {
    if (sameKind(each.to, child) && !found.has(each)) ancestorsOf(each.from, links, found.add(each));
  }
  return found;
}
