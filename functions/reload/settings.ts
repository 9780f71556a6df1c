import * as z from "zod/mini";
import { labelKey } from "../../shared/kube/metadata-keys.js";
import { namespaceChoice } from "../../shared/rules/namespace-choice.js";
import { RENAMEABLE } from "./annotations.js";

export const reloadSettings = z.object({
  namespaces: z.prefault(namespaceChoice, {}),
  annotations: z._default(z.partialRecord(z.enum(RENAMEABLE), labelKey), {}),
  all: z._default(z.boolean(), false),
  stamp: z._default(z.enum(["annotation", "stakater"]), "annotation"),
});

export type ReloadSettings = z.output<typeof reloadSettings>;
