import { idOf, type KubeObject, NAMESPACE, type Ref, sameKind } from "../kube/objects.js";
import { type FieldChange, withChanges } from "../merge/plan.js";
import type { Watch } from "../rules/rule.js";
import { declares } from "../rules/scope.js";

/** An object that is yet to be created, with what the server gives every new one. */
export function blankObject({ apiVersion, kind, ...name }: Ref): KubeObject {
  const isNamespace = sameKind({ apiVersion, kind }, NAMESPACE);
  const labels = isNamespace ? { labels: { "kubernetes.io/metadata.name": name.name } } : {};
  return { apiVersion, kind, metadata: { ...name, ...labels } };
}

/** The writes that a dry run has planned, laid over what it reads so that later rules see them. */
export class Preview {
  private readonly planned = new Map<string, { ref: Ref; changes: FieldChange[]; action: string }>();

  record(ref: Ref, action: "created" | "patched" | "deleted", changes: FieldChange[]): void {
    const earlier = this.planned.get(idOf(ref));
    this.planned.set(idOf(ref), {
      ref,
      action: action === "patched" && earlier ? earlier.action : action,
      changes: [...(earlier?.changes ?? []), ...changes],
    });
  }

  over(ref: Ref, live: KubeObject | undefined): KubeObject | undefined {
    const plan = this.planned.get(idOf(ref));
    if (!plan) return live;
    if (plan.action === "deleted") return undefined;
    const base = live ?? (plan.action === "created" ? blankObject(ref) : undefined);
    // Planned changes never touch an object's identity, so it is still a whole object.
    return base && (withChanges(base, plan.changes) as KubeObject);
  }

  created(watch: Watch): KubeObject[] {
    return [...this.planned.values()]
      .filter(({ ref, action }) => action === "created" && declares(watch, ref))
      .flatMap(({ ref }) => this.over(ref, undefined) ?? []);
  }
}
