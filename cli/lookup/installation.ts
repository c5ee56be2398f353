import { Command } from "commander";
import * as z from "zod";
import { COMMON, DECISIONS, type Values } from "../../infra/settings-table.ts";
import { readVariables } from "../../infra/variables.ts";
import { unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { DEPLOYMENTS } from "../../shared/kube/resources.ts";
import { withFlags } from "../flags.ts";
import { type Controller, controllerSchema } from "./controllers.ts";
import type { LookupFlags } from "./flags.ts";

/** Anybody can make a Deployment that looks like ours, so nothing here says where to connect or to send. */
const SETTINGS = { ...DECISIONS, circuitBreaker: COMMON.circuitBreaker, namespaces: COMMON.namespaces };

/** The Deployment of the chart that watches the cluster. */
export interface Installation extends Pick<Controller, "namespace" | "name" | "image" | "ready"> {
  settings: Values<typeof SETTINGS>;
}

/** `problem` says why nothing may be rolling. With neither field, the user may not see the installation. */
export interface Search {
  installation?: Installation | undefined;
  problem?: string | undefined;
}

function installationOf({ args, env, ...deployment }: Controller): Installation[] {
  if (env.REROLL_KEY_NAMESPACE !== deployment.namespace) return [];
  const parser = withFlags(new Command(), SETTINGS)
    .exitOverride()
    .configureOutput({ writeErr: () => undefined });
  try {
    parser.parseOptions(args);
    const given = Object.entries(parser.opts()).filter(([key]) => parser.getOptionValueSource(key) === "cli");
    return [{ ...deployment, settings: { ...readVariables(env, SETTINGS), ...Object.fromEntries(given) } }];
  } catch {
    // A reroll would not start with such settings either.
    return [];
  }
}

/** Looks for the installation that acts in `scope`. */
export async function findInstallation(
  api: ApiClient,
  { keyNamespace, stated }: LookupFlags,
  scope: string | undefined,
): Promise<Search> {
  const query = { labelSelector: "app.kubernetes.io/component in (run,bridge)", limit: 500 };
  const schema = controllerSchema(({ name }) => name === "reroll").pipe(
    z.transform((found) => found.flatMap(installationOf)),
  );
  const listIn = async (namespace?: string): Promise<Installation[] | undefined> =>
    (await unless([403], api.list({ resource: DEPLOYMENTS, namespace }, schema, { query })))?.flat();

  const named = stated.includes("keyNamespace");
  const everywhere = named ? undefined : await listIn();
  const seen = everywhere ?? (await listIn(keyNamespace));
  if (!seen || (seen.length === 0 && !named && !everywhere)) return {};
  const acting = seen.filter(
    ({ settings: { namespaces } }) =>
      !scope || namespaces.length === 0 || namespaces.some((each) => each === scope),
  );
  const homes = [...new Set(acting.map(({ namespace }) => namespace))];
  const home = homes.length === 1 ? homes[0] : keyNamespace;
  const [installation] = acting
    .filter(({ namespace }) => namespace === home)
    .sort((a, b) => Number(b.ready) - Number(a.ready));
  if (installation) {
    const problem = `reroll is not running: deployment/${installation.name} in namespace ${home} has no ready pod.`;
    return { installation, problem: installation.ready ? undefined : problem };
  }
  if (homes.length > 1)
    return {
      problem: `reroll is installed in the namespaces ${homes.join(", ")}. Choose one with --key-namespace.`,
    };
  const where =
    seen.length > 0 ? `for namespace ${scope}` : named ? `in namespace ${keyNamespace}` : "in this cluster";
  return { problem: `No reroll is running ${where}. Unless one runs outside the cluster, nothing rolls.` };
}
