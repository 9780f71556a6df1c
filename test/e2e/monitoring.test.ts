/** The chart's alerts and dashboard, with a real Prometheus. */

import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { describe, expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { freePort } from "../../infra/sandbox/waiting.js";
import { graftOf, labelled, onConfigMaps, useGraftCluster, v1 } from "../support/grafts.js";
import { configMap, unique } from "../support/objects.js";
import { post, run, start } from "../support/process.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";
import { available, runs } from "../support/tools.js";

const cluster = useGraftCluster();

const ALERTS = resolve("infra/helm/files/alerts.yaml");

/** For each alert: a series that must fire it, and one that must not. */
const CASES = {
  KubegraftGraftNotReady: ['graft_ready{namespace="a",name="b",reason="Forbidden"}', "0x300", "1x300"],
  KubegraftRolloutHalted: ['rollout_halted{function="graft"}', "1x300", "0x300"],
  KubegraftRemovalsHeld: ['removals_held{function="graft"}', "3x300", "0x300"],
  KubegraftTargetsFailing: ['results_total{function="graft",outcome="rejected"}', "0+1x300", "5x300"],
  KubegraftQueueStuck: ['queue_oldest_seconds{function="graft"}', "301x300", "299x300"],
  KubegraftFieldFight: ['fights_active{function="graft"}', "1x300", "0x300"],
  KubegraftCertificateExpiring: [
    'certificate_expiry_timestamp_seconds{function="tls-config"}',
    "2000000x300",
    "3000000x300",
  ],
  KubegraftSettingsInvalid: ["settings_valid", "0x300", "1x300"],
  KubegraftPaused: ["paused", "1x300", "0x200 1x100"],
  KubegraftWatchRestarting: ['watch_restarts_total{kind="Secret"}', "0+2x300", "0+0.1x300"],
  KubegraftExceptionExpiring: [
    'graft_exception_expiry_timestamp_seconds{namespace="a",name="b"}',
    "600000x300",
    "700000x300",
  ],
  KubegraftBridgeDown: ["settings_valid", "1x200 stale", "1x300"],
  KubegraftWebhookDown: [
    'admission_reviews_total{function="graft-admit",outcome="patched"}',
    "1x200 stale",
    "1x300",
  ],
  KubegraftWebhookFailing: [
    'admission_reviews_total{function="graft-admit",outcome="failed"}',
    "0+1x300",
    "1x300",
  ],
  KubegraftWebhookSlow: [
    'admission_latency_seconds_bucket{function="graft-admit",le="1"}',
    "0x300",
    "0+1x300",
  ],
};

describe.runIf(available("Prometheus", runs("promtool", "--version")))("Prometheus", () => {
  it("fires each alert when it should, and not otherwise", async () => {
    expect(parse(readFileSync(ALERTS, "utf8")).groups[0].rules.map(({ alert }) => alert)).toEqual(
      Object.keys(CASES),
    );
    const slowBuckets = ["2.5", "+Inf"].map((le) => ({
      series: `kubegraft_admission_latency_seconds_bucket{function="graft-admit",le="${le}"}`,
      values: "0+1x300",
    }));
    const tests = Object.entries(CASES).flatMap(([alert, [series, ...runsOfValues]]) =>
      runsOfValues.map((values, index) => ({
        name: `${alert} with ${values}`,
        interval: "1m",
        input_series: [{ series: `kubegraft_${series}`, values }, ...slowBuckets],
        promql_expr_test: [
          {
            expr: `count(ALERTS{alertname="${alert}",alertstate="firing"})`,
            eval_time: "290m",
            exp_samples: index === 0 ? [{ labels: "{}", value: 1 }] : [],
          },
        ],
      })),
    );
    expect(
      await run("promtool", [
        "test",
        "rules",
        scratchFile("test.yaml", stringify({ rule_files: [ALERTS], tests })),
      ]),
    ).toMatchObject({ code: 0, stderr: "" });
  });

  it("scrapes run and the webhook, and each query of the dashboard has data", async () => {
    await cluster.configure({ graft: { admission: {} } });
    const ns = await cluster.namespace();
    const [running, webhook] = [await cluster.run(["--port", "0"]), await cluster.serve("graft-admit")];
    const targets = [(await running.prints(/"url":"http:..([^"]+)"/))[1], new URL(webhook.url).host];
    const config = {
      global: { scrape_interval: "1s" },
      scrape_configs: [{ job_name: "kubegraft", static_configs: [{ targets }] }],
    };
    const address = `127.0.0.1:${await freePort()}`;
    start("prometheus", [
      `--config.file=${scratchFile("prometheus.yaml", config)}`,
      `--storage.tsdb.path=${scratchFolder()}`,
      `--web.listen-address=${address}`,
    ]);
    const except = [{ names: ["busy-*"], until: "2100-01-01", reason: "a test" }];
    await cluster.install(onConfigMaps(ns, { set: labelled({ a: "b" }), except }));
    await cluster.apply(
      graftOf(ns, { match: { kinds: [v1("Secret")] }, set: labelled({ a: "b" }) }, "no-rights"),
    );

    async function valuesOf(query) {
      await cluster.apply(configMap(ns, unique("busy"), {}));
      await post(webhook.url, readFileSync("test/payloads/graft-admit.review.json"));
      const answer = await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)
        .then((response) => response.json())
        .catch(() => {});
      return answer?.data.result.map(({ value }) => Number(value[1])).filter(Number.isFinite) ?? [];
    }
    await expect
      .poll(() => valuesOf(`kubegraft_graft_ready{namespace="${ns}",name="no-rights",reason="Forbidden"}`), {
        interval: 500,
      })
      .toEqual([0]);
    for (const {
      title,
      targets: [{ expr }],
    } of JSON.parse(readFileSync("infra/helm/files/dashboard.json")).panels)
      await expect
        .poll(() => valuesOf(expr.replace("$__rate_interval", "1m")), { interval: 500, message: title })
        .not.toEqual([]);
  });
});
