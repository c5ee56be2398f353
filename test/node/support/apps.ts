import { workload } from "../../support/manifests.ts";
import { cluster, target } from "./cluster.ts";

/**
 * As `workload`, with a real container that prints its config once, as an app reads it at its start: each
 * variable whose name is in lower case, and each mounted file under its own name. It stops at once on SIGTERM.
 * `onBad` is what it runs, before it gets ready, if its password is `bad`.
 */
export function app(name, options = {}) {
  const manifest = workload(name, { image: target.appImages[0], ...options });
  const pod = manifest.spec.template.spec;
  const [container] = pod.containers;
  const mounts = (container.volumeMounts ?? []).flatMap(({ mountPath }) => [mountPath, `${mountPath}/*`]);
  const script = [
    "trap exit TERM",
    "env | grep '^[a-z]'",
    `for file in ${mounts.join(" ")}; do [ -f $file ] && echo "$(basename $file)=$(cat $file)"; done`,
    "echo started",
    ...(options.onBad ? [`[ "$password" != bad ] || { ${options.onBad}; }`] : []),
    "touch /dev/shm/ready",
    "sleep 2147483 & wait",
  ];
  container.command = ["sh", "-c", script.join("\n")];
  if (options.probe)
    container.readinessProbe = { exec: { command: ["cat", "/dev/shm/ready"] }, periodSeconds: 1 };
  pod.automountServiceAccountToken = false;
  pod.terminationGracePeriodSeconds = 5;
  return manifest;
}

const { items: nodes } = await cluster.request("GET", "/api/v1/nodes");
export const HOST = nodes.find(({ spec }) => !spec.taints).metadata.labels["kubernetes.io/hostname"];

/** Each node has its own copy of an immutable source, so on a larger cluster the pods must share one. */
export function onOneNode(name, options) {
  const manifest = app(name, options);
  manifest.spec.template.spec.nodeSelector = { "kubernetes.io/hostname": HOST };
  return manifest;
}

/** What `app` printed, or nothing if it has not finished. */
export function parsePrinted(log) {
  const lines = log.trim().split("\n");
  if (lines.pop() !== "started") return undefined;
  return Object.fromEntries(lines.map((line) => line.split(/=(.*)/, 2)));
}
