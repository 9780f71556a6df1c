export const LEVELS = ["debug", "info", "warn", "error"] as const;

export type Logger = Record<(typeof LEVELS)[number], (fields: object, message: string) => void>;

export const silent: Logger = { debug() {}, info() {}, warn() {}, error() {} };
