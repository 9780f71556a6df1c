import fc from "fast-check";
import { expect, it } from "vitest";
import { reconcileEvent } from "../../infra/bridge/queue/remote-sinks.js";
import { parseJson, readPayload } from "../../shared/events/payload.js";

const ref = { apiVersion: "v1", kind: "ConfigMap", namespace: "ml", name: "a" };
const objectOf = ({ apiVersion, kind, ...metadata }) => ({
  apiVersion,
  kind,
  metadata,
  data: { never: "read" },
});
const encoded = (value) => Buffer.from(JSON.stringify(value)).toString("base64");

const SHAPES = [
  (each) => each,
  (each) => [each],
  objectOf,
  (each) => ({ apiVersion: "v1", kind: "List", items: [objectOf(each)] }),
  (each) => ({
    apiVersion: each.apiVersion,
    kind: `${each.kind}List`,
    items: [{ metadata: objectOf(each).metadata }],
  }),
  (each) => ({ type: "DELETED", object: objectOf(each) }),
];
const pushed = (value) => ({ message: { data: encoded(value) }, subscription: "s" });
const ENVELOPES = [
  (value) => value,
  (data) => ({ specversion: "1.0", type: "t", data }),
  (value) => ({ specversion: "1.0", type: "t", data_base64: encoded(value) }),
  pushed,
  (value) => ({
    specversion: "1.0",
    type: "google.cloud.pubsub.topic.v1.messagePublished",
    data: pushed(value),
  }),
];

it("finds the same reference in every shape and envelope", () => {
  const refs = fc.record(
    {
      apiVersion: fc.constantFrom("v1", "apps/v1", "grove.io/v1alpha1"),
      kind: fc.constantFrom("ConfigMap", "PodGang"),
      namespace: fc.stringMatching(/^[a-z][a-z0-9]{0,20}$/),
      name: fc.stringMatching(/^[a-z][a-z0-9.:-]{0,40}$/),
    },
    { requiredKeys: ["apiVersion", "kind", "name"], noNullPrototype: true },
  );
  fc.assert(
    fc.property(refs, fc.constantFrom(...SHAPES), fc.constantFrom(...ENVELOPES), (each, shape, wrap) => {
      expect(readPayload(wrap(shape(each)))).toEqual({ type: "changed", refs: [each] });
      expect(readPayload(wrap(reconcileEvent("c", "f", [each])))).toEqual({ type: "targets", refs: [each] });
    }),
  );
});

it("does not mistake an object's own fields for an envelope", () => {
  expect(readPayload({ ...objectOf(ref), message: { data: "x" }, targets: [], object: {} }).refs).toEqual([
    ref,
  ]);
});

it("reads a file that Windows saved", () => {
  for (const encoding of ["utf8", "utf16le"])
    expect(parseJson(Buffer.from(`\uFEFF${JSON.stringify(ref)}\r\n`, encoding), "")).toEqual(ref);
});

it.each([
  [{ hello: 1 }, "is not a reference"],
  [{ ...ref, name: undefined }, "the payload's name is required"],
  [{ ...ref, name: ".." }, "name is not a valid object name"],
  [{ ...ref, name: "a%2Fb" }, "name is not a valid object name"],
  [objectOf({ ...ref, namespace: "a/secrets" }), "metadata.namespace is not a valid namespace name"],
  [{ targets: [{ ...ref, apiVersion: "../v1" }] }, "targets[0].apiVersion is not a valid apiVersion"],
  [{ targets: Array(1001).fill(ref) }, "1001 objects, over the limit of 1000"],
  [{ type: "ERROR", object: {} }, "ERROR event"],
  [{ specversion: "1.0" }, "the CloudEvent has no data"],
  [{ message: { data: "{not base64}" } }, "is not base64"],
  [pushed(pushed(pushed(pushed(pushed(ref))))), "over 4 envelopes"],
])("refuses bad payload %#", (body, message) => {
  expect(() => readPayload(body)).toThrow(message);
});

it("keeps the good references beside a bad one", () => {
  expect(readPayload({ targets: [ref, { ...ref, apiVersion: "../v1" }] })).toMatchObject({
    refs: [ref],
    unreadable: [
      { outcome: "rejected", reason: expect.stringContaining("targets[1].apiVersion is not a valid") },
    ],
  });
});
