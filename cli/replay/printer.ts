import { once } from "node:events";
import { stringify } from "yaml";
import { type RerollEvent, subjectOf } from "../../shared/reconcile/event.ts";
import { type Cell, paint, type Style } from "../lookup/output.ts";
import { fit } from "../terminal.ts";
import { type Entry, inFull } from "./timeline.ts";

const STYLES = new Map<string, Style>([
  ["roll", "green"],
  ["evict", "green"],
  ["reload", "green"],
  ["wait", "yellow"],
  ["hold", "red"],
]);
const NAME_WIDTH = 26;

function clock(time: string | undefined): Cell {
  return ["gray", time ? time.replace(/\.\d+/, "") : "(no time)".padEnd(20)];
}

function entryLines(entry: Entry): Cell[][] {
  const { action, write, differs } = entry;
  const changes = entry.changes.map(
    ({ source, keys, actor }) =>
      `${entry.changes.length > 1 ? `${source}: ` : ""}${keys ?? "keys unknown"}${actor && !(actor === entry.actor && entry.trigger.endsWith(source)) ? ` by ${actor}` : ""}`,
  );
  const remarks = [
    changes.length > 0 && `[${changes.join("; ")}]`,
    entry.actor && `after ${entry.trigger} by ${entry.actor}`,
    !["none", "written"].includes(write.result) &&
      `(${[write.result, write.error].filter(Boolean).join(": ")})`,
  ];
  const name = `${entry.cluster ? `${entry.cluster} ` : ""}${entry.namespace}/${entry.workload}`.padEnd(
    NAME_WIDTH,
  );
  const line: Cell[] = [
    clock(entry.time),
    name,
    [STYLES.get(action) ?? "gray", action.padEnd(6)],
    [entry.detail, ...remarks].filter(Boolean).join(" "),
  ];
  if (!differs) return [line];
  return [
    line,
    [["red", "  DIFFERS recorded:"], inFull(differs.recorded)],
    [["red", "          today:   "], inFull(differs.today)],
  ];
}

/** Prints the timeline as it comes: for people, as JSON Lines, or as YAML documents. */
export class Printer {
  readonly #format: string | undefined;
  readonly #beforeLine: () => void;

  constructor(format: string | undefined, beforeLine: () => void) {
    this.#format = format;
    this.#beforeLine = beforeLine;
  }

  entry(entry: Entry): void {
    this.#print(entry, () => entryLines(entry));
  }

  event(event: RerollEvent): void {
    const { type, data, actor, origin } = event;
    const subject = subjectOf(event);
    this.#print({ time: origin?.time, type, subject, actor, data }, () => [
      [clock(origin?.time), subject.padEnd(NAME_WIDTH), type + (actor ? ` by ${actor}` : "")],
    ]);
  }

  /** Waits for a slow reader, so that lines do not pile up in memory. */
  async drained(): Promise<void> {
    for (const stream of [process.stdout, process.stderr])
      if (stream.writableNeedDrain) await once(stream, "drain");
  }

  #print(value: object, lines: () => Cell[][]): void {
    if (process.stdout.isTTY) this.#beforeLine();
    if (this.#format === "json") process.stdout.write(`${JSON.stringify(value)}\n`);
    else if (this.#format === "yaml") process.stdout.write(`---\n${stringify(value)}`);
    else
      for (const cells of lines())
        process.stdout.write(`${fit(cells.map(paint).join("  "), process.stdout)}\n`);
  }
}
