import type { KubeObject } from "../../shared/kube/objects.js";
import { isNoteKey } from "../../shared/merge/note.js";
import { onceFor } from "../../shared/support/memo.js";

/**
 * An object as expressions see it. It has labels and annotations even if they are empty, and nothing that moves with
 * each write, since a rule that read that could never settle.
 */
export const asVariable = onceFor((object: KubeObject) => {
  const {
    resourceVersion: _version,
    generation: _generation,
    managedFields: _fields,
    ...metadata
  } = object.metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => !isNoteKey(key));
  return { ...object, metadata: { labels: {}, ...metadata, annotations: Object.fromEntries(annotations) } };
});
