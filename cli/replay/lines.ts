import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { constants, createGunzip } from "node:zlib";
import { encodingOf, fileProblem } from "../../infra/node/files.ts";
import { errorCode, RerollError } from "../../shared/errors.ts";

/** A line, or a piece of one that is too long to hold, as a whole JSON array can be. */
export interface Piece {
  text: string;
  line: number;
  first: boolean;
  last: boolean;
}

const LONGEST_PIECE = 1024 * 1024;

/** The same bytes, with at least two in the first chunk, by which formats are told. */
async function peek(input: AsyncIterable<Buffer>): Promise<[Buffer, AsyncIterable<Buffer>]> {
  const rest = input[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < 2) {
    const { done, value } = await rest.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  async function* all(): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => rest };
  }
  return [head, all()];
}

async function* textOf(path: string, onBytes: (count: number) => void): AsyncGenerator<string> {
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
      onBytes(chunk.length);
      yield chunk;
    }
  }
  let [head, bytes] = await peek(counted());
  // A file that is cut short gives what it has.
  if (head[0] === 0x1f && head[1] === 0x8b)
    [head, bytes] = await peek(
      Readable.from(bytes).compose(createGunzip({ finishFlush: constants.Z_SYNC_FLUSH })),
    );
  const decoder = new TextDecoder(encodingOf(head));
  for await (const chunk of bytes) yield decoder.decode(chunk, { stream: true });
}

/** Reads a file or standard input, gzipped or not, in UTF-8 or UTF-16 with any line ends. It yields a chunk's pieces at a time. */
export async function* readLines(path: string, onBytes: (count: number) => void): AsyncGenerator<Piece[]> {
  let [rest, line, first, afterReturn] = ["", 1, true, false];
  const piece = (text: string, last: boolean): Piece => {
    const made = { text, line, first, last };
    line += Number(last);
    first = last;
    return made;
  };
  try {
    for await (const chunk of textOf(path, onBytes)) {
      const lines = (afterReturn && chunk.startsWith("\n") ? chunk.slice(1) : chunk).split(/\r\n?|\n/);
      if (chunk !== "") afterReturn = chunk.endsWith("\r");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      yield lines.map((text) => piece(text, true));
      if (rest.length <= LONGEST_PIECE) continue;
      yield [piece(rest, false)];
      rest = "";
    }
  } catch (error) {
    throw new RerollError(
      `Cannot read ${path}: ${errorCode(error)?.startsWith("Z_") ? "its gzip data is damaged" : fileProblem(error)}.`,
    );
  }
  yield [piece(rest, true)];
}
