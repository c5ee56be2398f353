import net from "node:net";
import { dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { findConnection } from "../../infra/node/connection.ts";
import { nodeSinkOptions } from "../../infra/node/sink.ts";
import { nodeTransport } from "../../infra/node/transport.ts";
import { kubeconfigText } from "../local/control-plane.ts";
import { certificateChain } from "../support/certificates.ts";
import { useFiles } from "../support/journal.ts";
import { serve } from "../support/servers.ts";

const file = useFiles();
const chain = await certificateChain();

async function statusOf(connection) {
  const transport = await nodeTransport(await connection);
  return (await transport.send({ method: "GET", path: "/", headers: {}, timeout: 30_000 })).status;
}

function byKubeconfig(server, ca, more = {}) {
  const kubeconfig = file(kubeconfigText({ server, "certificate-authority": file(ca), ...more }, {}));
  return statusOf(findConnection({ kubeconfig }, {}));
}

async function byProxy(server, ca, onTestFinished) {
  const proxy = await serve(undefined, onTestFinished);
  proxy.server.on("connect", (_request, client) => {
    const upstream = net.connect(new URL(server).port, "127.0.0.1");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    for (const socket of [client, upstream]) socket.on("error", () => {});
    client.pipe(upstream).pipe(client);
  });
  return byKubeconfig(server, ca, { "proxy-url": proxy.url });
}

function byAccount(server, ca) {
  file(ca, "ca.crt");
  const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: new URL(server).port };
  return statusOf(findConnection({}, env, dirname(file("t", "token"))));
}

async function bySink(server, ca) {
  return (await nodeSinkOptions({ K_CA_CERTS: ca }).post(new URL(server), { headers: {}, body: "" })).status;
}

const noContent = (_request, response) => response.writeHead(204).end();

describe.for([
  ["a kubeconfig", (server, ca) => byKubeconfig(server, ca)],
  ["a kubeconfig with a proxy", byProxy],
  ["the pod's service account", byAccount],
  ["K_CA_CERTS", bySink],
])("the authority in %s", ([, reach]) => {
  test.for(["root", "intermediate"])("can be the server's %s", async (name, { onTestFinished }) => {
    const { url } = await serve(noContent, onTestFinished, chain.tls);
    expect(await reach(url, chain[name], onTestFinished)).toBe(204);
  });

  test("cannot be another intermediate of the same root", async ({ onTestFinished }) => {
    const { url } = await serve(noContent, onTestFinished, chain.tls);
    await expect(reach(url, chain.sibling, onTestFinished)).rejects.toThrow(/issuer certificate/);
  });
});

test("under an intermediate, the server's name is still checked", async ({ onTestFinished }) => {
  const { url } = await serve(noContent, onTestFinished, chain.tls);
  await expect(byKubeconfig(url, chain.intermediate, { "tls-server-name": "other.example" })).rejects.toThrow(
    /does not match/,
  );
});
