/** Several bundles may restart one workload, or look at one webhook. They write as one manager, so they need one rule there. */

import { type KubeObject, sameKind } from "../../shared/kube/objects.js";
import { overlaid } from "../../shared/merge/combine.js";
import { hasTrace, notePath } from "../../shared/merge/note/note.js";
import { ownedValues } from "../../shared/merge/ownership/extract.js";
import { type Path, pruned, withValue } from "../../shared/merge/paths.js";
import { defineRule, type Rule, type Want, type Watch, type Wish } from "../../shared/rules/rule.js";
import { inScope, watchesOverlap } from "../../shared/rules/scope.js";
import { InputError } from "../../shared/support/errors.js";
import { type Fields, isEmptyMap, sameValue } from "../../shared/support/json.js";

/** `lasting` is what stays as it is on a target, whichever bundle wrote it, and `covers` is where any bundle may have written. */
type Sharing = { manager: string; covers?: Path[]; lasting?(owned: Fields): Fields };

export function together(rules: Rule[], sharing: Sharing): Rule[] {
  const kinds = rules
    .map(({ target }) => target)
    .filter((kind, index, all) => all.findIndex((other) => sameKind(other, kind)) === index);
  return kinds.flatMap((kind) => {
    const ofKind = rules.filter(({ target }) => sameKind(target, kind));
    const isKindWide = ofKind.some(({ target }) => !target.name);
    const groups = new Map(
      ofKind.map((rule) => [
        ofKind.find(({ target }) => isKindWide || watchesOverlap(target, rule.target)),
        rule,
      ]),
    );
    return [...groups.values()].map(({ target }) => {
      const parts = ofKind.filter((rule) => isKindWide || watchesOverlap(rule.target, target));
      return ruleOf(
        parts,
        isKindWide ? { ...target, namespace: undefined, name: undefined } : target,
        sharing,
      );
    });
  });
}

function ruleOf(parts: Rule[], target: Watch, { manager, covers = [], lasting }: Sharing): Rule {
  const partsFor = (object: KubeObject) =>
    parts.filter((part) => inScope(part.target, object.metadata) && part.concerns?.(object) !== false);

  async function merged(object: KubeObject, ask: (part: Rule) => Want | Promise<Want>): Promise<Want> {
    const wants = await Promise.all(
      partsFor(object).map(async (part): Promise<Want> => {
        try {
          return await ask(part);
        } catch (error) {
          if (error instanceof InputError) return { reject: error.message };
          throw error;
        }
      }),
    );
    const wishes = wants.filter((want): want is Wish & { fields: Fields } => "fields" in want);
    const [stalled] = wants.filter((want) => !("fields" in want));
    const asking = wishes.map(({ fields }) => pruned(fields)).filter((fields) => !isEmptyMap(fields));
    if (stalled && asking.length === 0) return stalled;
    if (!lasting && asking.some((fields) => !sameValue(fields, asking[0])))
      return { reject: "two bundles select it, and it can hold the CAs of only one" };

    // One bundle's fault must not stop the others, nor take away what that bundle has written.
    const owned = withValue(ownedValues(object, manager), notePath(manager), undefined);
    return {
      fields: asking.reduce(overlaid, stalled ? owned : (lasting?.(owned) ?? {})),
      warnings: wants.flatMap((want) => ("reject" in want ? want.reject : (want.warnings ?? []))),
      onRelease: lasting && "remove",
      unmatched: !stalled && wishes.every(({ unmatched }) => unmatched),
    };
  }

  return defineRule({
    target: { ...target, reads: parts.flatMap((part) => part.target.reads ?? []) },
    sources: parts.flatMap(({ sources = [] }) => sources),
    covers: [...parts.flatMap((part) => part.covers), ...covers],
    expects: parts.flatMap(({ expects = [] }) => expects),
    guarded: parts.length > 1 || parts.some(({ guarded }) => guarded),
    concerns: target.name ? undefined : (object) => partsFor(object).length > 0 || hasTrace(object, manager),
    want: (object, read) => merged(object, (part) => part.want(object, read)),
    release: (object, read) => merged(object, (part) => part.release?.(object, read) ?? { fields: {} }),
  });
}
