import { RerollError } from "../../shared/errors.ts";
import type { ClusterChoice, Connection } from "./connection.ts";
import { readText } from "./files.ts";

/** Takes PEM, the base64 of it that the clouds' APIs give, or a file. */
async function authority(setting: string): Promise<string> {
  const inline = [setting, Buffer.from(setting, "base64").toString()].find((text) =>
    text.includes("-----BEGIN"),
  );
  return inline ?? readText(setting, "the certificate authority");
}

/** A connection to a managed cluster, under the host's own cloud identity. */
export async function cloudConnection(choice: ClusterChoice, env: NodeJS.ProcessEnv): Promise<Connection> {
  const { server, certificateAuthority, gke, eksCluster } = choice;
  if (!server || Boolean(gke) === Boolean(eksCluster)) {
    throw new RerollError(
      "--server goes with one of --gke and --eks-cluster (REROLL_SERVER, REROLL_GKE, REROLL_EKS_CLUSTER).",
    );
  }
  const token = async (): Promise<string> =>
    eksCluster
      ? (await import("../cloud/eks.ts")).eksToken(eksCluster, env)
      : (await import("../cloud/gke.ts")).gkeToken(env);
  return {
    server,
    ca: certificateAuthority ? await authority(certificateAuthority) : undefined,
    credentials: async () => ({ headers: { authorization: `Bearer ${await token()}` } }),
  };
}
