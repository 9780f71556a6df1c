import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { fingerprintOf, makeCa } from "../support/certificates.js";
import { cli, run } from "../support/process.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

const [ca, other, expired] = [await makeCa("ca"), await makeCa("other"), await makeCa("expired", -1)];

function files({ system = "system\n", trust = ca.pem, pin = fingerprintOf(ca) } = {}) {
  const folder = scratchFolder();
  const output = scratchFile("out/ca.crt", "before", folder);
  const args = [
    ...["--system-bundle", system === null ? join(folder, "none") : scratchFile("system", system, folder)],
    ...["--trust-bundle", trust === null ? join(folder, "none") : scratchFile("trust", trust, folder)],
    ...["--output-bundle", output, "--expected-fingerprint", pin],
  ];
  return { args, output, folder };
}

it.each([
  ["system\n", "system\n\n"],
  ["no final newline", "no final newline\n\n"],
  [null, ""],
])("writes the system bundle %j, a blank line and ours", async (system, head) => {
  const { args, output } = files({ system, trust: `# ours\r\n${ca.pem}` });
  expect((await cli(["install-trust-bundle", ...args])).code).toBe(0);
  expect(readFileSync(output, "utf8")).toBe(head + ca.pem);
});

it("runs as one file, with no cluster and no settings, and sets mode 0644 under any umask", async () => {
  const { args, output, folder } = files();
  const program = join(folder, "nvcf-trust-bundle-install");
  copyFileSync("dist/nvcf-trust-bundle-install.cjs", program);
  chmodSync(program, 0o755);
  const env = { HOME: folder, KUBECONFIG: "", KUBEGRAFT_CONFIG_MAP: "not valid" };
  expect((await run("sh", ["-c", 'umask 077; exec "$@"', "sh", program, ...args], { env })).code).toBe(0);
  expect(statSync(output).mode & 0o777).toBe(0o644);
});

it.each([
  ["a wrong pin", { pin: fingerprintOf(other) }, "does not match the pin"],
  ["an unexpanded variable", { pin: "$(TRUST_BUNDLE_FINGERPRINT)" }, "does not match the pin"],
  ["a private key", { trust: ca.pem + ca.key }, "is a private key"],
  ["an expired bundle", { trust: expired.pem, pin: fingerprintOf(expired) }, "only expired certificates"],
  ["a missing bundle", { trust: null }, "no such file"],
])("fails on %s, and leaves the output untouched", async (_, given, cause) => {
  const { args, output, folder } = files(given);
  const { code, stderr } = await cli(["install-trust-bundle", ...args]);
  expect([code, stderr]).toEqual([1, expect.stringContaining(cause)]);
  expect([readFileSync(output, "utf8"), readdirSync(join(folder, "out"))]).toEqual(["before", ["ca.crt"]]);
});

it("leaves no partial file when the write itself fails", async () => {
  const { args, output, folder } = files({ system: "x".repeat(100_000) });
  const limited = [
    "-c",
    'trap "" XFSZ; ulimit -f 8; exec "$@"',
    "sh",
    "dist/nvcf-trust-bundle-install.cjs",
    ...args,
  ];
  expect(await run("sh", limited)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("cannot write"),
  });
  expect([readFileSync(output, "utf8"), readdirSync(join(folder, "out"))]).toEqual(["before", ["ca.crt"]]);
});

it("does not take an unreadable system bundle for a missing one", async () => {
  const { args, folder } = files({ system: null });
  mkdirSync(join(folder, "none"));
  expect(await cli(["install-trust-bundle", ...args])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("it is a folder"),
  });
});

it.each([[[]], [["--expected-fingerprint", ""]], [["--expected-fingerprint", "x", "--unknown"]]])(
  "exits 2 for the usage %j",
  async (args) => {
    expect((await run("dist/nvcf-trust-bundle-install.cjs", args)).code).toBe(2);
  },
);
