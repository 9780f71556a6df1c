import { writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { expect, it, onTestFinished } from "vitest";
import { parseSink, pubSubSink } from "../../infra/bridge/queue/remote-sinks.js";
import { listen } from "../../infra/hosts/listen.js";
import { scratchFile } from "../support/scratch.js";

const refs = (count) =>
  Array.from({ length: count }, (_, index) => ({ apiVersion: "v1", kind: "Namespace", name: `n${index}` }));

/** A loopback receiver that gives these answers in turn. */
async function receiver(...answers) {
  const received = [];
  const server = await listen(
    async (request, response) => {
      received.push({ url: request.url, headers: request.headers, body: await json(request) });
      const [status, body] = answers.shift();
      response.writeHead(status).end(JSON.stringify(body));
    },
    { host: "127.0.0.1", port: 0 },
  );
  onTestFinished(server.close);
  return { url: server.url, received };
}

it("publishes a batch as several messages in one request, with the token that it is given", async () => {
  const { url, received } = await receiver(
    [401, { error: { message: "expired" } }],
    [200, { messageIds: ["1"] }],
    [200, { messageIds: ["1", "2", "3"] }],
  );
  let token = "old";
  const tokens = {
    get: async () => token,
    refused() {
      token = "new";
    },
  };
  const publish = () =>
    pubSubSink({ api: new URL(url), project: "p", prefix: "q", cluster: "east", tokens }).publish({
      name: "fn",
      targets: refs(600),
    });
  await expect(publish()).rejects.toThrow("answered HTTP 401: expired");
  await expect(publish()).rejects.toThrow("confirmed no message");
  await publish();
  expect(received.map((each) => `${each.url} ${each.headers.authorization}`)).toEqual(
    ["old", "new", "new"].map((used) => `/v1/projects/p/topics/q-fn:publish Bearer ${used}`),
  );
  expect(received[2].body.messages.flatMap(({ data }) => JSON.parse(atob(data)).data.targets)).toEqual(
    refs(600),
  );
});

it("posts a structured CloudEvent, reading the token file anew each time", async () => {
  const { url, received } = await receiver([202], [202]);
  const file = scratchFile("token", "first\n");
  const sink = parseSink(`${url}/broker?to={function}`, file)("east");
  expect(await sink.publish({ name: "fn", targets: refs(1) })).toEqual([]);
  writeFileSync(file, "second\r\n");
  await sink.publish({ name: "fn", targets: refs(1) });
  expect(received[1]).toMatchObject({
    url: "/broker?to=fn",
    headers: { authorization: "Bearer second", "content-type": "application/cloudevents+json" },
    body: {
      specversion: "1.0",
      type: "dev.kubegraft.reconcile.v1",
      source: "east",
      subject: "fn",
      data: { targets: refs(1) },
    },
  });
  expect(received[0].body.id).not.toBe(received[1].body.id);
});

it("takes only success or a report of failures as an answer", async () => {
  const results = [{ target: refs(1)[0], outcome: "failed", code: "unavailable", changes: [], warnings: [] }];
  const { url } = await receiver(
    [503, { function: "fn", results }],
    [503, "overloaded"],
    [404],
    [307],
    [200, { function: "another", results: [] }],
  );
  const publish = () => parseSink(`${url}/{function}`)("east").publish({ name: "fn", targets: refs(1) });
  expect(await publish()).toEqual(results);
  for (const refusal of ["503: overloaded", "404", "307", "as another, not as fn"])
    await expect(publish()).rejects.toThrow(refusal);
});

it.each(["pubsub://only-project", "pubsub://p/a/b", "http://", "ftp://127.0.0.1/{function}"])(
  "refuses the sink %s",
  (sink) => {
    expect(() => parseSink(sink)).toThrow("--sink must be");
  },
);
