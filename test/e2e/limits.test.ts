import { expect, it } from "vitest";
import { cli } from "../support/process.js";
import { scratchFile } from "../support/scratch.js";

const MIB = 1 << 20;
const env = { NODE_OPTIONS: "--max-old-space-size=256" };
const check = (file) => ["check", file];
const invoke = (file) => ["invoke", "namespace-metadata", file];
const install = (file) => [
  "install-trust-bundle",
  "--trust-bundle",
  file,
  "--expected-fingerprint",
  "x",
  "--output-bundle",
  `${file}.out`,
];
const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join("\n");
const ref = JSON.stringify({ apiVersion: "v1", kind: "Namespace", name: "a" });

it.each([
  ["settings over 1 MiB", check, () => "#".repeat(MIB + 1), "over the limit of 1 MiB"],
  ["65 levels", check, () => "[".repeat(65) + "]".repeat(65), "line 1: nested over the limit of 64 levels"],
  ["a million levels", check, () => "[".repeat(MIB), "over the limit of 64 levels"],
  ["deep block lists", check, () => "- ".repeat(MIB / 2), "over the limit of 64 levels"],
  [
    "depth by aliases",
    check,
    () => `a0: &a0 x\n${lines(99, (n) => `a${n + 1}: &a${n + 1} [*a${n}]`)}`,
    "over the limit of 64 levels",
  ],
  [
    "an alias explosion",
    check,
    () => `a0: &a0 x\n${lines(30, (n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`)}`,
    "line 7: too many values once aliases are expanded",
  ],
  [
    "a long text multiplied by aliases",
    check,
    () => `a: &a ${"x".repeat(MIB / 2)}\nb: [${"*a,".repeat(9000)}]`,
    "too many values",
  ],
  [
    "a map merged many times",
    check,
    () => `a: &a\n${lines(20_000, (n) => `  k${n}: 1`)}\n${lines(9000, (n) => `b${n}: {<<: *a}`)}`,
    "too many values",
  ],
  ["half a million values", check, () => `[${"a,".repeat(MIB / 2 - 1)}]`, "too many values"],
  ["a million faults", check, () => `[${",".repeat(MIB - 2)}]`, "line 1"],
  ["many faults, within the limits", check, () => `[${",".repeat(390_000)}]`, "line 1: invalid YAML"],
  ["many small maps, within the limits", check, () => `[${"a: ,".repeat(70_000)}]`, "line 1"],
  ["many documents", check, () => "---\na\n".repeat(60_000), "a second document"],
  ["a payload over 4 MiB", invoke, () => " ".repeat(4 * MIB + 1), "over the limit of 4 MiB"],
  ["1,001 references", invoke, () => `[${Array(1001).fill(ref)}]`, "over the limit of 1000"],
  ["two million levels of JSON", invoke, () => "[".repeat(2 * MIB) + "]".repeat(2 * MIB), "must be a map"],
  ["endless input", () => check("/dev/zero"), () => "", "over the limit of 1 MiB"],
  ["a bundle of dashes", install, () => "-".repeat(15 * MIB), "holds no certificate"],
  [
    "a bundle of blanks",
    install,
    () => `-----BEGIN CERTIFICATE-----${" \n".repeat(7 * MIB)}-----END CERTIFICATE-----`,
    "not base64",
  ],
])("refuses %s under a 256 MiB heap", async (_, command, content, message) => {
  const { code, stderr } = await cli(command(scratchFile("input", content())), { env });
  expect(stderr.slice(0, 2000)).toContain(message);
  expect([code, stderr.trim().split("\n").length]).toEqual([command === install ? 1 : 2, 1]);
});
