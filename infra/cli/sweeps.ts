import type { Engine } from "../../shared/invocation/engine.js";
import { keyOf, type Name } from "../../shared/kube/objects.js";
import { runsGrafts } from "../../shared/rulesets/grafts.js";
import type { RuleSet } from "../../shared/rulesets/rule-set.js";
import type { Settings } from "../../shared/rulesets/settings.js";
import { SpecError } from "../../shared/support/errors.js";

/** A function, or one of its Grafts. One that has no `section` is invalid, which its report will say. */
export type Sweep = { name: string; instance?: Name; title: string; section?: RuleSet };

/** In order: each function that is on, and in the place of one that has Grafts, each of those. */
export async function* sweepsOf(
  { grafts }: Engine,
  { sections }: Pick<Settings, "sections">,
): AsyncGenerator<Sweep> {
  for (const [name, section] of sections) {
    const objects = runsGrafts(section) ? await grafts.list().catch(() => []) : [];
    if (objects.length === 0 || !runsGrafts(section)) {
      yield { name, title: name, section };
      continue;
    }
    for (const object of objects) {
      const compiled = await grafts.compile(section, object).catch(() => undefined);
      const own = compiled instanceof SpecError ? undefined : compiled;
      yield { name, instance: object.metadata, title: `${name} ${keyOf(object.metadata)}`, section: own };
    }
  }
}
