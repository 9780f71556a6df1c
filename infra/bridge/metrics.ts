import type { RequestListener } from "node:http";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { COUNTED_STATES, isReady } from "../../shared/rulesets/graft-status.js";
import type { Bridge } from "./bridge.js";

type Sample = [labels: Record<string, string>, value: number];

/** The bridge's Prometheus metrics. docs/guides/monitoring.md lists them. */
export function metricsOf(bridge: Bridge): Registry {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const named = (name: string, help: string, ...labelNames: string[]) => ({
    name: `kubegraft_${name}`,
    help,
    labelNames,
    registers: [registry],
  });

  const results = new Counter(named("results_total", "Targets by outcome.", "function", "outcome"));
  const published = new Counter(
    named("published_targets_total", "Targets that the sink confirmed.", "function"),
  );
  const outages = new Counter(
    named("publish_failures_total", "Times that the sink was found down.", "function"),
  );
  const restarts = new Counter(named("watch_restarts_total", "Watches that broke or expired.", "kind"));
  const fights = new Counter(
    named("fights_total", "Times that a target was slowed because it did not settle.", "function"),
  );
  const latency = new Histogram({
    ...named("latency_seconds", "From a batch's oldest change to its confirmed delivery.", "function"),
    buckets: [0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600],
  });
  bridge.signals
    .on("published", (name, count, outcomes) => {
      published.inc({ function: name }, count);
      for (const { outcome } of outcomes) results.inc({ function: name, outcome });
    })
    .on("delivered", (name, ms) => latency.observe({ function: name }, ms / 1000))
    .on("sinkDown", (name) => outages.inc({ function: name }))
    .on("watchRestarted", (kind) => restarts.inc({ kind }))
    .on("fight", (name) => fights.inc({ function: name }));

  function gauge(options: ReturnType<typeof named>, samples: () => Sample[]): void {
    new Gauge({
      ...options,
      collect() {
        this.reset();
        for (const [labels, value] of samples()) this.set(labels, value);
      },
    });
  }
  type Standing = ReturnType<Bridge["standing"]>[number];
  const byFunction = (measure: (each: Standing) => number) => () =>
    bridge
      .standing()
      .map((each): Sample => [{ function: each.name }, measure(each)])
      .filter(([, value]) => Number.isFinite(value));

  gauge(
    named("queue_depth", "Targets that wait or are in flight.", "function"),
    byFunction(({ depth }) => depth),
  );
  gauge(
    named("queue_oldest_seconds", "How long the oldest of them has waited.", "function"),
    byFunction(({ oldestAgeMs }) => oldestAgeMs / 1000),
  );
  gauge(
    named("fights_active", "Targets that are not settling now.", "function"),
    byFunction((each) => each.fights),
  );
  gauge(
    named(
      "certificate_expiry_timestamp_seconds",
      "When the first certificate of the record expires.",
      "function",
    ),
    byFunction(({ expires }) => expires / 1000),
  );
  gauge(
    named("removals_held", "Targets whose removals the brake holds.", "function"),
    byFunction(({ held }) => held),
  );
  gauge(
    named("rollout_in_flight", "Targets that are changed and not yet proven.", "function"),
    byFunction(({ inFlight }) => inFlight),
  );
  gauge(
    named("rollout_waiting", "Targets that wait for their turn.", "function"),
    byFunction(({ waiting }) => waiting),
  );
  gauge(
    named("rollout_halted", "Rollouts that are halted or undone.", "function"),
    byFunction(({ halted }) => halted),
  );
  gauge(named("graft_ready", "1 if the Graft is ready.", "namespace", "name", "reason"), () =>
    bridge.grafts().map(({ labels, reason }) => [{ ...labels, reason }, Number(isReady(reason))]),
  );
  gauge(named("graft_targets", "A Graft's targets, by state.", "namespace", "name", "state"), () =>
    bridge
      .grafts()
      .flatMap(({ labels, status }) =>
        COUNTED_STATES.map((state): Sample => [{ ...labels, state }, status[state] ?? 0]),
      ),
  );
  gauge(
    named(
      "graft_exception_expiry_timestamp_seconds",
      "When a Graft's next exception expires.",
      "namespace",
      "name",
    ),
    () =>
      bridge
        .grafts()
        .flatMap(({ labels, nextExpiry }): Sample[] =>
          nextExpiry < Infinity ? [[labels, nextExpiry / 1000]] : [],
        ),
  );
  gauge(
    named(
      "graft_rollout_targets",
      "The targets in a Graft's rollout, by state.",
      "namespace",
      "name",
      "state",
    ),
    () =>
      bridge
        .grafts()
        .flatMap(({ labels, status: { rollout } }) =>
          Object.entries(
            rollout
              ? { in_flight: rollout.inFlight, waiting: rollout.waiting, failed: rollout.failed?.length }
              : {},
          ).map(([state, count = 0]): Sample => [{ ...labels, state }, count]),
        ),
  );
  gauge(named("settings_valid", "1 if the settings are valid."), () => [[{}, Number(bridge.settingsValid)]]);
  gauge(named("paused", "1 if the settings are paused."), () => [[{}, Number(bridge.paused)]]);
  return registry;
}

/** Liveness does not depend on the cluster or the sink, since a restart would fix neither. */
export function probesHandler(bridge: Bridge): RequestListener {
  const metrics = metricsOf(bridge);
  return async (request, response) => {
    const path = request.url?.split("?")[0];
    if (path === "/healthz") response.end("ok\n");
    else if (path === "/readyz")
      response.writeHead(bridge.ready ? 200 : 503).end(bridge.ready ? "ok\n" : "a watch is not up\n");
    else if (path === "/metrics")
      response.setHeader("content-type", metrics.contentType).end(await metrics.metrics());
    else response.writeHead(404).end("try /healthz, /readyz or /metrics\n");
  };
}
