/** Flat on purpose: a whole object, which might hold a source's values, does not fit. */
export type Fields = Record<string, string | number | boolean | undefined>;

export const LEVELS = ["debug", "info", "warn", "error"] as const;
export type Level = (typeof LEVELS)[number];

/** Takes a fixed message, and what varies as fields. */
export type Logger = Record<Level, (message: string, fields?: Fields) => void>;
