import { randomBytes } from "node:crypto";
import * as z from "zod";
import { RerollError } from "../../shared/errors.ts";
import { unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { stringMap } from "../../shared/kube/metadata.ts";
import { SECRETS } from "../../shared/kube/resources.ts";
import * as parse from "../parse.ts";

const secretSchema = z.object({ data: stringMap });

/**
 * The entry `token` of a Secret, which is made when it is missing. A chart that made it would render another each time.
 * A dry run makes none, and so demands a token that nobody has.
 */
export async function tokenIn(
  api: ApiClient,
  namespace: string,
  name: string,
  dryRun: boolean,
): Promise<string> {
  const secrets = { resource: SECRETS, namespace };
  const read = (): Promise<z.infer<typeof secretSchema> | undefined> =>
    api.get({ ...secrets, name }, secretSchema);
  const fresh = { metadata: { name }, data: { token: btoa(randomBytes(20).toString("hex")) } };
  // On a conflict another replica was first.
  const secret =
    (await read()) ??
    (dryRun ? fresh : await unless([409], api.create(secrets, fresh, secretSchema))) ??
    (await read());
  if (!secret?.data.token) throw new RerollError(`The Secret ${namespace}/${name} needs an entry "token".`);
  return parse.token(atob(secret.data.token));
}
