/** Plays one test's steps on a throwaway API server. */

import { isWrite, needsAttention, type Result } from "../../../shared/engine/report/report.js";
import { Engine } from "../../../shared/invocation/engine.js";
import type { KubeClient } from "../../../shared/kube/client.js";
import { hasStatus } from "../../../shared/kube/errors.js";
import { describe, refTo } from "../../../shared/kube/objects.js";
import { retrying } from "../../../shared/kube/retry.js";
import { formatPath } from "../../../shared/merge/paths.js";
import { asStored } from "../../../shared/merge/schema/string-data.js";
import type { FunctionDefinition } from "../../../shared/rules/definition.js";
import { requireValid } from "../../../shared/rulesets/settings.js";
import { InputError } from "../../../shared/support/errors.js";
import { fieldOf, isEmptyMap, isRecord } from "../../../shared/support/json.js";
import { silent } from "../../../shared/support/log.js";
import { settingsPlace } from "../../hosts/environment.js";
import { applyAs, deleteAs, isCrd, scoped } from "../../sandbox/as-kubectl.js";
import type { Manifest } from "../files/manifests.js";
import { SettingsWithGrafts } from "../graft-settings.js";
import { sweepsOf } from "../sweeps.js";
import { admitOn, blame, isAdmitting, launchThrowaway } from "../throwaway.js";
import type { Step } from "./test-file.js";

export type Miss = { line: number; object?: string; problems: string[] };

/** `notes` are what the last sweeps rejected or skipped with a warning. An `error` is why a step could not be taken. */
export type TestResult = { misses: Miss[]; notes: string[]; error?: string };

const MOST_SWEEPS = 10;

export async function play(steps: Step[], functions: readonly FunctionDefinition[]): Promise<TestResult> {
  const applied = steps.flatMap(({ verb, manifests }) => (verb === "apply" ? manifests : []));
  const { client, plane } = await launchThrowaway(applied);
  const settings = new SettingsWithGrafts(client, functions, { ...settingsPlace(), file: undefined });
  const engine = new Engine(client, settings, undefined, { asCaller: true });
  const [misses, notes]: [Miss[], Set<string>] = [[], new Set()];
  const log = { ...silent, warn: (_fields: object, message: string) => void notes.add(message) };
  try {
    if (applied.some(({ object }) => isAdmitting(object)))
      await admitOn({ client, plane }, { settings, log });
    for (const step of steps) {
      if (step.verb === "expect" || step.verb === "absent") {
        for (const manifest of step.manifests) misses.push(...(await missesOf(client, step, manifest)));
        continue;
      }
      // What follows a miss would only repeat it.
      if (misses.length > 0) break;
      await change(client, step);
      const results = await settle(engine);
      for (const result of results.filter(
        (each) => needsAttention(each) || (each.reason && each.warnings.length > 0),
      ))
        notes.add(`line ${step.line}: ${describe(result.target)} ${result.outcome}: ${result.reason}`);
      const restless = results
        .filter(isWrite)
        .map(
          ({ target, changes }) =>
            `${describe(target)} keeps changing at ${changes.map(({ path }) => path).join(", ")}`,
        );
      if (restless.length > 0)
        misses.push({
          line: step.line,
          problems: [`it does not settle in ${MOST_SWEEPS} sweeps`, ...restless.slice(0, 5)],
        });
    }
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { misses, notes: [...notes], error: error.message };
  } finally {
    await plane.stop();
  }
  return { misses, notes: [...notes] };
}

async function change(client: KubeClient, { verb, as, manifests }: Step): Promise<void> {
  const crdsFirst = manifests.toSorted((a, b) => Number(isCrd(b.object)) - Number(isCrd(a.object)));
  for (const manifest of verb === "apply" ? crdsFirst : manifests) {
    await retrying(() =>
      verb === "apply" ? applyAs(client, manifest.object, as) : deleteAs(client, manifest.object),
    ).catch((error: unknown) => {
      const isPartial = hasStatus(error, 422) && error.says("Required value");
      throw blame(
        manifest,
        isPartial
          ? `${error.message}. To change only a part of an object, give the step its own "as"`
          : error,
      );
    });
  }
}

/** The results of the first sweep that writes nothing, or else of the last. */
async function settle(engine: Engine): Promise<Result[]> {
  for (let round = 1; ; round++) {
    const results: Result[] = [];
    for await (const { name, instance } of sweepsOf(engine, requireValid(await engine.settings.load())))
      results.push(...(await engine.sweep(name, { instance, unpaced: true })).results);
    if (round === MOST_SWEEPS || !results.some(isWrite)) return results;
  }
}

async function missesOf(
  client: KubeClient,
  { verb, line, exact }: Step,
  manifest: Manifest,
): Promise<Miss[]> {
  const expected = await scoped(client, manifest.object).catch((error: unknown) =>
    Promise.reject(blame(manifest, error)),
  );
  const { apiVersion, kind, metadata } = expected;
  // One that is to be absent, and names no namespace, may be in none.
  const namespace = verb === "absent" && !manifest.object.metadata.namespace ? undefined : metadata.namespace;
  const [found] = (
    await retrying(() => client.page({ apiVersion, kind, namespace, name: metadata.name }, 500))
  ).items;
  const object = describe(refTo(expected, (found ?? expected).metadata));
  if (verb === "absent") return found ? [{ line, object, problems: ["it exists"] }] : [];
  const problems = found
    ? differences(asStored(expected, JSON.parse(JSON.stringify(expected))), found, [], exact)
    : ["it does not exist"];
  return problems.length > 0 ? [{ line, object, problems }] : [];
}

type At = (string | number)[];

/** What is expected is a subset: of a map's keys, and of a list's items, in any order. `null` means absent. With `exact`, a list must have just its items, in their order. */
export function differences(expected: unknown, actual: unknown, at: At = [], exact = false): string[] {
  const found = actual ?? undefined;
  const miss = [`${formatPath(at)}: expected ${shown(expected)}, found ${shown(found)}`];
  if (expected === null) return found === undefined ? [] : miss;
  if (Array.isArray(expected)) {
    const items = found ?? [];
    if (!Array.isArray(items) || (expected.length === 0 && items.length > 0)) return miss;
    if (exact)
      return items.length === expected.length
        ? expected.flatMap((item, index) => differences(item, items[index], [...at, index], exact))
        : miss;
    return expected.flatMap((item, index) => inList(item, items, [...at, index]));
  }
  if (!isRecord(expected)) return expected === found ? [] : miss;
  if (isEmptyMap(expected) ? !isRecord(found) : found !== undefined && !isRecord(found)) return miss;
  return Object.entries(expected).flatMap(([key, child]) =>
    differences(child, fieldOf(found, key), [...at, key], exact),
  );
}

/** An item with a name is compared with the one of that name. */
function inList(expected: unknown, items: unknown[], at: At): string[] {
  if (items.some((item) => differences(expected, item).length === 0)) return [];
  const key = ["name", "type"].find((each) => fieldOf(expected, each) !== undefined);
  const namesake = key && items.find((item) => fieldOf(item, key) === fieldOf(expected, key));
  if (namesake) return differences(expected, namesake, at);
  return [`${formatPath(at.slice(0, -1))}: expected an item ${shown(expected)}, found ${shown(items)}`];
}

function shown(value: unknown): string {
  const text = value === undefined || value === null ? "nothing" : JSON.stringify(value);
  return text.length > 400 ? `${text.slice(0, 400)}…` : text;
}
