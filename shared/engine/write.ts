import type { KubeClient } from "../kube/client.js";
import { hasStatus } from "../kube/errors.js";
import type { Kind } from "../kube/objects.js";
import { type Fields, isFields, withValue } from "../merge/paths.js";
import { type FieldChange, isRemoved } from "../merge/plan.js";
import type { Section } from "../rules/settings.js";
import { InputError } from "../support/errors.js";
import type { Write } from "./decide.js";
import type { Outcome } from "./report.js";

export type WriteContext = {
  client: KubeClient;
  section: Section;
  attempt: number;
  /** Hears of each change once it is stored, since a later step may still fail. */
  stored(changes: FieldChange[]): void;
};

/** Carries out a decision. Any race since the read ends in an error that `isTransient`. */
export async function write(kind: Kind, decision: Write, context: WriteContext): Promise<Outcome> {
  const { client, section, stored } = context;
  const { outcome, live, plan } = decision;
  if (outcome === "deleted") {
    await client.delete(kind, live);
    stored(plan.changes);
    return outcome;
  }

  const retirements = plan.changes.filter(({ path }) => isRemoved(path, plan));
  if (plan.remove.length > 0) {
    // This goes first, while the version that was read is still the current one.
    const guard: Fields = { metadata: { resourceVersion: live.metadata.resourceVersion } };
    const patch = plan.remove.reduce((fields, path) => withValue(fields, path, null), guard);
    await client.mergePatch(kind, live.metadata, patch, section.fieldManager);
    stored(retirements);
    if (!plan.apply) return outcome;
  }

  const { created, object } = await apply(kind, decision, context);
  // The server may store a value in another spelling, such as a quantity, and find nothing to do.
  if (object.metadata.resourceVersion === live.metadata.resourceVersion) return "unchanged";
  stored(plan.changes.filter((change) => !retirements.includes(change)));
  return created ? "created" : "patched";
}

async function apply(kind: Kind, { live, plan }: Write, { client, section, attempt }: WriteContext) {
  const { name, namespace, uid } = live.metadata;
  const { metadata, ...content } = plan.apply ?? {};
  const object = {
    apiVersion: kind.apiVersion,
    kind: kind.kind,
    metadata: { name, namespace, uid, ...(isFields(metadata) ? metadata : {}) },
    ...content,
  };
  // A create is never forced. If another's create won and holds other values, the retry reads it first.
  const force = uid !== undefined && section.onConflict === "force";
  try {
    return await client.apply(kind, object, { fieldManager: section.fieldManager, force });
  } catch (cause) {
    // The first time, the namespace may have been deleted since the read, and the rule may now want nothing.
    if (uid || attempt === 1 || !hasStatus(cause, 404)) throw cause;
    throw new InputError(`the namespace ${namespace} does not exist; create it first`, { cause });
  }
}
