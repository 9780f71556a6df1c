import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import type { GiveBack } from "../support/budget/fair-pool.js";
import { FairPool } from "../support/budget/fair-pool.js";
import { escaped } from "../support/display.js";
import { messageOf } from "../support/errors.js";
import { MIB } from "../support/files.js";
import { isRecord, sizeOf } from "../support/json.js";
import { bodyOf, isSuccess, retryAfterOf, send, TooLargeError } from "../support/send.js";
import { traced } from "../support/tracing/tracing.js";
import type { Access, Credentials } from "./access/credentials.js";
import { ApiError, ConnectionError, hasStatus } from "./errors.js";
import { ServerClock } from "./server-clock.js";

export type ApiCall = {
  /** For messages: "cannot <doing>: …". */
  doing: string;
  method?: string;
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  accept?: string;
  contentType?: string;
  body?: unknown;
  /** Of the version at hand. If that is still current, the call throws 304. */
  etag?: string;
  aboutSecret?: boolean;
  /** The user to impersonate. */
  as?: string;
  /** A longer answer throws `TooLargeError`. */
  mostBytes?: number;
  /** How long the answer is likely to be, for the process's budget. */
  expectedBytes?: number;
  idleMs?: number;
  signal?: AbortSignal;
  /** Hears that a stream's answer has begun. */
  opened?(): void;
};

export type Answered<T> = { status: number; body: T; bytes: number; etag?: string };

const IDLE_MS = 15_000;
/** The server gives a write 34 s, most of which dead webhooks may use up. */
const WRITE_IDLE_MS = 36_000;

/** Plain JSON to the API server. Throws `ApiError` or `ConnectionError`, and never retries. */
export class Transport {
  readonly clock = new ServerClock();
  private reading = 0;
  private unansweredSince?: number;

  constructor(readonly credentials: Credentials) {}

  /** While a read waits, if only for credentials: how long none has been answered. A write may be slow by itself. */
  get silentMs(): number {
    return this.reading > 0 && this.unansweredSince ? Date.now() - this.unansweredSince : 0;
  }

  call<T>(call: ApiCall): Promise<Answered<T>> {
    const { method = "GET", path } = call;
    const attributes = { "http.request.method": method, "url.path": path };
    return traced(method, { kind: "client", attributes }, async (span) => {
      if (method === "GET") {
        this.reading++;
        this.unansweredSince ??= Date.now();
      }
      try {
        const answer = await this.withinBudget(call, (access) => this.exchange<T>(access, call));
        span.set("http.response.status_code", answer.status);
        return answer;
      } catch (error) {
        if (error instanceof ApiError) span.set("http.response.status_code", error.status);
        // Finding that an object is absent is an answer, not a failure.
        if (!(method === "GET" && (hasStatus(error, 404) || hasStatus(error, 304))))
          span.fail(error instanceof ApiError ? error.discreet : messageOf(error));
        throw error;
      } finally {
        if (method === "GET") this.reading--;
      }
    });
  }

  /** Each account is a tenant, and so is each of our own field managers. Our own reads are one more. */
  private async withinBudget<T>(call: ApiCall, work: (access: Access) => Promise<T>): Promise<T> {
    const access = await this.credentials.get();
    const tenant = `${access.server.host} ${call.as ?? call.query?.fieldManager ?? ""}`;
    const giveBack = await budgetFor(tenant, sizeOf(call.body) + (call.expectedBytes ?? 0));
    return work(access).finally(giveBack);
  }

  private async exchange<T>(access: Access, call: ApiCall): Promise<Answered<T>> {
    const response = await this.start(access, call);
    let bytes = 0;
    response.on("data", (chunk: Buffer) => {
      bytes += chunk.length;
    });
    const body = await bodyOf(response, call.mostBytes).catch((cause: unknown) => {
      if (cause instanceof TooLargeError && call.mostBytes) throw cause;
      broken(access, cause);
    });
    if (!isRecord(body)) broken(access, "its answer is not a JSON object");
    // The API server validated the object against the schema that `T` describes.
    return { status: response.statusCode ?? 0, body: body as T, bytes, etag: response.headers.etag };
  }

  /** The answer's lines. The next is read only when asked for, so a slow reader slows the server. */
  async *lines(call: ApiCall): AsyncGenerator<string> {
    const [access, response] = await this.withinBudget(
      call,
      async (access) => [access, await this.start(access, call)] as const,
    );
    call.opened?.();
    let partial = "";
    try {
      for await (const chunk of response.setEncoding("utf8")) {
        const lines = String(chunk).split("\n");
        lines[0] = partial + lines[0];
        partial = lines.pop() ?? "";
        yield* lines;
      }
    } catch (cause) {
      broken(access, cause);
    }
  }

  private async start(access: Access, call: ApiCall): Promise<IncomingMessage> {
    const query = Object.entries(call.query ?? {})
      .filter(([, value]) => value !== undefined)
      .map(([key, value]) => `${key}=${encodeURIComponent(String(value))}`)
      .join("&");
    const sentAt = performance.now();
    const response = await send(access.server, {
      method: call.method,
      path: `${access.server.pathname.replace(/\/$/, "")}${call.path}${query && `?${query}`}`,
      agent: access.agent,
      headers: headersFor(access, call),
      body: call.body === undefined ? undefined : encode(call.body),
      idleMs: call.idleMs ?? ((call.method ?? "GET") === "GET" ? IDLE_MS : WRITE_IDLE_MS),
      signal: call.signal,
    }).catch((cause: unknown) => broken(access, cause));
    this.unansweredSince = undefined;
    this.clock.heard(response.headers.date, sentAt);
    if (isSuccess(response)) return response;

    if (response.statusCode === 401) this.credentials.refused(access);
    const body = await bodyOf(response).catch((cause: unknown) => broken(access, cause));
    throw new ApiError(call.doing, response.statusCode ?? 0, body, retryAfterOf(response), call);
  }
}

function headersFor({ headers: own, impersonation }: Access, call: ApiCall): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = {
    "user-agent": "kubegraft",
    accept: call.accept ?? "application/json",
  };
  if (call.etag) headers["if-none-match"] = call.etag;
  if (call.body !== undefined) headers["content-type"] = call.contentType ?? "application/json";
  return Object.assign(headers, own, call.as ? { "impersonate-user": call.as } : impersonation);
}

function broken({ server }: Access, cause: unknown): never {
  throw new ConnectionError(`cannot reach the API server at ${server.origin}: ${messageOf(cause)}`, {
    cause,
  });
}

/** The server reads an apply as YAML, which refuses or folds these characters where JSON takes them raw. */
function encode(body: unknown): string {
  return JSON.stringify(body).replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, escaped);
}

const REQUESTS = new FairPool(240);
const BYTES = new FairPool(8 * MIB);

/** A request that is lighter than this is bounded well enough by the count of requests. */
const LIGHT_BYTES = 32 * 1024;

/** Waits until the tenant may have one more request in flight, which sends and receives about this many bytes. */
export async function budgetFor(tenant: string, bytes: number): Promise<GiveBack> {
  const giveBackBytes = bytes > LIGHT_BYTES ? await BYTES.borrow(tenant, bytes) : undefined;
  const giveBackRequest = await REQUESTS.borrow(tenant);
  return () => {
    giveBackRequest();
    giveBackBytes?.();
  };
}
