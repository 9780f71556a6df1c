import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { post } from "./process.js";

/** A `--sink` for one test, which passes each event to the URL that `pick` gives for its function. With no `results`, it answers as a queue does. */
export async function sinkTo(pick, { results = true } = {}) {
  const router = await listen(
    async (request, response) => {
      const { status, body } = await post(pick(request.url.slice(1)), await buffer(request)).catch(() => ({
        status: 502,
      }));
      response.writeHead(status).end(results ? JSON.stringify(body) : "");
    },
    { host: "127.0.0.1", port: 0 },
  );
  onTestFinished(router.close);
  return `${router.url}/{function}`;
}
