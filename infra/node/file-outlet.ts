import { appendFile, open } from "node:fs/promises";
import { RerollError } from "../../shared/errors.ts";
import type { Outlet } from "../spool.ts";
import { fileProblem } from "./files.ts";

/** Whether a crash or a full disk has left the file's last line cut short. */
async function endsInMidLine(path: string): Promise<boolean> {
  const file = await open(path, "a+");
  try {
    const { size } = await file.stat();
    return size > 0 && (await file.read(Buffer.alloc(1), 0, 1, size - 1)).buffer[0] !== 0x0a;
  } finally {
    await file.close();
  }
}

/** Appends JSON Lines to a file, or with `-` to standard output. Each line opens the file anew, so it can be rotated. */
export function fileOutlet(path: string): Outlet {
  if (path === "-") process.stdout.on("error", () => undefined);
  let clean = false;
  return async (json) => {
    try {
      if (path === "-") {
        await new Promise<void>((resolve, reject) =>
          process.stdout.write(`${json}\n`, (error) => (error ? reject(error) : resolve())),
        );
      } else await appendFile(path, `${!clean && (await endsInMidLine(path)) ? "\n" : ""}${json}\n`);
      clean = true;
    } catch (error) {
      clean = false;
      throw new RerollError(`Cannot write to ${path}: ${fileProblem(error)}.`);
    }
  };
}
