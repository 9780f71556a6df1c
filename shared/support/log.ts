export const LEVELS = ["debug", "info", "warn", "error"] as const;

export type Logger = Record<(typeof LEVELS)[number], (fields: object, message: string) => void>;

export const silent: Logger = { debug() {}, info() {}, warn() {}, error() {} };

/** A logger that adds these to every line. */
export function withFields(log: Logger, fields: object): Logger {
  const at = (level: keyof Logger) => (more: object, message: string) =>
    log[level]({ ...fields, ...more }, message);
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}
