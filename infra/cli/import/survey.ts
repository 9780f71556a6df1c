import type { Fields } from "../../../shared/support/json.js";

/** What reading one peer's traces gives: settings, if the peer is in use, what would differ, and what must be fixed first. */
export type Survey = { settings?: Fields; differences: string[]; faults?: string[] };
