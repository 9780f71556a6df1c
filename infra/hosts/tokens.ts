import { hash, timingSafeEqual } from "node:crypto";
import { BlockList, isIP } from "node:net";
import type { Handler } from "../../shared/events/handler.js";
import { InputError, messageOf } from "../../shared/support/errors.js";
import { MIB, readTextFile } from "../../shared/support/files.js";

/** Bearer tokens. Ask for each request, since a source rotates them. */
export interface TokenSource {
  get(): Promise<string>;
  /** The last token was refused, so a cached one is no good. */
  refused?(): void;
}

export function fileTokens(path: string): TokenSource {
  return {
    async get() {
      const token = (await readTextFile(path, MIB)).trim();
      if (!/^[!-~]+$/.test(token))
        throw new InputError(`${path} must hold one bearer token, and nothing else`);
      return token;
    },
  };
}

const SCOPES = [
  "https://www.googleapis.com/auth/cloud-platform",
  "https://www.googleapis.com/auth/userinfo.email",
];

/** The workload's own Google identity. The library calls the metadata server by itself, so it loads only on first use. */
export function googleTokens(): TokenSource {
  const load = async () => new (await import("google-auth-library")).GoogleAuth({ scopes: SCOPES });
  let auth: ReturnType<typeof load> | undefined;
  return {
    async get() {
      try {
        auth ??= load();
        const token = await (await auth).getAccessToken();
        if (!token) throw new Error("none was issued");
        return token;
      } catch (cause) {
        auth = undefined;
        throw new Error(`cannot get a Google access token: ${messageOf(cause)}`, { cause });
      }
    },
    refused() {
      auth = undefined;
    },
  };
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

export function isLoopback(host: string): boolean {
  return (
    host === "localhost" || (isIP(host) !== 0 && LOOPBACK.check(host, isIP(host) === 6 ? "ipv6" : "ipv4"))
  );
}

/** A managed API server sends a webhook no credential, so a webhook's token is its path. */
export function requiringToken(handler: Handler, tokens: TokenSource, { isWebhook = false }): Handler {
  return async (request, response) => {
    const given = isWebhook
      ? request.url?.split("?")[0]?.slice(1)
      : /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1];
    // While the file cannot be read, nobody is let in.
    const token = await tokens.get().catch(() => undefined);
    const spellings = token === undefined ? [] : [token, encodeURIComponent(token)];
    if (spellings.some((each) => timingSafeEqual(digestOf(each), digestOf(given ?? ""))))
      return handler(request, response);
    const error = isWebhook ? "this webhook answers only at the path of its token" : "send the bearer token";
    request.resume();
    response.writeHead(isWebhook ? 403 : 401, {
      "content-type": "application/json",
      ...(!isWebhook && { "www-authenticate": "Bearer" }),
    });
    response.end(`${JSON.stringify({ error })}\n`);
  };
}

const digestOf = (text: string) => hash("sha256", text, "buffer");
