import { styleText } from "node:util";
import type { Level, LogFormat } from "../../shared/log.ts";

const COLORS = { debug: "gray", info: "green", warn: "yellow", error: "red" } as const;

/** Users' text must not break the line or steer the terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Log lines for people. */
export function textFormat(color: boolean): LogFormat {
  const paint = (style: (typeof COLORS)[Level], text: string): string =>
    color ? styleText(style, text, { validateStream: false }) : text;
  return (level, message, fields) => {
    const pairs = Object.entries(fields)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => {
        const text = /^[^\s"]+$/.test(String(value))
          ? String(value)
          : `"${String(value).replaceAll('"', "'")}"`;
        return paint("gray", `${name}=`) + printable(text);
      });
    const time = paint("gray", new Date().toTimeString().slice(0, 8));
    return [time, paint(COLORS[level], level.toUpperCase().padEnd(5)), printable(message), ...pairs].join(
      " ",
    );
  };
}
