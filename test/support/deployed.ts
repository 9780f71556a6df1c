import { freePort } from "../../infra/sandbox/waiting.js";
import { frameworkArgs } from "./framework.js";
import { start } from "./process.js";

/** A built function in a process of its own, as Cloud Run would start it. */
export async function deploy(name, env, { port, ...where } = {}) {
  const chosen = port ?? (await freePort());
  const running = start(process.execPath, frameworkArgs(name, chosen, where), {
    env: { NODE_ENV: "test", ...env },
  });
  await running.prints(/Serving function/);
  return Object.assign(running, { port: chosen, url: `http://127.0.0.1:${chosen}` });
}
