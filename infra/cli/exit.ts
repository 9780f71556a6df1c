import { CommanderError } from "commander";
import { printable } from "../../shared/support/display.js";
import { codeOf, InputError, messageOf } from "../../shared/support/errors.js";

/** Runs a command to its end and exits: 2 for bad usage or input, 1 for other trouble, and never a stack trace. */
export async function runAndExit(name: string, command: () => Promise<unknown>): Promise<never> {
  // A reader that has had enough, such as `head`, is no error.
  process.stdout.on("error", (error) => process.exit(codeOf(error) === "EPIPE" ? process.exitCode : 1));
  try {
    await command();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else {
      const message = messageOf(error);
      // Input can hold line breaks of its own. Other errors may be several lines of ours.
      const lines = error instanceof InputError ? [message, ...(error.excerpt ?? [])] : message.split("\n");
      console.error(`${name}: ${lines.map(printable).join("\n")}`);
      process.exitCode = error instanceof InputError ? 2 : 1;
    }
  }
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))),
  );
  process.exit();
}

/** Resolves at the first SIGINT or SIGTERM. A second one ends the process at once. */
export function untilStopped(): Promise<void> {
  return new Promise((resolve) => {
    const stop = () => {
      process.off("SIGINT", stop).off("SIGTERM", stop);
      resolve();
    };
    process.on("SIGINT", stop).on("SIGTERM", stop);
  });
}
