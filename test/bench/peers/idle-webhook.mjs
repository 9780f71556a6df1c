// A webhook that admits everything unchanged. Given `BARE_WORK`, it reads those paths, side by side, and returns that patch.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { connect } from "./bare.mjs";

const { paths = [], patch, ...plane } = JSON.parse(process.env.BARE_WORK ?? "{}");
const api = paths.length > 0 && connect(plane);
const [cert, key] = process.argv.slice(2).map((file) => readFileSync(file));
const server = createServer({ cert, key }, async (request, response) => {
  const { apiVersion, kind, request: review } = await json(request);
  await Promise.all(paths.map((path) => api.get(path)));
  response.setHeader("content-type", "application/json");
  const verdict = { uid: review.uid, allowed: true, ...(patch && { patchType: "JSONPatch", patch }) };
  response.end(JSON.stringify({ apiVersion, kind, response: verdict }));
}).listen(0, "127.0.0.1", () => console.log(`https://127.0.0.1:${server.address().port}`));
