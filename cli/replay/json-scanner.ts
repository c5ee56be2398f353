import { tryJson } from "../../shared/json.ts";
import type { Piece } from "./lines.ts";

export type Found = { line: number; value: unknown } | { line: number; skipped: string };

/** An object that has begun and not ended. */
interface Open {
  pieces: Piece[];
  size: number;
  depth: number;
  inString: boolean;
  escaped: boolean;
  /** The last character outside strings that is no white space. */
  previous: string;
}

const MAX_SIZE = 16 * 1024 * 1024;
const MAX_NESTING = 128;

/** What `kubectl logs --prefix --timestamps`, a container runtime or CloudWatch's export put before a line. */
const PREFIX =
  /^\ufeff?(?:\[[\w.-]+\/[^\]\s]+\] )?(?:\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+) )?(?:std(?:out|err) F )?/;

/** Finds the JSON objects in lines: one to a line, pretty-printed, in arrays, and between other text. */
export class JsonScanner {
  #open: Open | undefined;
  #skippedLine = 0;
  #found: Found[] = [];

  scan(pieces: Piece[]): Found[] {
    for (const piece of pieces)
      this.#take(piece.first ? { ...piece, text: piece.text.replace(PREFIX, "") } : piece);
    return this.#found.splice(0);
  }

  end(): Found[] {
    while (this.#open) this.#abandon(this.#open, "cut short");
    return this.#found.splice(0);
  }

  #take(piece: Piece): void {
    const { text, line } = piece;
    if (line === this.#skippedLine) return;
    const whole = !this.#open && piece.first && piece.last && text.startsWith("{") && text.endsWith("}");
    const value = whole ? tryJson(text) : undefined;
    if (value !== undefined) {
      this.#found.push({ line, value });
      return;
    }
    const problem = this.#follow(piece);
    if (problem && this.#open) this.#abandon(this.#open, problem);
    else if (problem) this.#skip(line, problem);
  }

  /** Goes through a piece character by character, and gives what is wrong with it, if anything. */
  #follow(piece: Piece): string | undefined {
    const { text, line } = piece;
    for (let at = 0; ; ) {
      if (!this.#open) {
        // Between objects there is only what an array puts there.
        while (at < text.length && /[\s,[\]]/.test(text.charAt(at))) at++;
        if (at === text.length) return undefined;
        if (text[at] !== "{") return "not JSON";
        this.#open = { pieces: [], size: 0, depth: 0, inString: false, escaped: false, previous: "[" };
      }
      const open = this.#open;
      const end = advance(open, text, at);
      const part = text.slice(at, typeof end === "number" ? end : undefined);
      open.pieces.push({ ...piece, text: part, first: piece.first && at === 0 });
      open.size += part.length;
      if (end === "broken" || (end === "open" && piece.last && open.inString))
        return "cut short, or not JSON";
      if (open.size > MAX_SIZE) return "an object over the limit of 16 MiB";
      if (end === "open") return undefined;

      this.#open = undefined;
      const start = open.pieces[0]?.line ?? line;
      const object = tryJson(open.pieces.map((each) => each.text + (each.last ? "\n" : "")).join(""));
      this.#found.push(
        object === undefined ? { line: start, skipped: "not JSON" } : { line: start, value: object },
      );
      at = end;
    }
  }

  /** Gives up the line that the object began on, and reads the lines after it anew: they may be whole. */
  #abandon({ pieces }: Open, why: string): void {
    this.#open = undefined;
    this.#skip(pieces[0]?.line ?? 0, why);
    for (const piece of pieces) this.#take(piece);
  }

  #skip(line: number, skipped: string): void {
    this.#skippedLine = line;
    this.#found.push({ line, skipped });
  }
}

/** Follows an open object through `text`. Gives the index after its end, if it ends there. */
function advance(open: Open, text: string, from: number): number | "open" | "broken" {
  for (let i = from; i < text.length; i++) {
    const char = text.charAt(i);
    if (open.inString) {
      open.inString = open.escaped || char !== '"';
      open.escaped = !open.escaped && char === "\\";
      continue;
    }
    if (char === '"') open.inString = true;
    else if (char === "{" || char === "[") {
      if (++open.depth > MAX_NESTING || !"[,:".includes(open.previous)) return "broken";
    } else if ((char === "}" || char === "]") && --open.depth === 0) return i + 1;
    if (char > " ") open.previous = char;
  }
  return "open";
}
