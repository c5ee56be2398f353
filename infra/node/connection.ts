import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { RerollError } from "../../shared/errors.ts";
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

export interface ClusterChoice {
  kubeconfig?: string | undefined;
  context?: string | undefined;
  /** With `gke` or `eksCluster`, in place of a kubeconfig. */
  server?: string | undefined;
  certificateAuthority?: string | undefined;
  gke?: boolean | undefined;
  eksCluster?: string | undefined;
}

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

export async function bearerFromFile(path: string): Promise<Credentials["headers"]> {
  return { authorization: `Bearer ${(await readText(path, "the token file")).trim()}` };
}

/** Takes the first of `--server`, `--kubeconfig`, `KUBECONFIG`, the pod's service account and `~/.kube/config`. */
export async function findConnection(
  choice: ClusterChoice,
  env: NodeJS.ProcessEnv,
  accountFolder = SERVICE_ACCOUNT,
): Promise<Connection> {
  const fromFiles = async (paths: string[]): Promise<Connection> =>
    (await import("./kubeconfig.ts")).connectionFromKubeconfig(paths, choice.context);
  if (choice.server || choice.gke || choice.eksCluster)
    return (await import("./cloud-connection.ts")).cloudConnection(choice, env);
  if (choice.kubeconfig) return fromFiles([choice.kubeconfig]);

  const listed = (env.KUBECONFIG ?? "").split(delimiter).filter(Boolean);
  const present = listed.filter((path) => existsSync(path));
  if (listed.length > 0) return fromFiles(present.length > 0 ? present : listed);

  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = env;
  const token = join(accountFolder, "token");
  if (host && !choice.context && existsSync(token)) {
    return {
      server: `https://${host.includes(":") ? `[${host}]` : host}:${port}`,
      ca: await readText(join(accountFolder, "ca.crt"), "the cluster's certificate"),
      credentials: async () => ({ headers: await bearerFromFile(token) }),
    };
  }

  const home = join(env.HOME ?? homedir(), ".kube", "config");
  if (existsSync(home)) return fromFiles([home]);
  throw new RerollError(
    "No cluster is configured. Pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account token.",
  );
}
