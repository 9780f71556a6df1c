/** Finds a rule's targets when the caller named only what changed. The bridge does this from its own index. */
import { type KubeObject, keyOf, type Name, type Ref } from "../kube/objects.js";
import type { Rule, Source } from "../rules/rule.js";
import { declares, feedsEveryTarget, joinKeys, namedTargets } from "../rules/scope.js";
import type { Reader } from "./reader.js";

export async function everyTarget(rule: Rule, reader: Reader): Promise<Name[]> {
  const names = namedTargets(rule);
  for await (const target of reader.list({ ...rule.target, reads: [] })) names.push(nameOf(target));
  for (const source of rule.sources ?? []) {
    if (!source.implies) continue;
    for await (const object of reader.list(source)) names.push(...implied(source, object));
  }
  return names;
}

/** The changed objects that are the rule's targets, and the targets that the others feed. */
export async function targetsAffectedBy(changed: Ref[], rule: Rule, reader: Reader): Promise<Name[]> {
  const touched = (rule.sources ?? [])
    .map((source) => ({ source, refs: changed.filter((ref) => declares(source, ref)) }))
    .filter(({ refs }) => refs.length > 0);
  const own = changed.filter((ref) => declares(rule.target, ref));
  if (touched.some(({ source }) => feedsEveryTarget(source)))
    return [...own, ...(await everyTarget(rule, reader))];
  const fed = await Promise.all(touched.map(({ source, refs }) => targetsFedBy(refs, source, rule, reader)));
  return [...own, ...fed.flat()];
}

async function targetsFedBy(refs: Ref[], source: Source, rule: Rule, reader: Reader): Promise<Name[]> {
  const objects = source.implies ? await Promise.all(refs.map((ref) => reader.get(source, ref))) : [];
  const names = objects.flatMap((object) => implied(source, object));
  if (!source.of) return names;
  const keys = new Set(refs.map(keyOf));
  for await (const target of reader.list(rule.target)) {
    if (joinKeys(source, target).some((key) => keys.has(key))) names.push(nameOf(target));
  }
  return names;
}

function implied(source: Source, object: KubeObject | undefined): Name[] {
  const name = object && source.implies?.(object);
  return name ? [name] : [];
}

function nameOf({ metadata: { namespace, name } }: KubeObject): Name {
  return { namespace, name };
}
