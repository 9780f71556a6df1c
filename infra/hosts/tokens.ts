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
