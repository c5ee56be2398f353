import { dirname, resolve } from "node:path";
import * as z from "zod";
import { RerollError } from "../../shared/errors.ts";
import { bearerFromFile, type Connection, type Credentials } from "./connection.ts";
import { type PluginCluster, pluginCredentials, pluginFields } from "./credential-plugin.ts";
import { readText } from "./files.ts";
import { parseYaml } from "./yaml.ts";

// The loader of @kubernetes/client-node is not used: it brings the whole generated client with it,
// misses `tokenFile`, and merges files otherwise than kubectl does.

const text = z.coerce.string().nullish();

const clusterSchema = z.object({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": z.union([z.boolean(), z.stringbool()]).nullish(),
  "tls-server-name": text,
  "proxy-url": text,
  extensions: z.array(z.object({ name: text, extension: z.unknown().optional() })).nullish(),
});

const userSchema = z.object({
  token: text,
  tokenFile: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": z.array(z.string()).nullish(),
  ...pluginFields,
});

const fileSchema = z.object({
  "current-context": text,
  contexts: z
    .array(
      z.object({ name: text, context: z.object({ cluster: text, user: text, namespace: text }).nullish() }),
    )
    .nullish(),
  clusters: z.array(z.object({ name: text, cluster: clusterSchema.nullish() })).nullish(),
  users: z.array(z.object({ name: text, user: userSchema.nullish() })).nullish(),
});

type File = z.infer<typeof fileSchema> & { folder: string };

async function readKubeconfig(path: string): Promise<File> {
  const content = await readText(path, "the kubeconfig");
  // All scalars but these stay text, so that a name or a token of digits keeps its spelling.
  const contents = parseYaml(content, `The kubeconfig ${path}`, {
    schema: "failsafe",
    customTags: ["null", "bool"],
  });
  const result = fileSchema.safeParse(contents.find((content) => content !== null) ?? {});
  if (!result.success) {
    const [issue] = result.error.issues;
    throw new RerollError(
      `${path} is not a kubeconfig: ${issue?.path.join(".") || "top level"}: ${issue?.message}.`,
    );
  }
  return { ...result.data, folder: dirname(resolve(path)) };
}

async function pem(
  folder: string,
  data: string | null | undefined,
  path: string | null | undefined,
  what: string,
): Promise<string | undefined> {
  if (data) return Buffer.from(data, "base64").toString();
  return path ? readText(resolve(folder, path), what) : undefined;
}

/** Merges the files as kubectl does: the first to define a name, or a current context, wins. */
export async function connectionFromKubeconfig(
  paths: string[],
  contextName: string | undefined,
): Promise<Connection> {
  const files = await Promise.all(paths.map(readKubeconfig));
  const find = <T extends { name?: string | null }>(
    what: string,
    name: string | null | undefined,
    entries: (file: File) => T[] | null | undefined,
  ): T & { folder: string } => {
    const all = files.flatMap((file) =>
      (entries(file) ?? []).map((entry) => ({ ...entry, folder: file.folder })),
    );
    const found = all.find((entry) => entry.name === name);
    if (name && found) return found;
    const problem = name ? `has no ${what} ${JSON.stringify(name)}` : `names no ${what} to use`;
    const fix = what === "context" ? "Pass --context with" : "Edit the context to use";
    const choices =
      all.length > 0 ? `${fix} one of: ${all.map((entry) => entry.name).join(", ")}.` : "Add one.";
    throw new RerollError(`The kubeconfig ${paths.join(", ")} ${problem}. ${choices}`);
  };

  const current = contextName || files.map((file) => file["current-context"]).find(Boolean);
  const { context } = find("context", current, (file) => file.contexts);
  const { cluster, folder } = find("cluster", context?.cluster, (file) => file.clusters);
  const account = context?.user ? find("user", context.user, (file) => file.users) : undefined;

  const address = cluster?.server?.trim() ?? "";
  const server = (address.includes("://") ? address : `https://${address}`).replace(/\/+$/, "");
  if (!cluster || !/^https?:/i.test(server) || !URL.canParse(server)) {
    throw new RerollError(
      `The cluster ${context?.cluster} in the kubeconfig needs a server such as https://HOST:6443.`,
    );
  }
  const place = {
    server,
    ca: await pem(
      folder,
      cluster["certificate-authority-data"],
      cluster["certificate-authority"],
      "the certificate authority",
    ),
    insecure: cluster["insecure-skip-tls-verify"] ?? undefined,
    serverName: cluster["tls-server-name"] ?? undefined,
    proxy: cluster["proxy-url"] ?? undefined,
  };
  const config = cluster.extensions?.find(
    ({ name }) => name === "client.authentication.k8s.io/exec",
  )?.extension;
  return {
    ...place,
    namespace: context?.namespace ?? undefined,
    credentials: credentialsOf(account?.user ?? {}, account?.folder ?? folder, { ...place, config }),
  };
}

function credentialsOf(
  user: z.infer<typeof userSchema>,
  folder: string,
  cluster: PluginCluster,
): Connection["credentials"] {
  const plugin = pluginCredentials(user, folder, cluster);
  const authorization = async (): Promise<Credentials["headers"]> => {
    if (user.tokenFile) return bearerFromFile(resolve(folder, user.tokenFile));
    if (user.token) return { authorization: `Bearer ${user.token.trim()}` };
    const basic = Buffer.from(`${user.username}:${user.password}`).toString("base64");
    return user.username ? { authorization: `Basic ${basic}` } : {};
  };
  const impersonation = {
    ...(user.as && { "impersonate-user": user.as }),
    ...(user["as-uid"] && { "impersonate-uid": user["as-uid"] }),
    ...(user["as-groups"] && { "impersonate-group": user["as-groups"] }),
  };
  return async (rejected) => {
    const given = await plugin?.(rejected);
    const cert = await pem(
      folder,
      user["client-certificate-data"],
      user["client-certificate"],
      "the client certificate",
    );
    const key = await pem(folder, user["client-key-data"], user["client-key"], "the client key");
    return {
      headers: { ...given?.headers, ...(await authorization()), ...impersonation },
      cert: given?.cert ?? cert,
      key: given?.key ?? key,
    };
  };
}
