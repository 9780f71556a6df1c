import { readdirSync, readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import fc from "fast-check";
import { expect, it } from "vitest";
import { stringify } from "yaml";
import { FUNCTIONS } from "../../functions/index.js";
import { readFlags } from "../../functions/workload-config/flags.js";
import { parseJson, readPayload } from "../../shared/events/payload.js";
import { readReview } from "../../shared/events/review.js";
import { parseSettings, requireValid } from "../../shared/rulesets/settings.js";
import { printable } from "../../shared/support/display.js";
import { InputError } from "../../shared/support/errors.js";
import { parseBundle } from "../../shared/trust/bundle.js";
import { readRecord, recordData } from "../../shared/trust/record.js";
import { configYaml } from "../support/objects.js";
import { FULL_SETTINGS } from "../support/scenario.js";

const PIECES = [
  ..."{}[]:,-#&*!|>'\"%@?\\ \t\n\r\0\u001b\uFEFF\ud800",
  "---",
  "...",
  "<<",
  "&a ",
  "*a",
  "!!binary ",
  "!!set ",
  "null",
  "__proto__",
  "-----BEGIN CERTIFICATE-----",
  "-----END ",
  "%YAML 1.1\n",
];
const edit = fc.record({
  at: fc.nat(),
  remove: fc.nat(12),
  insert: fc.oneof(fc.constantFrom("", ...PIECES), fc.string({ maxLength: 4 })),
});

/** Valid input, damaged in a few places. */
const damaged = (...seeds) =>
  fc
    .tuple(fc.constantFrom(...seeds), fc.array(edit, { minLength: 1, maxLength: 5 }))
    .map(([seed, edits]) =>
      edits.reduce(
        (text, { at, remove, insert }) =>
          text.slice(0, at % (text.length + 1)) + insert + text.slice((at % (text.length + 1)) + remove),
        seed,
      ),
    );

/** Valid input with one value, anywhere in it, swapped for any other. */
const swapped = (...seeds) =>
  fc
    .tuple(fc.constantFrom(...seeds), fc.nat(), fc.jsonValue({ maxDepth: 2 }))
    .map(([seed, choice, value]) => {
      let count = 0;
      JSON.parse(seed, (_, each) => (count++ < 0 ? undefined : each));
      let left = choice % count;
      return JSON.stringify(JSON.parse(seed, (_, each) => (left-- === 0 ? value : each)));
    });

const samples = readdirSync("test/payloads")
  .filter((file) => file.endsWith(".json"))
  .map((file) => readFileSync(`test/payloads/${file}`, "utf8"));
const pem = `${rootCertificates[0]}\n${rootCertificates[1]}\n`;
const record = recordData(
  { bundle: parseBundle(pem, ""), mountPath: "/a", pinned: false },
  { configMapName: "a", bundleKey: "b" },
)["config.yaml"];
const settings = JSON.stringify(FULL_SETTINGS);
const json = (text) => parseJson(Buffer.from(text), "body");

it.each([
  ["PEM", damaged(pem), (text) => parseBundle(text, "pem")],
  ["record", damaged(record), (text) => readRecord(configYaml("a", "b", text))],
  ["payload", fc.oneof(damaged(...samples), swapped(...samples)), (text) => readPayload(json(text))],
  [
    "review",
    swapped(...samples.filter((text) => text.includes("AdmissionReview"))),
    (text) => readReview(json(text)),
  ],
  [
    "settings",
    fc.oneof(damaged(stringify(FULL_SETTINGS), settings), swapped(settings)),
    (text) => requireValid(parseSettings(text, "settings", { functions: FUNCTIONS })),
  ],
  [
    "flags",
    damaged("x: &a {A: true}\nfeatureFlags:\n  <<: *a\n  B: off\n"),
    (text) => readFlags(text, ["A", "B"], "flags"),
  ],
])("the %s reader gives a value or an input error, and nothing else", (_, inputs, read) => {
  let refused = 0;
  const property = fc.property(inputs, (text) => {
    try {
      read(text);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      refused++;
    }
  });
  fc.assert(property, { numRuns: 2000 });
  expect(refused).toBeGreaterThan(100);
  expect(2000 - refused, "slight damage leaves some inputs valid").toBeGreaterThan(0);
});

it("leaves no control character in any text, and keeps a JSON line's meaning", () => {
  fc.assert(
    fc.property(
      fc.string({
        unit: fc
          .oneof(fc.integer({ min: 0, max: 0xa0 }), fc.integer({ min: 0x2028, max: 0x202e }))
          .map((code) => String.fromCharCode(code)),
      }),
      (text) => {
        expect(printable(text)).toMatch(/^[ -~\u00a0]*$/);
        expect(JSON.parse(printable(JSON.stringify(text)))).toBe(text);
      },
    ),
  );
});
