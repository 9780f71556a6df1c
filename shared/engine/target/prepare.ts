/** Gives the planner what only the cluster knows: the kind's schema, if it asks for that, and the version to write through. */

import type { KubeClient } from "../../kube/client.js";
import type { Ref } from "../../kube/objects.js";
import { groupOf, type Kind, type KubeObject } from "../../kube/objects.js";
import { isMetadata } from "../../merge/paths.js";
import type { Intent, Staying } from "../../merge/plan/intent.js";
import { type Plan, type Planned, planWrite, released } from "../../merge/plan/plan.js";
import type { Schema } from "../../merge/schema/schema.js";
import { checkCoverage, coveringOwned, reachOf } from "../../rules/coverage.js";
import type { AdmissionRequest, HashKey, Rule } from "../../rules/rule.js";
import { plannedTarget } from "../../rules/scope.js";
import type { RuleSet } from "../../rulesets/rule-set.js";
import { inTurn } from "../../support/budget/turns.js";
import { blankObject } from "../read/preview.js";
import type { Reader } from "../read/reader.js";

/** The object that is decided about. A `new` one is to be created, and an `admitted` one is on its way into the API server. */
export type Subject = {
  is: "stored" | "new" | "admitted";
  object: KubeObject;
  request?: AdmissionRequest;
  /** What an admitted update replaces. */
  stored?: KubeObject;
};

/** All that deciding needs. The client is asked only for schemas and versions. */
export type Deciding = {
  client: KubeClient;
  ruleSet: RuleSet;
  hashKey?(): Promise<HashKey>;
  /** Whether the Graft that writes under this manager name no longer exists. */
  isGone?(manager: string): Promise<boolean>;
};

export type Prepared = {
  isNew: boolean;
  planned: Planned;
  plan: Plan;
  rule: Rule;
  live: KubeObject;
  intent: Intent;
  /** The kind, in the version that the write goes through. */
  through: Kind;
  /** The rule writes more than metadata, so a write's answer must be the whole object. */
  fullAnswer: boolean;
  schema?: Schema;
};

/** Rules whose plans have needed the schema. Their other targets most likely will, so no guess is tried first. */
const needingSchema = new WeakSet<Rule>();

export async function prepare(
  { client }: Deciding,
  rule: Rule,
  { is, object: live }: Subject,
  intent: Intent,
  staying?: Staying,
): Promise<Prepared> {
  const isNew = is === "new";
  const { target } = rule;
  const reach = reachOf(rule).writes;
  const onlyMetadata = reach.every(isMetadata);
  const preferred =
    is === "stored" && mayHaveOtherVersions(live, target)
      ? await client.discovery.preferredVersion(target)
      : target.apiVersion;
  // Metadata is the same in every version. A write through an older one drops the fields that it lacks.
  const through = onlyMetadata ? { ...target, apiVersion: preferred } : target;
  const onlyRemove = Boolean(live.metadata.deletionTimestamp);
  const planWith = (schema?: Schema) =>
    inTurn(client.tenant, () =>
      planWrite(live, intent, {
        isNew,
        isAdmitted: is === "admitted",
        schema,
        reach,
        onlyRemove,
        staying,
        apiVersion: through.apiVersion,
      }),
    );

  let [planned, schema]: [Planned?, Schema?] = [];
  try {
    if (!needingSchema.has(rule)) planned = await planWith();
  } catch (error) {
    // It may be the guess that is wrong.
    if (onlyMetadata) throw error;
  }
  if (!planned || (planned.needsSchema && !onlyMetadata)) {
    schema = await client.schemas.of(target);
    planned = await planWith(schema);
    needingSchema.add(rule);
  }
  checkCoverage(rule, live, intent, planned.leaves);
  if (through.apiVersion !== preferred) {
    planned.plan.warnings.push(
      `the rule writes through ${target.apiVersion}, which may drop others' fields that only ${preferred} has; move it to ${preferred}`,
    );
  }
  return {
    isNew,
    planned,
    plan: planned.plan,
    rule,
    live,
    intent,
    through,
    fullAnswer: !onlyMetadata,
    schema,
  };
}

/** Each manager's entry names the version that it wrote, so most objects need no discovery. */
function mayHaveOtherVersions(
  { metadata: { managedFields = [] } }: KubeObject,
  { apiVersion }: Kind,
): boolean {
  if (managedFields.length === 0) return groupOf(apiVersion).includes(".");
  return managedFields.some((entry) => entry.apiVersion !== apiVersion);
}

/** The object as a release that restores would leave it. */
export async function withoutOurs({ client, ruleSet }: Deciding, object: KubeObject): Promise<KubeObject> {
  const release = (schema?: Schema) =>
    inTurn(client.tenant, () => released(object, ruleSet.fieldManager, schema));
  const guess = await release();
  return guess.needsSchema ? (await release(await client.schemas.of(object))).object : guess.object;
}

/** The plan for the same intent, once the object has been stored as given. */
export function preparedAgain(
  context: Deciding,
  { rule, intent }: Prepared,
  object: KubeObject,
  staying?: Staying,
): Promise<Prepared> {
  return prepare(context, rule, { is: "stored", object }, intent, staying);
}

/** Reads a target for a rule. A Graft's rule comes back widened, so that it also releases what an earlier spec left there. */
export async function readTarget(
  { instance, fieldManager }: RuleSet,
  declared: Rule,
  ref: Ref,
  reader: Reader,
): Promise<{ rule: Rule; subject: Subject }> {
  const first = await reader.get(plannedTarget(declared), ref);
  const rule = first && instance ? coveringOwned(declared, first, fieldManager) : declared;
  const object = rule === declared ? first : await reader.get(plannedTarget(rule), ref);
  return { rule, subject: object ? { is: "stored", object } : { is: "new", object: blankObject(ref) } };
}
