import type { Engine } from "../../shared/engine/engine.js";
import type { Result } from "../../shared/engine/report.js";
import type { Name, Ref } from "../../shared/kube/objects.js";

/** Where the bridge sends targets. */
export interface Sink {
  batchSize: number;
  /** Resolves once the receiver has them for certain, with their results if it gives any. */
  publish(functionName: string, targets: Ref[], traceparent?: string, instance?: Name): Promise<Result[]>;
}

/** The functions in this process. */
export function embeddedSink(engine: Engine): Sink {
  return {
    batchSize: 250,
    publish: async (name, refs, _traceparent, instance) =>
      (await engine.invoke(name, { type: "targets", refs, instance })).results,
  };
}
