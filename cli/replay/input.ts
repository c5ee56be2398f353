import { statSync } from "node:fs";
import { SingleBar } from "cli-progress";
import { LRUCache } from "lru-cache";
import { RerollError } from "../../shared/errors.ts";
import { EVENTARC_TYPES, isAuditDelivery, readAuditBatch } from "../../shared/events/audit/batch.ts";
import { parseJson } from "../../shared/events/body.ts";
import { fromJson, jsonData } from "../../shared/events/decode.ts";
import { Problem } from "../../shared/events/problem.ts";
import { translate } from "../../shared/events/translate.ts";
import { type AnyEntry, readEntry } from "../../shared/journal/read.ts";
import { DECISION } from "../../shared/journal/record.ts";
import type { RerollEvent } from "../../shared/reconcile/event.ts";
import type { KindTable } from "../../shared/workloads/kinds.ts";
import { count, note } from "../lookup/output.ts";
import { readLines } from "./lines.ts";
import { deadLetterIn, type Logged, PlatformLog, type Written } from "./platform-logs.ts";
import { TimeOrder } from "./time-order.ts";

/** `deadLetter` marks what the dead-letter function logged. */
export type Input = ({ record: AnyEntry; id?: string } | { event: RerollEvent }) & { deadLetter?: true };

/** A well-formed event or audit record that is about something else. */
const IRRELEVANT = Symbol("irrelevant");

/** A line that another program wrote to the same log. */
const FOREIGN = Symbol("foreign");

const REMEMBERED_DECISIONS = 20_000;

type Result = Input | Problem | typeof IRRELEVANT | typeof FOREIGN;

/** `NaN` for an event that has no time. */
export function timeOf(input: Input): number {
  return "record" in input ? input.record.snapshot.now : Date.parse(input.event.origin?.time ?? "");
}

async function interpret({ value, wrapped }: Written, kinds: KindTable): Promise<Result[]> {
  const object: Record<string, unknown> = Object(value);
  const deadLetter = deadLetterIn(object);
  if (deadLetter !== undefined) {
    const results = await interpret({ value: parseJson(deadLetter, "A dead letter's event") }, kinds);
    return results.map((each) =>
      typeof each === "symbol" || each instanceof Problem ? each : { ...each, deadLetter: true },
    );
  }
  // An export of AKS has records without the envelope that its live feed puts around them.
  let delivery = object.properties ? { records: [value] } : value;
  if ("specversion" in object) {
    const received = fromJson(value, "CloudEvent");
    if (received.attributes.type === DECISION)
      return [{ record: readEntry(jsonData(received)), id: received.attributes.id }];
    if (!EVENTARC_TYPES.includes(received.attributes.type)) {
      const event = translate(received, kinds);
      return [event ? { event } : IRRELEVANT];
    }
    delivery = jsonData(received);
  } else if (!isAuditDelivery(delivery))
    return [wrapped ? FOREIGN : new Problem(400, "not a decision, a CloudEvent or an audit record")];
  const { events, ignored, invalid } = await readAuditBatch(delivery, kinds);
  return [
    ...events.map((event) => ({ event })),
    ...invalid,
    ...Array<typeof IRRELEVANT>(ignored).fill(IRRELEVANT),
  ];
}

/**
 * Streams the decisions and events in files. It reports the lines that it skips, and goes on. From the first sign of
 * an export that may be out of order, it gives the rest of the input only at the end, sorted by time.
 */
export class InputReader {
  skipped = 0;
  irrelevant = 0;
  /** Ordinary log lines, and the platform's own. */
  #otherLines = 0;
  #held: TimeOrder<Input> | undefined;
  readonly #decisions = new LRUCache<string, true>({ max: REMEMBERED_DECISIONS });
  readonly #kinds: KindTable;
  readonly #paths: string[];
  readonly #bar: SingleBar | undefined;
  /** Skipped lines that follow one another are reported together. */
  #run: { path: string; from: number; to: number; why: string } | undefined;

  constructor(paths: string[], kinds: KindTable) {
    this.#kinds = kinds;
    this.#paths = paths;
    if (!process.stderr.isTTY) return;
    const total = paths.reduce(
      (sum, path) => sum + ((path !== "-" && statSync(path, { throwIfNoEntry: false })?.size) || 0),
      0,
    );
    const format = total > 0 ? "Reading {bar} {percentage}%" : "Read {value} bytes";
    this.#bar = new SingleBar({ format, clearOnComplete: true, forceRedraw: true, linewrap: true });
    this.#bar.start(total || Number.MAX_SAFE_INTEGER, 0);
  }

  /** Takes the progress bar off its line, before something else is printed. It comes back by itself. */
  clearProgress(): void {
    if (this.#bar) process.stderr.write("\r\u001b[K");
  }

  async *read(): AsyncGenerator<Input> {
    try {
      for (const path of this.#paths) {
        const log = new PlatformLog(path !== "-");
        for await (const pieces of readLines(path, (bytes) => this.#bar?.increment(bytes)))
          yield* this.#inputs(path, log, log.scan(pieces));
        yield* this.#inputs(path, log, log.end());
        this.#otherLines += log.others;
      }
      yield* this.#held?.sorted() ?? [];
    } finally {
      this.#held?.close();
      this.#reportRun();
      this.#bar?.stop();
    }
  }

  /** The error for input that gave nothing. It says what was there instead. */
  nothingFound(): RerollError {
    const where = this.#paths.map((path) => (path === "-" ? "stdin" : path)).join(", ");
    if (this.irrelevant > 0)
      return new RerollError(
        `Nothing in ${where} concerns reroll: it has ${count(this.irrelevant, "record")} about other things.`,
      );
    const instead =
      this.#otherLines > 0
        ? `, only ${count(this.#otherLines, "other log line")}. Decisions are logged only while the journal is on`
        : "";
    return new RerollError(`There is no decision, CloudEvent or audit record in ${where}${instead}.`);
  }

  async *#inputs(path: string, log: PlatformLog, found: Logged[]): AsyncGenerator<Input> {
    if (log.unordered) this.#held ??= new TimeOrder();
    for (const each of found) {
      if ("skipped" in each) {
        this.#skip(path, each.line, each.skipped);
        continue;
      }
      for (const result of await interpret(each, this.#kinds).catch((error: unknown) => [
        Problem.from(error),
      ])) {
        if (result instanceof Problem) this.#skip(path, each.line, result.message.replace(/\.$/, ""));
        else if (result === IRRELEVANT) this.irrelevant++;
        else if (result === FOREIGN) this.#otherLines++;
        else if (this.#isRepeat(result)) this.#otherLines++;
        else if (this.#held) this.#held.add(result, log.sortTime(each.line, timeOf(result)), each.insertId);
        else yield result;
      }
    }
  }

  /** Exports that overlap have some decisions twice. */
  #isRepeat(input: Input): boolean {
    if (!("record" in input)) return false;
    const key = `${input.id} ${timeOf(input)}`;
    return this.#decisions.has(key) || !this.#decisions.set(key, true);
  }

  #skip(path: string, line: number, why: string): void {
    const run = this.#run?.path === path ? this.#run : undefined;
    if (run?.to === line) return;
    this.skipped++;
    if (run?.why === why && run.to === line - 1) run.to = line;
    else {
      this.#reportRun();
      this.#run = { path, from: line, to: line, why };
    }
  }

  #reportRun(): void {
    if (!this.#run) return;
    const { path, from, to, why } = this.#run;
    this.clearProgress();
    note(
      `${path === "-" ? "stdin" : path}: skipped ${from === to ? `line ${from}` : `lines ${from}-${to}`}: ${why}`,
    );
  }
}
