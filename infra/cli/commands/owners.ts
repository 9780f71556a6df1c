import { shownValue } from "../../../shared/engine/report/shown.js";
import type { ClusterOptions } from "../../../shared/kube/access/kubeconfig.js";
import type { KubeClient } from "../../../shared/kube/client.js";
import { describe, type KubeObject, refTo } from "../../../shared/kube/objects.js";
import { parseSelector, selectorText } from "../../../shared/kube/selectors.js";
import { formatPath } from "../../../shared/merge/paths.js";
import { printable } from "../../../shared/support/display.js";
import { InputError } from "../../../shared/support/errors.js";
import { clientFor } from "../connect.js";
import type { OutputOptions } from "../options.js";
import { printJson } from "../output/render.js";
import { ownedFields } from "../owners/fields.js";
import { followEdits } from "../owners/follow.js";
import { schemaForNotes } from "../owners/holdings.js";
import { ownerTree } from "../owners/tree.js";
import { resolveKind, resolveObject } from "../subject.js";

export type OwnersOptions = ClusterOptions &
  OutputOptions & {
    namespace?: string;
    allNamespaces?: boolean;
    selector?: string;
    watch?: boolean;
    erased?: boolean;
  };

export async function owners(subject: string, options: OwnersOptions): Promise<void> {
  const { watch, erased, allNamespaces, selector } = options;
  if (erased && !watch)
    throw new InputError("--erased goes with --watch, since the server keeps no record of a removal");
  const isOne = subject.includes("/");
  if (isOne && (allNamespaces || selector))
    throw new InputError("-A and -l go with a kind, and not with KIND/NAME");
  const labels = parseSelector(selector ?? "");
  const client = clientFor(options);

  if (isOne) {
    const { kind, ref } = await resolveObject(subject, { ...options, client });
    const object = await client.get(kind, ref);
    if (!object) throw new Error(`${describe(ref)} does not exist`);
    if (!erased) await printOwners(client, object, { ...options, oneLine: watch });
    if (watch) await followEdits(client, { ...kind, ...ref }, { ...options, labels, known: object });
    return;
  }
  const kind = await resolveKind(subject, client);
  const { namespaced } = await client.discovery.resolve(kind);
  const namespace =
    namespaced && !allNamespaces
      ? (options.namespace ?? (await client.credentials.get()).namespace)
      : undefined;
  if (watch) return followEdits(client, { ...kind, namespace }, { ...options, labels });
  for await (const { items } of client.pages({ ...kind, namespace, labelSelector: selectorText(labels) }))
    for (const object of items) await printOwners(client, object, { ...options, oneLine: true });
}

async function printOwners(
  client: KubeClient,
  object: KubeObject,
  { output, oneLine }: OutputOptions & { oneLine?: boolean },
) {
  const target = refTo(object, object.metadata);
  const fields = ownedFields(object, await schemaForNotes(client, object));
  const listed = fields.map(({ path, value, owners: entries, notedBy }) => ({
    path: formatPath(path),
    value: value === undefined ? undefined : shownValue(target, path, value),
    notedBy,
    managers: entries.map(({ manager, operation, subresource, time }) => ({
      manager,
      operation,
      subresource,
      time,
    })),
  }));
  if (output === "text") console.log(ownerTree(target, fields));
  else if (oneLine) console.log(printable(JSON.stringify({ target, fields: listed })));
  else printJson({ target, fields: listed });
}
