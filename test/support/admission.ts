import { once } from "node:events";
import { createServer } from "node:net";
import { freePorts, waitFor } from "../local/processes.ts";

/** API server flags that turn MutatingAdmissionPolicy on. */
export const MUTATING_POLICIES = [
  "--feature-gates=MutatingAdmissionPolicy=true",
  "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

async function install(space, name, kind, version, spec, binding, inForce) {
  const apiVersion = `admissionregistration.k8s.io/${version}`;
  const metadata = { name: space.name };
  const rule = {
    apiGroups: ["apps"],
    apiVersions: ["v1"],
    operations: ["UPDATE"],
    resources: ["deployments"],
    resourceNames: [name],
  };
  const namespaceSelector = { matchLabels: { "kubernetes.io/metadata.name": space.name } };
  const matchConstraints = { resourceRules: [rule], namespaceSelector };
  await space.cluster.create({
    apiVersion,
    kind,
    metadata,
    spec: { matchConstraints, failurePolicy: "Fail", ...spec },
  });
  await space.cluster.create({
    apiVersion,
    kind: `${kind}Binding`,
    metadata,
    spec: { policyName: space.name, ...binding },
  });
  const probe = () =>
    space.cluster.request("PATCH", `${space.path(name)}?dryRun=All`, {
      metadata: { labels: { probe: "1" } },
    });
  await waitFor("the policy to be in force", async () => inForce(await probe().catch((error) => error)));
}

export function refuseUpdates(space, name) {
  const spec = { validations: [{ expression: "false", message: "frozen for the holidays" }] };
  return install(
    space,
    name,
    "ValidatingAdmissionPolicy",
    "v1",
    spec,
    { validationActions: ["Deny"] },
    (answer) => answer.code === 422,
  );
}

export function injectOnUpdate(space, name) {
  const expression = '[JSONPatch{op: "add", path: "/spec/template/spec/hostname", value: "injected"}]';
  const spec = {
    reinvocationPolicy: "Never",
    mutations: [{ patchType: "JSONPatch", jsonPatch: { expression } }],
  };
  return install(
    space,
    name,
    "MutatingAdmissionPolicy",
    "v1beta1",
    spec,
    {},
    (answer) => answer.spec?.template.spec.hostname,
  );
}

/** Sends the updates of a namespace's Deployments to a webhook, and waits until they fail. */
async function callWebhook(space, name, port, timeoutSeconds) {
  const webhook = {
    name: "down.example.com",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    timeoutSeconds,
    clientConfig: { url: `https://127.0.0.1:${port}/` },
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": space.name } },
    rules: [{ apiGroups: ["apps"], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["deployments"] }],
  };
  await space.cluster.create({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "ValidatingWebhookConfiguration",
    metadata: { name: space.name },
    webhooks: [webhook],
  });
  const probe = { metadata: { labels: { probe: "1" } } };
  await waitFor("the webhook to be in force", () =>
    space.cluster.request("PATCH", `${space.path(name)}?dryRun=All&timeout=1s`, probe).then(
      () => false,
      (error) => error.code >= 500,
    ),
  );
}

/** Nobody listens on its loopback port. */
export async function breakWebhook(space, name) {
  await callWebhook(space, name, (await freePorts(1))[0]);
}

/** It takes connections on loopback, and never answers. `calls` has those that are open. */
export async function hangWebhook(space, name, timeoutSeconds = 10) {
  const calls = new Set();
  const server = createServer((socket) =>
    calls.add(
      socket
        .resume()
        .on("error", () => {})
        .on("close", () => calls.delete(socket)),
    ),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  await callWebhook(space, name, server.address().port, timeoutSeconds);
  const remove = async () => {
    await space.cluster.request(
      "DELETE",
      `/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/${space.name}`,
    );
    server.close();
    for (const socket of calls) socket.destroy();
  };
  return { calls, remove };
}
