/** The package's public API. What is exported here is kept working in every later release. */
export * from "./authoring.js";
export { type Sandbox, type SandboxOptions, startSandbox } from "./sandbox.js";
export { createHandler, type HandlerOptions } from "./serve.js";
