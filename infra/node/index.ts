import { ObjectClient } from "../../shared/bundles/object-client.ts";
import { ApiClient } from "../../shared/kube/client.ts";
import { findConnection } from "./connection.ts";
import { nodeTransport } from "./transport.ts";

/** A client for `applyOwned` and `deleteOwned`. It finds its credentials as the command does. `as` is a user to act as. */
export async function connect(
  options: { kubeconfig?: string; context?: string; as?: string } = {},
): Promise<ObjectClient> {
  const transport = await nodeTransport(await findConnection(options, process.env));
  return new ObjectClient(new ApiClient(transport), { as: options.as });
}
