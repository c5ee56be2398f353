import { randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import * as z from "zod";
import { RerollError } from "../../shared/errors.ts";
import type { Tokens } from "../../shared/events/auth.ts";
import { unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { stringMap } from "../../shared/kube/metadata.ts";
import { SECRETS } from "../../shared/kube/resources.ts";
import { SECOND } from "../../shared/time.ts";
import * as parse from "../parse.ts";
import { readText } from "./files.ts";

const secretSchema = z.object({ data: stringMap });

/** Reads them again when they are used and have aged, so that a rotation needs no restart. If they cannot be read, the last ones stay. */
function renewed(ttl: number, read: () => Promise<string>): Tokens {
  const cache = new LRUCache<"tokens", string>({
    max: 1,
    ttl,
    allowStaleOnFetchRejection: true,
    noDeleteOnFetchRejection: true,
    fetchMethod: read,
  });
  return async () => parse.tokens((await cache.fetch("tokens")) ?? (await read()));
}

export function tokensInFile(path: string): Tokens {
  return renewed(SECOND, () => readText(path, "the token file"));
}

/**
 * The entry `token` of a Secret, which is made when it is missing. A chart that made it would render another each time.
 * A dry run makes none, and so demands a token that nobody has.
 */
export function tokensInSecret(api: ApiClient, namespace: string, name: string, dryRun: boolean): Tokens {
  const secrets = { resource: SECRETS, namespace };
  const read = (): Promise<z.infer<typeof secretSchema> | undefined> =>
    api.get({ ...secrets, name }, secretSchema);
  return renewed(30 * SECOND, async () => {
    const fresh = { metadata: { name }, data: { token: btoa(randomBytes(20).toString("hex")) } };
    // On a conflict another replica was first.
    const secret =
      (await read()) ??
      (dryRun ? fresh : await unless([409], api.create(secrets, fresh, secretSchema))) ??
      (await read());
    if (!secret?.data.token) throw new RerollError(`The Secret ${namespace}/${name} needs an entry "token".`);
    return atob(secret.data.token);
  });
}
