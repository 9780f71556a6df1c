import type { IncomingMessage, ServerResponse } from "node:http";
import { withFunctions } from "../../functions/index.js";
import type { FunctionDefinition } from "../../shared/rules/definition.js";
import { standaloneHandler } from "../hosts/standalone.js";
import type { ClusterOptions } from "./apply.js";

export type HandlerOptions = ClusterOptions & {
  /** A settings file, in place of the ConfigMap. */
  config?: string;
  /** Your other functions, whose sections are in the same settings. */
  others?: readonly FunctionDefinition[];
};

/** Serves a function. Give the result to functions-framework's `http`, or to Node's `createServer`. */
export function createHandler(
  definition: FunctionDefinition,
  { others = [], ...options }: HandlerOptions = {},
): (request: IncomingMessage, response: ServerResponse) => Promise<void> {
  return standaloneHandler(definition, withFunctions([definition, ...others]), options);
}
