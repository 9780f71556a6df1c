import { spawn } from "node:child_process";
import { resolve } from "node:path";
import { onTestFinished } from "vitest";
import { waitFor } from "../../infra/sandbox/waiting.js";

export const CLI = resolve("dist/cli.js");

/** Starts a program, and collects what it prints. The caller must end it. */
export function launch(program, args, { env, input, cwd } = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env } });
  const running = {
    pid: child.pid,
    stdout: "",
    stderr: "",
    ended: false,
    exited: new Promise((done, fail) => {
      child.on("error", fail).on("close", (code, signal) => {
        running.ended = true;
        done({ code, signal, stdout: running.stdout, stderr: running.stderr });
      });
    }),
    kill(signal = "SIGKILL") {
      child.kill(signal);
      return running.exited;
    },
    logs: () =>
      running.stderr
        .split("\n")
        .filter((line) => line.startsWith("{") && line.endsWith("}"))
        .map((line) => JSON.parse(line)),
    /** Waits for the pattern in either stream, and returns the match. */
    prints: (pattern) =>
      waitFor(`${pattern}`, () => {
        const match = `${running.stdout}\n${running.stderr}`.match(pattern);
        if (!match && running.ended)
          throw new Error(`it ended without printing ${pattern}:\n${running.stderr}`);
        return match;
      }),
  };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      running[stream] += text;
    });
  }
  child.stdin.on("error", () => {}).end(input);
  return running;
}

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
