import { resolve } from "node:path";
import type { Authenticator } from "@kubernetes/client-node/dist/auth.js";
import * as z from "zod";
import { errorCode, RerollError } from "../../shared/errors.ts";
import { MINUTE } from "../../shared/time.ts";
import type { Connection, Credentials } from "./connection.ts";

const pluginSchema = z.object({
  exec: z
    .object({
      apiVersion: z.string().default("client.authentication.k8s.io/v1"),
      command: z.string(),
      args: z.array(z.coerce.string()).nullish(),
      env: z.array(z.object({ name: z.string(), value: z.coerce.string() })).nullish(),
      installHint: z.string().nullish(),
      provideClusterInfo: z.boolean().nullish(),
    })
    .nullish(),
  "auth-provider": z
    .object({ name: z.string(), config: z.record(z.string(), z.unknown()).nullish() })
    .nullish(),
});

/** The fields of a kubeconfig user that name a plugin. */
export const pluginFields = pluginSchema.shape;

export type PluginCluster = Omit<Connection, "credentials"> & { config: unknown };
type Exec = NonNullable<z.infer<typeof pluginSchema>["exec"]>;

const PLUGIN_TIMEOUT = MINUTE;

/** Credentials from an `exec` plugin or the `oidc` provider, or `undefined` for a user with neither. */
export function pluginCredentials(
  { exec, "auth-provider": provider }: z.infer<typeof pluginSchema>,
  folder: string,
  cluster: PluginCluster,
): Connection["credentials"] | undefined {
  if (!exec && !provider) return undefined;
  if (!exec && provider?.name !== "oidc") {
    throw new RerollError(
      `The kubeconfig's auth-provider "${provider?.name}" is gone from Kubernetes. Use its exec plugin.`,
    );
  }
  const user = { name: "user", exec: exec && withExecInfo(exec, folder, cluster), authProvider: provider };
  let authenticator: Authenticator | undefined;
  return async (rejected): Promise<Credentials> => {
    // It keeps credentials until they expire, so rejected ones call for a new one.
    if (rejected || !authenticator) {
      authenticator = exec
        ? new (await import("@kubernetes/client-node/dist/exec_auth.js")).ExecAuth()
        : new (await import("@kubernetes/client-node/dist/oidc_auth.js")).OpenIDConnectAuth();
    }
    const given: Credentials & { headers: Record<string, string> } = { headers: {} };
    const timeout = AbortSignal.timeout(PLUGIN_TIMEOUT);
    const late = new Promise((_, reject) => timeout.addEventListener("abort", () => reject(timeout.reason)));
    await Promise.race([authenticator.applyAuthentication(user, given), late]).catch((error: unknown) => {
      throw new RerollError(
        exec ? execFailure(exec, error) : "Could not refresh the OIDC token. Log in again.",
      );
    });
    const { Authorization: authorization } = given.headers;
    return { ...given, headers: authorization ? { authorization } : {} };
  };
}

/** Adds what kubectl does and the library does not: `KUBERNETES_EXEC_INFO`, and paths relative to the file. */
function withExecInfo(exec: Exec, folder: string, cluster: PluginCluster): Exec {
  const info = {
    server: cluster.server,
    "certificate-authority-data": cluster.ca && Buffer.from(cluster.ca).toString("base64"),
    "insecure-skip-tls-verify": cluster.insecure,
    "tls-server-name": cluster.serverName,
    "proxy-url": cluster.proxy,
    config: cluster.config,
  };
  const spec = { interactive: false, ...(exec.provideClusterInfo && { cluster: info }) };
  const value = JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", spec });
  return {
    ...exec,
    command: exec.command.includes("/") ? resolve(folder, exec.command) : exec.command,
    args: exec.args ?? [],
    env: [...(exec.env ?? []), { name: "KUBERNETES_EXEC_INFO", value }],
  };
}

function execFailure({ command, installHint }: Exec, error: unknown): string {
  const oneLine = (text: string): string => text.trim().replace(/\s+/g, " ").slice(0, 300);
  const plugin = `The credential plugin ${command}`;
  if (errorCode(error) === "ENOENT")
    return `${plugin} was not found. ${oneLine(installHint ?? "Install it.")}`;
  // A plain Error carries the plugin's standard error. The others can quote its output, the token.
  if (error instanceof Error && error.name === "Error") {
    return `${plugin} failed: ${oneLine(error.message) || "no message"}. Log in again, or run it by hand.`;
  }
  return `${plugin} gave no ExecCredential. Run it by hand to see why.`;
}
