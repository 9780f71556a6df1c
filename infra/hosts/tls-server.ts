import { readFileSync } from "node:fs";
import { createServer, type Server } from "node:https";
import { createSecureContext } from "node:tls";
import { InputError, messageOf } from "../../shared/support/errors.js";
import type { Logger } from "../../shared/support/log.js";

const POLL_MS = 500;

/** An HTTPS server that follows its certificate's files. A pair that does not match yet leaves the last good one in use. */
export function reloadingTlsServer(certFile: string, keyFile: string, log: Logger): Server {
  function read() {
    try {
      return { cert: readFileSync(certFile, "utf8"), key: readFileSync(keyFile, "utf8") };
    } catch (cause) {
      throw new InputError(`cannot read the TLS certificate or key: ${messageOf(cause)}`, { cause });
    }
  }
  function checked(pair: ReturnType<typeof read>) {
    try {
      if (!pair.cert || !pair.key) throw new Error("a file is empty");
      createSecureContext(pair);
      return pair;
    } catch (cause) {
      throw new InputError(
        `${certFile} and ${keyFile} are not a certificate and its key: ${messageOf(cause)}`,
        { cause },
      );
    }
  }

  let current = checked(read());
  let lastProblem = "";
  const server = createServer(current);
  const poll = setInterval(() => {
    try {
      const pair = read();
      if (pair.cert === current.cert && pair.key === current.key) return;
      server.setSecureContext(checked(pair));
      [current, lastProblem] = [pair, ""];
      log.info({}, `reloaded the certificate ${certFile}`);
    } catch (error) {
      if (messageOf(error) !== lastProblem)
        log.warn({}, `${messageOf(error)}; the last good pair stays in use`);
      lastProblem = messageOf(error);
    }
  }, POLL_MS).unref();
  return server.on("close", () => clearInterval(poll));
}
