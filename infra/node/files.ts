import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { errorCode, RerollError } from "../../shared/errors.ts";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EACCES: "permission denied",
  EISDIR: "it is a folder",
  ENOSPC: "the disk is full",
};

export function fileProblem(error: unknown): string {
  const code = errorCode(error) ?? "unknown error";
  return CAUSES[code] ?? code;
}

/** The encoding of a text, by its first two bytes. */
export function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xff || (first && second === 0)) return "utf-16le";
  return first === 0xfe || (first === 0 && second) ? "utf-16be" : "utf-8";
}

/** Decodes text as editors and shells save it: UTF-8 or UTF-16, any byte-order mark, any line ends. */
export function decodeText(bytes: Uint8Array): string {
  return new TextDecoder(encodingOf(bytes)).decode(bytes).replace(/\r\n?/g, "\n");
}

export async function readText(path: string, what: string): Promise<string> {
  try {
    return decodeText(await readFile(path));
  } catch (error) {
    throw new RerollError(`Cannot read ${what} ${path}: ${fileProblem(error)}. Check the path.`);
  }
}

/** Takes PEM as a kubeconfig gives it: as base64 `data`, or else as a `path` from its folder. */
export async function readPem(
  folder: string,
  data: string | null | undefined,
  path: string | null | undefined,
  what: string,
): Promise<string | undefined> {
  if (data) return Buffer.from(data, "base64").toString();
  return path ? readText(resolve(folder, path), what) : undefined;
}
