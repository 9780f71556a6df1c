/** Which cluster a request is about. */
import { quoted } from "../support/display.js";
import { InputError } from "../support/errors.js";
import { queryOf, type Request } from "./handler.js";
import { sourcesIn } from "./payload.js";

export function clusterNamedIn(body: unknown, request: Request): string {
  const { "ce-source": source, "ce-type": type } = request.headers;
  const event = source === undefined ? body : { specversion: "1.0", source, type, data: body };
  return theOneOf(
    [...queryOf(request).getAll("cluster"), ...sourcesIn(event)],
    "add ?cluster=NAME to the URL",
  );
}

export function theOneOf(names: string[], advice: string): string {
  const [name, other] = new Set(names);
  if (name === undefined) throw new InputError(`no cluster is named: ${advice}`);
  if (other !== undefined)
    throw new InputError(`two clusters are named: ${quoted(name)} and ${quoted(other)}`);
  return name;
}
