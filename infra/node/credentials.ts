import { readText } from "./files.ts";

export interface Credentials {
  headers: Record<string, string | string[]>;
  cert?: string | undefined;
  key?: string | undefined;
}

/** Where an API server is, and how to prove who we are. */
export interface Connection {
  server: string;
  ca?: string | undefined;
  insecure?: boolean | undefined;
  serverName?: string | undefined;
  proxy?: string | undefined;
  /** The default for commands. */
  namespace?: string | undefined;
  /** Called again every minute. `rejected` says that the server turned the last ones down. */
  credentials(rejected: boolean): Promise<Credentials>;
}

export async function bearerFromFile(path: string): Promise<Credentials["headers"]> {
  return { authorization: `Bearer ${(await readText(path, "the token file")).trim()}` };
}
