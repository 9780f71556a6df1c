/** What a plan is asked for, and what the engine knows of the object beyond its fields. */

import type { Fields } from "../../support/json.js";
import type { Created } from "../note/note.js";
import type { Path } from "../paths.js";
import type { Schema } from "../schema/schema.js";

export type Intent = {
  fields: Fields;
  /** List items and map keys that join what is there, in an atomic list or map too. */
  add?: Fields;
  /** As `add`, but before the items that are there. */
  addFirst?: Fields;
  /** Values for wherever no other manager holds one. */
  defaults?: Fields;
  /** Paths that must be absent, whoever set them. */
  retire?: readonly Path[];
  manager: string;
  /** With `yield`, a value that another manager holds is neither changed nor retired. */
  onConflict?: "force" | "yield";
  /** With `restore`, what we overwrite or retire is noted, and returns to its owner when we let go. */
  onRelease?: "remove" | "restore";
  /** What we overwrite or retire at these paths must be noted, even with no `restore`. */
  remember?: readonly Path[];
  /** We own no value that we set. Whoever owned it still does, so their next apply meets no conflict. */
  lends?: boolean;
  /** Notes that the object is one that we created. */
  created?: Omit<Created, "as">;
  /** Names a manager whose values are never taken. Wanting another value there is an error. */
  peerNamed?(manager: string): string | undefined;
  /** A peer of a higher rank takes a value from one of a lower rank, and what it retires stays absent. */
  rankOf?(manager: string): number;
  /** The rule takes the object over. A former tool's fields become ours, and a Secret's data may be overwritten for good. */
  adopts?: boolean;
};

/** What the engine knows beyond the intent. */
export type Circumstances = {
  /** The object does not exist, and the plan creates it. */
  isNew?: boolean;
  /** The object is on its way into the API server, which gives no manager what the plan changes. */
  isAdmitted?: boolean;
  schema?: Schema;
  /** The version that the write goes through. */
  apiVersion?: string;
  /** The only paths that the note may speak for. */
  reach?: readonly Path[];
  /** The object is on its way out, and gains nothing. */
  onlyRemove?: boolean;
  staying?: Staying;
};

/** The server refuses to take back what is at these paths. Unless that `isForGood`, a later release tries again. */
export type Staying = { paths: readonly Path[]; isForGood: boolean };
