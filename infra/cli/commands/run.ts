/** `run` and `bridge`: the same bridge, with the functions in this process or behind a sink. */
import { setTimeout as sleep } from "node:timers/promises";
import { Engine } from "../../../shared/invocation/engine.js";
import { type Logger, withFields } from "../../../shared/support/log.js";
import { Bridge } from "../../bridge/bridge.js";
import { parseSink } from "../../bridge/queue/remote-sinks.js";
import { embeddedSink, type Sink } from "../../bridge/queue/sink.js";
import { DRAIN_MS, listen } from "../../hosts/listen.js";
import { createLogger } from "../../hosts/logger.js";
import { fileTokens } from "../../hosts/tokens.js";
import { type Connection, type ConnectOptions, connectAndLoad } from "../connect.js";
import { untilStopped } from "../exit.js";

export type RunOptions = ConnectOptions & {
  resync: number;
  concurrency: number;
  watchTimeout: number;
  host: string;
  port?: number;
};

export async function run(options: RunOptions): Promise<void> {
  const log = withFields(createLogger(), { cluster: options.cluster });
  const connection = await connectAndLoad(options, () => {});
  await watchUntilStopped(
    connection,
    embeddedSink(new Engine(connection.client, connection.settings, log, { cluster: options.cluster })),
    log,
    options,
  );
}

export async function bridge(
  options: RunOptions & { sink: string; tokenFile?: string; clusterName?: string },
): Promise<void> {
  const log = withFields(createLogger(), { cluster: options.cluster });
  const open = parseSink(options.sink, options.tokenFile);
  if (options.tokenFile) await fileTokens(options.tokenFile).get();
  const connection = await connectAndLoad(options, () => {});
  const cluster =
    options.clusterName ?? options.cluster ?? (await connection.client.credentials.get()).cluster;
  await watchUntilStopped(connection, open(cluster), log, options);
}

async function watchUntilStopped(
  { client, settings }: Connection,
  sink: Sink,
  log: Logger,
  options: RunOptions,
): Promise<void> {
  const { resync: resyncMs, concurrency, watchTimeout, host, port } = options;
  const watchSeconds = Math.round(watchTimeout / 1000);
  const running = new Bridge({ client, settings, sink, log, resyncMs, concurrency, watchSeconds });
  const stopped = untilStopped();
  const status =
    port === undefined
      ? undefined
      : await listen((await import("../../bridge/metrics.js")).probesHandler(running), { host, port });
  if (status) log.info({ url: status.url }, `serving /healthz, /readyz and /metrics at ${status.url}`);
  await running.start();
  await stopped;
  log.info({}, "stopping once the work in flight is done");
  await Promise.race([running.stop(), sleep(DRAIN_MS)]);
  await status?.close();
}
