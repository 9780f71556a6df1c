import type { KubeObject, Name, Ref } from "../kube/objects.js";
import type { Preview } from "./read/preview.js";
import type { Result } from "./report/report.js";

export type Trigger = {
  traceparent?: string;
  /** For a function that has Grafts: only this one. */
  instance?: Name;
} & (
  | {
      /** The bridge names `targets`. People and other tools name what `changed`, and the rules are followed from there. */
      type: "targets" | "changed";
      refs: Ref[];
      /** The sender's references that name no object. Each costs only itself. */
      unreadable?: Result[];
    }
  | { type: "sweep"; refs?: undefined; unreadable?: undefined }
);

/** The versions that one target's write made. It is `right` if the last is as planned, and the rule wants no more of it. */
export type WriteAnswer = { versions: (string | undefined)[]; right: boolean };

/** Hears of each write as it starts. `written` never rejects. */
export type WriteListener = (target: Ref, written: Promise<WriteAnswer>) => void;

export type InvokeOptions = {
  /** Makes it a dry run. Share one between invocations so that each sees what the earlier ones planned. */
  preview?: Preview;
  /** A person has let this invocation's removals go, so the brake is not asked. */
  approved?: boolean;
  /** Restarts go at once, for a cluster in which nothing runs. */
  unpaced?: boolean;
  /** No retry or write starts after this time. */
  deadline?: number;
  progress?(done: number, found: number): void;
  writing?: WriteListener;
  /** For a resync of one Graft: that Graft, from a bridge in this process whose watches for it are all up. */
  watched?: KubeObject;
};
