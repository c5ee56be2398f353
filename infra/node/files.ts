import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { DecodeStream, decodeBuffer } from "encoding-sniffer";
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

/** UTF-8, unless a byte-order mark says UTF-16. The mark has at most three bytes. */
const ENCODING = { userEncoding: "utf-8", maxBytes: 3 };

export const decodingStream = (): DecodeStream => new DecodeStream(ENCODING);

/** Decodes text as editors and shells save it, with any line ends. */
export const decodeText = (bytes: Buffer): string => decodeBuffer(bytes, ENCODING).replace(/\r\n?/g, "\n");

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
