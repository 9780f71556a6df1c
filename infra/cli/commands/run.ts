import { Engine } from "../../../shared/reconcile/engine.js";
import { createLogger } from "../../../shared/telemetry/log.js";
import { Bridge } from "../../bridge/bridge.js";
import { embeddedSink } from "../../bridge/sink.js";
import { type ConnectOptions, connectAndLoad } from "../connect.js";
import { untilStopped } from "../signals.js";

export type RunOptions = ConnectOptions & { resync: number; concurrency: number; watchTimeout: number };

export async function run(options: RunOptions): Promise<void> {
  const log = createLogger();
  const { client, settings } = await connectAndLoad(options);
  const sink = embeddedSink(new Engine(client, settings, log));
  const { resync: resyncMs, concurrency, watchTimeout } = options;
  const watchSeconds = Math.round(watchTimeout / 1000);
  const bridge = new Bridge({ client, settings, sink, log, resyncMs, concurrency, watchSeconds });
  const stopped = untilStopped();
  await bridge.start();
  await stopped;
  log.info({}, "stopping once the work in flight is done");
  await bridge.stop();
}
