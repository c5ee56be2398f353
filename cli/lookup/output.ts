import { styleText } from "node:util";
import { stringify } from "yaml";
import { printable, textFormat } from "../../infra/node/text-log.ts";
import { describeError } from "../../shared/errors.ts";
import { createLogger, type Logger } from "../../shared/log.ts";

export type Style = "bold" | "gray" | "green" | "yellow" | "red";

/** Text with a style. Every printed text passes through `printable`, so it cannot steer the terminal. */
export type Cell = string | [Style, string];

const textOf = (cell: Cell): string => printable(typeof cell === "string" ? cell : cell[1]);

export function paint(cell: Cell): string {
  const color = process.stdout.isTTY && !process.env.NO_COLOR;
  return color && typeof cell !== "string"
    ? styleText(cell[0], textOf(cell), { validateStream: false })
    : textOf(cell);
}

export function print(...cells: Cell[]): void {
  console.log(cells.map(paint).join(""));
}

/** What is not the answer itself goes to standard error. */
export function note(text: string): void {
  console.error(printable(text));
}

export function printTable(rows: Cell[][], indent = ""): void {
  const widths: number[] = [];
  for (const row of rows)
    for (const [i, cell] of row.entries()) widths[i] = Math.max(widths[i] ?? 0, textOf(cell).length);
  for (const row of rows) {
    const cells = row.map((cell, i) => paint(cell) + " ".repeat((widths[i] ?? 0) - textOf(cell).length));
    console.log((indent + cells.join("   ")).trimEnd());
  }
}

/** Prints the value as `-o json` or `-o yaml` asks, and otherwise calls `forPeople`. */
export function answer<T>(format: string | undefined, value: T, forPeople: (value: T) => void): void {
  if (format === "json") console.log(JSON.stringify(value, null, 2));
  else if (format === "yaml") process.stdout.write(stringify(value, { aliasDuplicateObjects: false }));
  else forPeople(value);
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

export function warningsOnly(): Logger {
  return createLogger("warn", textFormat(false), (line) => console.error(line));
}

/** Runs a command that ends. It exits with what `work` gives, or with one line and 2. */
export async function finish(work: () => Promise<number>): Promise<never> {
  // The reader has had enough, as `head` does.
  process.stdout.on("error", () => process.exit(0));
  const code = await work().catch((error: unknown) => {
    note(`error: ${describeError(error)}`);
    return 2;
  });
  for (const stream of [process.stdout, process.stderr])
    await new Promise((resolve) => stream.write("", resolve));
  return process.exit(code);
}
