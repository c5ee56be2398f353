import { readFile } from "node:fs/promises";
import { errorCode, RerollError } from "../../shared/errors.ts";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EACCES: "permission denied",
  EISDIR: "it is a folder",
};

/** Reads a text file as editors and shells save it: UTF-8 or UTF-16, any byte-order mark, any line ends. */
export async function readText(path: string, what: string): Promise<string> {
  let bytes: Buffer;
  try {
    bytes = await readFile(path);
  } catch (error) {
    const code = errorCode(error) ?? "unknown error";
    throw new RerollError(`Cannot read ${what} ${path}: ${CAUSES[code] ?? code}. Check the path.`);
  }
  return new TextDecoder(encodingOf(bytes)).decode(bytes).replace(/\r\n?/g, "\n");
}

function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xff || (first && second === 0)) return "utf-16le";
  return first === 0xfe || (first === 0 && second) ? "utf-16be" : "utf-8";
}
