import picocolors from "picocolors";
import { printable } from "../../shared/support/display.js";
import { InputError } from "../../shared/support/errors.js";
import { LEVELS, type Logger } from "../../shared/support/log.js";

/** Colours for a terminal, and none when piped or when `NO_COLOR` is set. */
export function coloursFor(stream: { isTTY?: boolean }) {
  return picocolors.createColors(Boolean(stream.isTTY) && !process.env.NO_COLOR);
}

/**
 * Logs to stderr: JSON lines with Cloud Logging's `severity`, or short lines on a terminal.
 * Another's host may take each write for one entry, as functions-framework does, so there lines may not be joined.
 */
export function createLogger({ mayJoinLines = true } = {}): Logger {
  const level = process.env.KUBEGRAFT_LOG_LEVEL || "info";
  const lowest = LEVELS.map(String).indexOf(level);
  if (lowest < 0) {
    throw new InputError(`KUBEGRAFT_LOG_LEVEL must be one of ${LEVELS.join(", ")}, not "${level}"`);
  }
  const render = process.stderr.isTTY ? forTerminal : (entry: Entry) => printable(JSON.stringify(entry));
  const write = mayJoinLines ? writeSoon : (text: string) => process.stderr.write(text);
  const at = (level: keyof Logger, severity: string) => (fields: object, message: string) => {
    if (LEVELS.indexOf(level) >= lowest)
      write(`${render({ severity, time: new Date().toISOString(), ...fields, message })}\n`);
  };
  return {
    debug: at("debug", "DEBUG"),
    info: at("info", "INFO"),
    warn: at("warn", "WARNING"),
    error: at("error", "ERROR"),
  };
}

type Entry = { severity: string; time: string; function?: string; message: string };

let unwritten = "";

/** A report logs hundreds of lines at once, and one write serves them all before anything else runs. */
function writeSoon(text: string): void {
  if (!unwritten) {
    queueMicrotask(() => {
      process.stderr.write(unwritten);
      unwritten = "";
    });
  }
  unwritten += text;
}

function forTerminal(entry: Entry): string {
  const { time, severity, message } = entry;
  const colours = coloursFor(process.stderr);
  const paint = severity === "ERROR" ? colours.red : severity === "WARNING" ? colours.yellow : colours.dim;
  const origin = entry.function ? `${entry.function}: ` : "";
  return `${colours.dim(time.slice(11, 19))} ${paint(severity.padEnd(7))} ${printable(origin + message)}`;
}
