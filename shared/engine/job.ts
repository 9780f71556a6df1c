import type { LimitFunction } from "p-limit";
import type { KubeClient } from "../kube/client.js";
import type { Section } from "../rules/settings.js";
import type { Logger } from "../support/log.js";
import type { Preview } from "./preview.js";
import type { Reader } from "./reader.js";

/** One invocation's context. With a `preview`, writes go there and not to the cluster. */
export type Job = {
  client: KubeClient;
  section: Section;
  /** Bounds the requests in flight. */
  limit: LimitFunction;
  /** A reader that remembers nothing yet. */
  newReader(): Reader;
  preview?: Preview;
  deadline: number;
  log: Logger;
};
