import { stripVTControlCharacters } from "node:util";
import * as z from "zod";
import { tryJson } from "../../shared/json.ts";
import { LEVELS } from "../../shared/log.ts";
import { BROKEN, type Found, JsonScanner } from "./json-scanner.ts";
import type { Piece } from "./lines.ts";
import { YamlScanner } from "./yaml-scanner.ts";

/** A JSON value as the process wrote it. */
export interface Written {
  value: unknown;
  /** It came out of a platform's record. Other programs write to the same log, so it may be anything. */
  wrapped?: true;
  /** Orders the Cloud Logging entries of one instant. */
  insertId?: string | undefined;
}

type Unwrapped = Written | { skipped: string };
export type Logged = Unwrapped & { line: number };

const TIME = String.raw`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`;
const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join("|"));

interface Prefix {
  pattern: RegExp;
  /** The export ends, and may be out of order. The other tools can follow a log for ever. */
  unordered?: true;
  /** A line of text after it is worth a report, since reroll's container writes only JSON. */
  onlyJson?: true;
}

/** What a tool puts before a line. The first that matches is taken off. */
const PREFIXES: Prefix[] = [
  // CloudWatch's export to S3
  { pattern: new RegExp(String.raw`^${TIME}\.\d{3}Z (?!std(?:out|err) F )`), unordered: true },
  // aws logs filter-log-events --output text: the event's id, when it came in, and its stream
  { pattern: /^EVENTS\t\d+\t(?:\d+\t[^\t]+\t)?/, unordered: true },
  // aws logs tail, with the stream's name, and with --format short
  {
    pattern: new RegExp(String.raw`^${TIME}(?:(?:\.\d{6})?\+00:00 (?!std(?:out|err) F )[^\s{]\S*(?: |$)| )`),
  },
  // wrangler tail --format pretty
  { pattern: /^\s*\((?:log|debug|info|warn|error)\) / },
  // kubectl logs --prefix --timestamps, and a container runtime
  {
    pattern:
      /^(?:\[[\w.-]+\/[^\]\s]+\] )?(?:\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+) )?(?:std(?:out|err) F )?/,
    onlyJson: true,
  },
];

/** Before each `console.log` in Lambda's text format. The request's id is `undefined` during a cold start. */
const LAMBDA_PREFIX = new RegExp(
  String.raw`^(?:${TIME}\.\d{3}Z\s+)?(?:[\da-f-]{36}|undefined|-)\s+(?:TRACE|DEBUG|INFO|WARN|ERROR|FATAL)\s+`,
);

/** The last column of `--output text`. It is on a line of its own after a message that ends in a newline. */
const TIMESTAMP_COLUMN = /\t\d{13}\s*$/;

const PLATFORM_LINE = anyOf(
  /^(?:START|END|REPORT) RequestId: /,
  /^(?:(?:INIT|RESTORE)_[A-Z_]+|XRAY|EXTENSION|TELEMETRY|LOGS|SEARCHEDLOGSTREAMS|NEXTTOKEN)\s/,
  /^RequestId: \S+ Error: |^Runtime\.\w+$|^\s+at \S/,
  new RegExp(String.raw`^${TIME}\.\d{3}Z \S+ Task timed out`),
  /^\W*wrangler \d|^─+$|^Successfully created tail|^Connected to .*, waiting for logs/,
  // wrangler's heading of an invocation
  /^(?:[A-Z]+ http\S+|Queue \S+ \(\d+ messages?\)|Unknown Event|\[missing request\]) - [\w ]+ @ /,
  /^(?:"[^"]+"|Alarm) @ .* - [\w ]+$/,
);

const DROPPED = "the platform dropped log lines here, so decisions may be missing";
const DROP_NOTICE = /^(?:Log size limit exceeded|Tail is currently in sampling mode)/;

const cloudLoggingEntry = z.object({
  insertId: z.string(),
  timestamp: z.string().optional(),
  jsonPayload: z.looseObject({}).optional(),
  textPayload: z.string().optional(),
});
const workerInvocation = z.object({
  logs: z.array(z.object({ message: z.unknown() })),
  event: z.object({ type: z.unknown().optional() }).nullish(),
});

/** Whether it is a line of reroll's log, or metrics in CloudWatch's Embedded Metric Format. */
function isOrdinary({ _aws, time, level, message }: Record<string, unknown>): boolean {
  return Boolean(_aws || (time && typeof message === "string" && LEVELS.some((each) => each === level)));
}

/** The CloudEvent, as JSON text, in a line that the dead-letter function logged. */
export function deadLetterIn({ message, event }: Record<string, unknown>): string | undefined {
  return message === "An event was given up on" && typeof event === "string" ? event : undefined;
}

/**
 * Gives the JSON values that a process wrote, from one file of its log as Lambda, CloudWatch Logs, Cloud Logging,
 * wrangler or kubectl gives it. It leaves out the platform's own lines, metrics and reroll's ordinary log lines.
 */
export class PlatformLog {
  /** Whether what was read so far shows an export that may be out of time order. */
  unordered = false;
  /** How many lines and records were left out. */
  others = 0;
  readonly #json = new JsonScanner();
  readonly #yaml = new YamlScanner();
  /** A long line of text, whose further pieces are left out too. */
  #textLine = 0;
  readonly #ends: boolean;
  /** The lines ahead at which another pod's log begins, the last of those pods, and the latest time in the log at hand. */
  readonly #pods = { starts: [] as number[], last: "", time: 0 };

  /** A log that `ends` is not being followed. */
  constructor(ends: boolean) {
    this.#ends = ends;
  }

  scan(pieces: Piece[]): Logged[] {
    return this.#unwrapAll(
      pieces.flatMap((piece) => {
        const { found, taken } = this.#yaml.scan(piece);
        return taken ? found : [...found, ...this.#scanText(piece)];
      }),
    );
  }

  end(): Logged[] {
    return this.#unwrapAll([...this.#yaml.end(), ...this.#json.end()]);
  }

  /** The time by which to sort a line, which keeps one pod's lines in their order. Ask in the order of the lines. */
  sortTime(line: number, time: number): number {
    const pods = this.#pods;
    for (; (pods.starts[0] ?? Number.POSITIVE_INFINITY) <= line; pods.starts.shift()) pods.time = 0;
    if (time > pods.time) pods.time = time;
    return pods.last ? pods.time : time;
  }

  #scanText(piece: Piece): Found[] {
    const { line, first, last } = piece;
    if (line === this.#textLine) return [];
    const whole = last && this.unordered ? piece.text.replace(TIMESTAMP_COLUMN, "") : piece.text;
    if (!first) return this.#json.scan([{ ...piece, text: whole }]);

    const plain = stripVTControlCharacters(whole);
    const prefix = PREFIXES.find(({ pattern }) => pattern.test(plain));
    const message = plain.replace(prefix?.pattern ?? "", "");
    const logged = message.replace(LAMBDA_PREFIX, "");
    // kubectl prints the logs of several pods one after the other.
    const pod = this.#ends ? /^\[pod\/\S+\]/.exec(plain)?.[0] : undefined;
    if (pod && pod !== this.#pods.last) {
      this.#pods.starts.push(line);
      this.#pods.last = pod;
    }
    this.unordered ||= prefix?.unordered === true || pod !== undefined;
    const text = last && prefix?.unordered ? logged.replace(TIMESTAMP_COLUMN, "") : logged;
    if (DROP_NOTICE.test(text)) return [{ line, skipped: DROPPED }];
    const mayBeText = !prefix?.onlyJson || logged !== message;
    if (text.startsWith("{") || !(mayBeText || PLATFORM_LINE.test(text)))
      return this.#json.scan([{ ...piece, text }]);
    this.#textLine = line;
    this.others++;
    return [];
  }

  #unwrapAll(found: Found[]): Logged[] {
    return found.flatMap((each) =>
      "skipped" in each ? [each] : this.#unwrap(each).map((inner) => ({ ...inner, line: each.line })),
    );
  }

  /** Wrappers nest: a CloudWatch event holds a record of Lambda's JSON format, which holds the line. */
  #unwrap(written: Written): Unwrapped[] {
    const object: Record<string, unknown> = Object(written.value);
    if ("specversion" in object || deadLetterIn(object)) return [written];
    if ("protoPayload" in object) {
      this.unordered = true;
      return [{ ...written, insertId: cloudLoggingEntry.safeParse(object).data?.insertId }];
    }
    if (object.type === "platform.logsDropped") return [{ skipped: DROPPED }];
    if (isOrdinary(object) || String(object.type).startsWith("platform.")) return this.#leaveOut();

    if (Array.isArray(object.events)) return object.events.flatMap((value) => this.#unwrap({ value }));
    if ("timestamp" in object && "message" in object) {
      this.unordered ||= typeof object.timestamp === "number";
      return this.#message(object.message);
    }

    const entry = "insertId" in object && cloudLoggingEntry.safeParse(object).data;
    if (entry) {
      this.unordered = true;
      // Cloud Logging moves a line's `time` to the entry.
      const payload = entry.jsonPayload ? { time: entry.timestamp, ...entry.jsonPayload } : entry.textPayload;
      return this.#message(payload).map((inner) => ({ ...inner, insertId: entry.insertId }));
    }

    const invocation = "outcome" in object && workerInvocation.safeParse(object).data;
    if (!invocation) return [written];
    if (invocation.event?.type === "overload") return [{ skipped: DROPPED }];
    // A Worker's message is the list of the arguments to `console.log`.
    return invocation.logs.flatMap(({ message }) => [message].flat().flatMap((each) => this.#message(each)));
  }

  #message(message: unknown): Unwrapped[] {
    if (typeof message === "object" && message) return this.#unwrap({ value: message, wrapped: true });
    const text = typeof message === "string" ? message.replace(LAMBDA_PREFIX, "").trim() : "";
    if (DROP_NOTICE.test(text)) return [{ skipped: DROPPED }];
    if (!text.startsWith("{")) return this.#leaveOut();
    const value = tryJson(text);
    return value ? this.#message(value) : [{ skipped: BROKEN }];
  }

  #leaveOut(): [] {
    this.others++;
    return [];
  }
}
