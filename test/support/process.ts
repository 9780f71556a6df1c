import { onTestFinished } from "vitest";
import { CLI, launch } from "./spawn.js";

/** Starts a program that ends with the test. */
export function start(program, args, options) {
  const running = launch(program, args, options);
  onTestFinished(() => running.kill().catch(() => {}));
  return running;
}

export function run(program, args, options) {
  return start(program, args, options).exited;
}

/** The built command. */
export function startCli(args, options) {
  return start(process.execPath, [CLI, ...args], options);
}

export function cli(args, options) {
  return startCli(args, options).exited;
}

export async function post(url, body, headers = {}) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body),
  });
  const text = await response.text();
  return { status: response.status, body: text.startsWith("{") ? JSON.parse(text) : text };
}
