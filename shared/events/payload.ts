/** Payloads in, references out. Whatever else a payload holds is dropped here, unread. */
import * as z from "zod/mini";
import { type Result, resultOfError } from "../engine/report/report.js";
import type { Trigger } from "../engine/trigger.js";
import { isDnsLabel } from "../kube/metadata-keys.js";
import { apiVersion, isPathSegment, kindName } from "../kube/names.js";
import { nameFromKey, type Ref, refTo } from "../kube/objects.js";
import { formatPath, valueAt } from "../merge/paths.js";
import { InputError } from "../support/errors.js";
import { decodeText, MIB, tooLarge } from "../support/files.js";
import { checked } from "../support/issues.js";
import { type Fields, fieldOf, isRecord } from "../support/json.js";

export const MAX_REFERENCES = 1000;
export const MAX_BODY_BYTES = 4 * MIB;

/** A Pub/Sub message inside an Eventarc event holds our own event: three envelopes. */
const MAX_ENVELOPES = 4;

const reference = z.object({
  apiVersion,
  kind: kindName,
  name: z.string().check(z.refine(isPathSegment, "is not a valid object name")),
  namespace: z.nullish(
    z.string().check(z.refine((name) => name === "" || isDnsLabel(name), "is not a valid namespace name")),
  ),
});

export function parseJson(bytes: Uint8Array, what: string): unknown {
  if (bytes.length > MAX_BODY_BYTES) throw tooLarge(what, MAX_BODY_BYTES);
  const text = decodeText(bytes, what);
  if (text.trim() === "") throw new InputError(`${what} is empty`);
  try {
    return JSON.parse(text);
  } catch (cause) {
    // The parser's own message quotes the text, which may be a Secret.
    const position = /position (\d+)/.exec(String(cause))?.[1];
    const at = position ? ` at line ${text.slice(0, Number(position)).split("\n").length}` : "";
    throw new InputError(`${what} is not valid JSON${at}`, { cause });
  }
}

/** Whether Pub/Sub delivered it, directly or through Eventarc. */
export function isPubSubDelivery(body: unknown): boolean {
  const content = fieldOf(body, "specversion") ? fieldOf(body, "data") : body;
  return isRecord(fieldOf(content, "message")) && fieldOf(content, "kind") === undefined;
}

/** No payload asks for a sweep outright: it names the settings as changed. */
export type Payload = Exclude<Trigger, { type: "sweep" }>;

type Named = Pick<Payload, "refs" | "unreadable">;

/** Throws an `InputError` that names the cause. */
export function readPayload(body: unknown, depth = 0): Payload {
  if (depth > MAX_ENVELOPES)
    throw new InputError(`the payload is wrapped in over ${MAX_ENVELOPES} envelopes`);
  if (Array.isArray(body)) return { type: "changed", ...referencesIn(body, []) };
  if (!isRecord(body)) throw unrecognised();
  if (body.specversion !== undefined) {
    const payload = readPayload(cloudEventData(body), depth + 1);
    return typeof body.traceparent === "string" ? { traceparent: body.traceparent, ...payload } : payload;
  }
  if (isPubSubDelivery(body)) return readPayload(messageIn(body), depth + 1);
  if (body.targets !== undefined && body.kind === undefined) {
    if (!Array.isArray(body.targets))
      throw new InputError("the payload's targets must be a list of references");
    return { type: "targets", ...referencesIn(body.targets, ["targets"]), ...instanceIn(body) };
  }
  return { type: "changed", ...changedIn(body) };
}

/** The source of each event in the payload, but for those that give an address there: Eventarc's and Knative's own. */
export function sourcesIn(body: unknown, depth = 0): string[] {
  if (!isRecord(body) || depth > MAX_ENVELOPES) return [];
  if (body.specversion === undefined)
    return isPubSubDelivery(body) ? sourcesIn(messageIn(body), depth + 1) : [];
  const [{ source, type }, data] = [body, cloudEventData(body)];
  const isAddress = isPubSubDelivery(data) || String(type).startsWith("dev.knative.");
  return [...(source === undefined || isAddress ? [] : [String(source)]), ...sourcesIn(data, depth + 1)];
}

function messageIn({ message }: Fields): unknown {
  return decoded(fieldOf(message, "data"), "the Pub/Sub message's data");
}

function instanceIn({ instance }: Fields): Pick<Payload, "instance"> {
  if (instance === undefined) return {};
  const { namespace = "", name } = nameFromKey(typeof instance === "string" ? instance : "");
  if (isDnsLabel(namespace) && isPathSegment(name)) return { instance: { namespace, name } };
  throw new InputError("the payload's instance must be the namespace/name of a Graft");
}

function cloudEventData({ data, data_base64: encoded }: Fields): unknown {
  if (encoded !== undefined) return decoded(encoded, "the CloudEvent's data_base64");
  if (data === undefined || data === null) throw new InputError("the CloudEvent has no data");
  return typeof data === "string" ? parseJson(Buffer.from(data), "the CloudEvent's data") : data;
}

function decoded(data: unknown, what: string): unknown {
  if (typeof data !== "string") throw new InputError(`${what} is missing`);
  if (/[^\w\s+/=-]/.test(data)) throw new InputError(`${what} is not base64`);
  return parseJson(Buffer.from(data, "base64"), what);
}

function changedIn(body: Fields): Named {
  if (body.object !== undefined && body.kind === undefined) {
    if (body.type === "ERROR")
      throw new InputError("the payload is a watch's ERROR event, which names no object");
    return { refs: body.type === "BOOKMARK" ? [] : [referenceIn(body.object, ["object"])] };
  }
  if (Array.isArray(body.items) && typeof body.kind === "string" && body.kind.endsWith("List")) {
    // The items of a typed list, as the API serves it, do not say what they are.
    const implied = body.kind === "List" ? {} : { apiVersion: body.apiVersion, kind: body.kind.slice(0, -4) };
    return referencesIn(body.items, ["items"], implied);
  }
  if (body.kind === undefined && body.apiVersion === undefined) throw unrecognised();
  return { refs: [referenceIn(body, [])] };
}

/** A bad reference among good ones costs only itself. With none that is good, the payload is unreadable. */
function referencesIn(items: unknown[], at: string[], implied: Fields = {}): Named {
  if (items.length > MAX_REFERENCES) {
    throw new InputError(`the payload names ${items.length} objects, over the limit of ${MAX_REFERENCES}`);
  }
  const [refs, unreadable]: [Ref[], Result[]] = [[], []];
  for (const [index, item] of items.entries()) {
    const given = isRecord(item) ? { ...implied, ...item } : item;
    try {
      refs.push(referenceIn(given, [...at, index]));
    } catch (error) {
      unreadable.push(resultOfError(likenessOf(given), error));
    }
  }
  if (refs.length === 0 && unreadable[0]) throw new InputError(unreadable[0].reason);
  return unreadable.length > 0 ? { refs, unreadable } : { refs };
}

/** As much of a bad reference as is text, for its result. */
function likenessOf(given: unknown): Ref {
  const text = (key: string) => {
    const value = fieldOf(given, key) ?? valueAt(given, ["metadata", key]);
    return typeof value === "string" ? value.slice(0, 253) : "";
  };
  return refTo(
    { apiVersion: text("apiVersion"), kind: text("kind") },
    { namespace: text("namespace"), name: text("name") },
  );
}

function referenceIn(value: unknown, at: (string | number)[]): Ref {
  const metadata = fieldOf(value, "metadata");
  const named =
    isRecord(value) && isRecord(metadata)
      ? { ...value, name: metadata.name, namespace: metadata.namespace }
      : value;
  const result = checked(reference, named);
  if (result.ok)
    return refTo(result.data, { name: result.data.name, namespace: result.data.namespace ?? undefined });
  const inMetadata = isRecord(metadata) && String(result.path[0]).startsWith("name");
  throw new InputError(
    `the payload's ${formatPath([...at, ...(inMetadata ? ["metadata"] : []), ...result.path])} ${result.problem}`,
  );
}

function unrecognised(): InputError {
  return new InputError(
    "the payload is not a reference ({apiVersion, kind, name}), an object, a List, a watch event, a CloudEvent or a Pub/Sub message",
  );
}
