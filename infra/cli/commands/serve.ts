import { Counter, collectDefaultMetrics, Histogram, Registry } from "prom-client";
import { ADMISSIONS } from "../../../functions/index.js";
import type { ReviewOutcome } from "../../../shared/events/function-handler.js";
import type { Handler } from "../../../shared/events/handler.js";
import type { LeftOut } from "../../../shared/rules/admission.js";
import { InputError } from "../../../shared/support/errors.js";
import { fleetFor } from "../../hosts/cluster-access.js";
import { listen } from "../../hosts/listen.js";
import { createLogger } from "../../hosts/logger.js";
import { standaloneHandler } from "../../hosts/standalone.js";
import { reloadingTlsServer } from "../../hosts/tls-server.js";
import { fileTokens, isLoopback, requiringToken } from "../../hosts/tokens.js";
import { type ConnectOptions, connect, functionNamed } from "../connect.js";
import { untilStopped } from "../exit.js";
import { loadFunctions } from "../files/load-functions.js";

export type ServeOptions = ConnectOptions & {
  host: string;
  port: number;
  tlsCert?: string;
  tlsKey?: string;
  tokenFile?: string;
};

export async function serve(typed: string, options: ServeOptions): Promise<void> {
  const { tlsCert, tlsKey } = options;
  if (!tlsCert !== !tlsKey) throw new InputError("--tls-cert and --tls-key go together");
  const tokens = options.tokenFile ? fileTokens(options.tokenFile) : undefined;
  if (!tokens && !isLoopback(options.host))
    throw new InputError(
      `--host ${options.host} needs --token-file, since a caller can learn what the function reads`,
    );
  await tokens?.get();
  const log = createLogger();
  // No cluster of a fleet is needed before its first event.
  const functions = fleetFor(options) ? await loadFunctions(options) : (await connect(options)).functions;
  const definition = functionNamed(typed, [...functions, ...ADMISSIONS]);
  const metrics = "concerns" in definition ? admissionMetrics(definition.name) : undefined;
  const plain = standaloneHandler(definition, functions, options, {
    log,
    mayWatch: true,
    reviewed: metrics?.reviewed,
  });
  const guarded = tokens ? requiringToken(plain, tokens, { isWebhook: "concerns" in definition }) : plain;
  const handler = metrics?.measuring(guarded) ?? guarded;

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

/** A webhook's Prometheus metrics. */
export function admissionMetrics(name: string) {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const reviews = new Counter({
    name: "kubegraft_admission_reviews_total",
    help: "Reviews by outcome.",
    labelNames: ["function", "outcome"],
    registers: [registry],
  });
  const latency = new Histogram({
    name: "kubegraft_admission_latency_seconds",
    help: "From a review's arrival to its answer.",
    labelNames: ["function"],
    buckets: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 5],
    registers: [registry],
  }).labels(name);
  const count = (outcome: ReviewOutcome | "error", by = 1) => reviews.inc({ function: name, outcome }, by);
  const leftOut = new Counter({
    name: "kubegraft_admission_left_out_total",
    help: "Writes that a Graft was left out of, by cause.",
    labelNames: ["namespace", "name", "cause"],
    registers: [registry],
  });
  function reviewed(outcome: ReviewOutcome, grafts: LeftOut[]): void {
    count(outcome);
    for (const { graft, cause } of grafts)
      leftOut.inc({ namespace: graft.namespace ?? "", name: graft.name, cause });
  }
  // A series that starts at 1 would hide its first rise.
  for (const outcome of ["patched", "unchanged", "denied", "failed", "error"] as const) count(outcome, 0);

  const measuring =
    (handler: Handler): Handler =>
    async (request, response) => {
      if (request.url === "/metrics")
        return void response.setHeader("content-type", registry.contentType).end(await registry.metrics());
      const stop = latency.startTimer();
      await handler(request, response);
      stop();
      if (response.statusCode !== 200) count("error");
    };
  return { reviewed, measuring };
}
