import { existsSync } from "node:fs";
import { join } from "node:path";
import { freePort, waitFor } from "../../infra/sandbox/waiting.js";
import { launch } from "./spawn.js";
import { runs } from "./tools.js";

const PROGRAM = join(
  process.env.CLOUDSDK_ROOT_DIR ?? "/usr/lib/google-cloud-sdk",
  "platform/pubsub-emulator/bin/cloud-pubsub-emulator",
);

export const hasEmulator = () => existsSync(PROGRAM) && runs("java", "-version");

/** Google's Pub/Sub emulator, driven over REST with no Google library. */
export async function startEmulator() {
  const port = await freePort();
  const running = launch(PROGRAM, ["--host=127.0.0.1", `--port=${port}`]);
  const url = `http://127.0.0.1:${port}`;
  async function call(method, path, body = {}) {
    const response = await fetch(`${url}/v1/projects/test/${path}`, {
      method,
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.json();
  }
  await running.prints(/Server started/);
  await waitFor("the emulator", () => call("PUT", "topics/ready").catch(() => {}));

  return {
    url,
    stop: () => running.kill(),
    publish: (topic, data) => call("POST", `topics/${topic}:publish`, { messages: [{ data: btoa(data) }] }),
    /** A topic, its push subscription and its dead-letter pair, as the Terraform module makes them. */
    async queue(topic, pushEndpoint, maxDeliveryAttempts = 100) {
      const [live, dead] = [topic, `${topic}-dead`].map((name) => `projects/test/topics/${name}`);
      await Promise.all([call("PUT", `topics/${topic}`), call("PUT", `topics/${topic}-dead`)]);
      await call("PUT", `subscriptions/${topic}-dead`, { topic: dead });
      const deadLetterPolicy = { deadLetterTopic: dead, maxDeliveryAttempts };
      await call("PUT", `subscriptions/${topic}`, {
        topic: live,
        pushConfig: { pushEndpoint },
        ackDeadlineSeconds: 10,
        deadLetterPolicy,
      });
      return () => call("DELETE", `subscriptions/${topic}`);
    },
    async deadLetters(topic) {
      const { receivedMessages = [] } = await call("POST", `subscriptions/${topic}-dead:pull`, {
        maxMessages: 100,
        returnImmediately: true,
      });
      return receivedMessages.map(({ message }) => atob(message.data));
    },
  };
}
