import { readdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { expect, it, onTestFinished, vi } from "vitest";
import { playDemo } from "../../infra/cli/demo/demo.js";
import { SCENES } from "../../infra/cli/demo/scenes.js";
import { launchSandbox } from "../../infra/sandbox/sandbox.js";
import { cli, startCli } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";

const isListening = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1", () => resolve(Boolean(socket.destroy()))).on("error", () =>
      resolve(false),
    );
  });

it("serves the README's first steps, and leaves nothing behind after Ctrl-C", async () => {
  const TMPDIR = scratchFolder();
  const sandbox = startCli(["sandbox"], { env: { TMPDIR } });
  onTestFinished(() => sandbox.kill("SIGINT"));
  const [, KUBECONFIG] = await sandbox.prints(/export KUBECONFIG=(\S+)/);
  const port = Number(/127\.0\.0\.1:(\d+)/.exec(readFileSync(KUBECONFIG, "utf8"))[1]);
  const { stdout } = await cli(["run", "--once", "--config", "test/payloads/settings.yaml"], {
    env: { KUBECONFIG },
  });
  expect(stdout).toContain("Namespace ml created");

  expect((await sandbox.kill("SIGINT")).code).toBe(0);
  expect([readdirSync(TMPDIR), await isListening(port)]).toEqual([[], false]);
});

it("leaves nothing behind when the demo is interrupted", async () => {
  const TMPDIR = scratchFolder();
  const demo = startCli(["demo"], { env: { TMPDIR } });
  await expect
    .poll(() => readdirSync(TMPDIR, { recursive: true }).some((path) => path.endsWith("apiserver.key")))
    .toBe(true);
  expect((await demo.kill("SIGINT")).signal).toBe("SIGINT");
  expect(readdirSync(TMPDIR)).toEqual([]);
});

it("fails the demo when a change does not arrive, or another field changes", async () => {
  const { plane, client } = await launchSandbox();
  onTestFinished(() => plane.stop());
  const printed = vi.spyOn(console, "log").mockImplementation(() => {});
  const wrong = { ...SCENES[0], expected: () => ({ "metadata.labels.cost-center": "another" }) };
  expect(await playDemo({ client, plane }, [wrong], 3000)).toBe(false);
  expect(printed.mock.calls.flat().filter((line) => line?.includes("FAILED"))).toEqual([
    "FAILED: namespace-metadata did not bring Namespace ml to the wanted state",
    "FAILED: namespace-metadata touched metadata.labels.legacy",
  ]);
});
