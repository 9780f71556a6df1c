import { ADMISSIONS } from "../../../functions/index.js";
import { functionHandler } from "../../../shared/events/function-handler.js";
import { InputError } from "../../../shared/support/errors.js";
import { listen } from "../../hosts/listen.js";
import { createLogger } from "../../hosts/logger.js";
import { reloadingTlsServer } from "../../hosts/tls-server.js";
import { type ConnectOptions, connect, functionNamed } from "../connect.js";
import { untilStopped } from "../signals.js";

export type ServeOptions = ConnectOptions & { host: string; port: number; tlsCert?: string; tlsKey?: string };

export async function serve(typed: string, options: ServeOptions): Promise<void> {
  const { tlsCert, tlsKey } = options;
  if (!tlsCert !== !tlsKey) throw new InputError("--tls-cert and --tls-key go together");
  const log = createLogger();
  const { client, settings, functions } = await connect(options);
  const definition = functionNamed(typed, [...functions, ...ADMISSIONS]);
  const handler = functionHandler(definition, { client, settings }, log, { mayWatch: true });

  const stopped = untilStopped();
  const server = await listen(
    (request, response) => (request.url === "/healthz" ? response.end("ok\n") : handler(request, response)),
    options,
    tlsCert && tlsKey ? reloadingTlsServer(tlsCert, tlsKey, log) : undefined,
  );
  log.info({ url: server.url }, `serving ${definition.name} at ${server.url}`);
  await stopped;
  await server.close();
}
