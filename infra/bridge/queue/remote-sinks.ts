import { randomUUID } from "node:crypto";
import { reportIn } from "../../../shared/events/report-schema.js";
import { keyOf, type Name, type Ref } from "../../../shared/kube/objects.js";
import { InputError } from "../../../shared/support/errors.js";
import { fieldOf } from "../../../shared/support/json.js";
import { httpUrl, postJson } from "../../hosts/post.js";
import { fileTokens, googleTokens, type TokenSource } from "../../hosts/tokens.js";
import type { Sink } from "./sink.js";

/** Small enough that one invocation ends well inside its deadline, and that a fan-out spreads over processes. */
const TARGETS_PER_EVENT = 250;

type Sender = { cluster: string; tokens?: TokenSource };

/** Publishes to the topic `<prefix>-<function>` over REST. */
export function pubSubSink({
  api,
  project,
  prefix,
  cluster,
  tokens,
}: Sender & { api: URL; project: string; prefix: string }): Sink {
  return {
    batchSize: 4 * TARGETS_PER_EVENT,
    spreadsOver: TARGETS_PER_EVENT,
    async publish({ name, instance, targets, traceparent }) {
      const messages = [];
      for (let start = 0; start < targets.length; start += TARGETS_PER_EVENT) {
        const event = reconcileEvent(
          cluster,
          name,
          targets.slice(start, start + TARGETS_PER_EVENT),
          traceparent,
          instance,
        );
        const data = Buffer.from(JSON.stringify(event)).toString("base64");
        messages.push({ data, attributes: { "content-type": CLOUD_EVENT_JSON } });
      }
      const url = new URL(`/v1/projects/${project}/topics/${prefix}-${name}:publish`, api);
      const { ok, body, refusal } = await postJson(url, { messages }, { tokens });
      const confirmed = fieldOf(body, "messageIds");
      if (!ok) throw new Error(refusal);
      if (!Array.isArray(confirmed) || confirmed.length !== messages.length)
        throw new Error(`${refusal}, and confirmed no message`);
      return [];
    },
  };
}

/** Posts structured CloudEvents to a function, which answers with a report, or to a broker, which only accepts them. */
export function httpSink({ template, cluster, tokens }: Sender & { template: string }): Sink {
  return {
    batchSize: TARGETS_PER_EVENT,
    spreadsOver: TARGETS_PER_EVENT,
    async publish({ name, instance, targets, traceparent }) {
      const url = new URL(template.replaceAll("{function}", name));
      const event = reconcileEvent(cluster, name, targets, traceparent, instance);
      const { ok, body, refusal } = await postJson(url, event, { tokens, contentType: CLOUD_EVENT_JSON });
      const report = reportIn(body);
      if (report && report.function !== name)
        throw new Error(`${refusal} as ${report.function}, not as ${name}`);
      if (!ok && !report?.results.some(({ outcome }) => outcome === "failed")) throw new Error(refusal);
      return report?.results ?? [];
    },
  };
}

/** Checks `--sink` at once, and returns how to open it once the cluster's name is known. */
export function parseSink(given: string, tokenFile?: string): (cluster: string) => Sink {
  const tokens = tokenFile ? fileTokens(tokenFile) : undefined;
  const [, project, prefix] = /^pubsub:\/\/([a-z\d][a-z\d.:-]*)\/([A-Za-z][\w.~+-]*)$/.exec(given) ?? [];
  if (project && prefix) {
    const emulator = process.env.PUBSUB_EMULATOR_HOST;
    const api = httpUrl(
      emulator ? emulator.replace(/^(?!https?:\/\/)/, "http://") : "https://pubsub.googleapis.com",
      "PUBSUB_EMULATOR_HOST",
    );
    return (cluster) =>
      pubSubSink({
        api,
        project,
        prefix,
        cluster,
        tokens: tokens ?? (emulator ? undefined : googleTokens()),
      });
  }
  if (!/^https?:\/\//.test(given) || !URL.canParse(given.replaceAll("{function}", "function"))) {
    throw new InputError(`--sink must be pubsub://PROJECT/PREFIX, or an HTTP URL, not "${given}"`);
  }
  return (cluster) => httpSink({ template: given, cluster, tokens });
}

export const CLOUD_EVENT_JSON = "application/cloudevents+json";

/** The event that the bridge sends. Its subject is the function, for a broker to route by. */
export function reconcileEvent(
  cluster: string,
  functionName: string,
  targets: Ref[],
  traceparent?: string,
  instance?: Name,
) {
  return {
    specversion: "1.0",
    type: "dev.kubegraft.reconcile.v1",
    source: cluster,
    subject: functionName,
    id: randomUUID(),
    datacontenttype: "application/json",
    traceparent,
    data: { targets, instance: instance && keyOf(instance) },
  };
}
