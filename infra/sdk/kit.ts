/** What `kubegraft` means inside a folder that `kubegraft build` makes. */
export { register } from "../hosts/register.js";
export * from "./authoring.js";
