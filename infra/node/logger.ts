import { styleText } from "node:util";
import { type Fields, LEVELS, type Level, type Logger } from "../../shared/log.ts";
import { MINUTE } from "../../shared/time.ts";

export interface LoggerOptions {
  level: Level;
  format: "text" | "json";
  color: boolean;
  write(line: string): void;
}

const COLORS = { debug: "gray", info: "green", warn: "yellow", error: "red" } as const;
const REPEAT_AFTER = 10 * MINUTE;
const MAX_REMEMBERED = 10_000;

/** Users' text must not break the line or steer the terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function textLine(level: Level, message: string, fields: Fields, color: boolean): string {
  const paint = (style: (typeof COLORS)[Level], text: string): string =>
    color ? styleText(style, text, { validateStream: false }) : text;
  const pairs = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => {
      const text = /^[^\s"]+$/.test(String(value))
        ? String(value)
        : `"${String(value).replaceAll('"', "'")}"`;
      return paint("gray", `${name}=`) + printable(text);
    });
  const time = paint("gray", new Date().toTimeString().slice(0, 8));
  return [time, paint(COLORS[level], level.toUpperCase().padEnd(5)), printable(message), ...pairs].join(" ");
}

/** Every sweep and retry meets the same problems again, so a warning or error is repeated only now and then. */
export function createLogger(options: LoggerOptions): Logger {
  const lastLogged = new Map<string, number>();
  const isRepeat = (key: string): boolean => {
    if (Date.now() - (lastLogged.get(key) ?? 0) < REPEAT_AFTER) return true;
    if (lastLogged.size >= MAX_REMEMBERED) lastLogged.clear();
    lastLogged.set(key, Date.now());
    return false;
  };
  const at =
    (level: Level) =>
    (message: string, fields: Fields = {}): void => {
      if (LEVELS.indexOf(level) < LEVELS.indexOf(options.level)) return;
      if ((level === "warn" || level === "error") && isRepeat(JSON.stringify([message, fields]))) return;
      options.write(
        options.format === "json"
          ? JSON.stringify({ time: new Date().toISOString(), level, message, ...fields })
          : textLine(level, message, fields, options.color),
      );
    };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}
