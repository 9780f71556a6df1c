/** Finds a rule's targets when the caller did not name them. */

import { keyOf, type Ref } from "../kube/objects.js";
import { feedsEveryTarget, isJoined, Routes } from "../rules/routes.js";
import type { Rule } from "../rules/rule.js";
import { declares } from "../rules/scope.js";
import type { Reader } from "./reader.js";

export async function everyTarget(rule: Rule, reader: Reader): Promise<string[]> {
  const routes = new Routes(rule);
  const keys: string[] = [];
  for await (const target of reader.list({ ...rule.target, reads: [] }))
    if (rule.concerns?.(target) ?? true) keys.push(keyOf(target.metadata));
  await learnImplied(routes, rule, reader);
  return [...keys, ...routes.promised];
}

async function learnImplied(routes: Routes, { sources = [] }: Rule, reader: Reader): Promise<void> {
  for (const [position, source] of sources.entries()) {
    if (!source.implies) continue;
    for await (const object of reader.list(source)) routes.route(position, object.metadata, object);
  }
}

/** The changed objects that are the rule's targets, and the targets that the others feed. */
export async function targetsAffectedBy(changed: Ref[], rule: Rule, reader: Reader): Promise<string[]> {
  const touched = (rule.sources ?? []).flatMap((source, position) =>
    changed.filter((ref) => declares(source, ref)).map((ref) => ({ source, position, ref })),
  );
  const routes = new Routes(rule);
  const unplaced: string[] = [];
  const needsJoins = touched.some(({ source }) => isJoined(source));
  if (needsJoins && !touched.some(({ source }) => feedsEveryTarget(source))) {
    if (touched.some(({ source }) => source.via)) await learnImplied(routes, rule, reader);
    for await (const target of reader.list(rule.target)) {
      if (rule.concerns?.(target) === false) continue;
      try {
        routes.rejoin(keyOf(target.metadata), [], routes.joinsOf(target));
      } catch {
        // Its own result will say what is wrong with it.
        unplaced.push(keyOf(target.metadata));
      }
    }
  }
  const reaches = await Promise.all(
    touched.map(async ({ source, position, ref }) =>
      routes.route(position, ref, source.implies && (await reader.get(source, ref))),
    ),
  );
  const own = changed.filter((ref) => declares(rule.target, ref)).map(keyOf);
  return [
    ...own,
    ...(reaches.includes("every") ? await everyTarget(rule, reader) : [...unplaced, ...reaches.flat()]),
  ];
}
