import { spawn } from "node:child_process";
import { resolve } from "node:path";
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
    prints: (pattern, patienceMs) =>
      waitFor(
        `${pattern}`,
        () => {
          const match = `${running.stdout}\n${running.stderr}`.match(pattern);
          if (!match && running.ended)
            throw new Error(`it ended without printing ${pattern}:\n${running.stderr}`);
          return match;
        },
        patienceMs,
      ),
  };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      running[stream] += text;
    });
  }
  child.stdin.on("error", () => {}).end(input);
  return running;
}
