import type { Result } from "../../../shared/engine/report/report.js";
import type { InvokeOptions } from "../../../shared/engine/trigger.js";
import type { Engine } from "../../../shared/invocation/engine.js";
import type { Name, Ref } from "../../../shared/kube/objects.js";

/** Targets for one function, or for one of its Grafts. Only a function in this process uses `writing` and `watched`. */
export type Delivery = Pick<InvokeOptions, "writing" | "watched"> & {
  name: string;
  instance?: Name;
  targets: Ref[];
  traceparent?: string;
};

/** Where the bridge sends targets. */
export interface Sink {
  batchSize: number;
  /** Several processes may receive from it, so a sweep of more targets than this is worth sending in parts. */
  spreadsOver?: number;
  /** Resolves once the receiver has them for certain, with their results if it gives any. */
  publish(delivery: Delivery): Promise<Result[]>;
}

/** The functions in this process. */
export function embeddedSink(engine: Engine): Sink {
  return {
    batchSize: 250,
    publish: async ({ name, instance, targets, writing, watched }) =>
      (await engine.invoke(name, { type: "targets", refs: targets, instance }, { writing, watched })).results,
  };
}
