import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify, styleText } from "node:util";
import { Command } from "commander";
import { z } from "zod";
import { describeError, RerollError } from "../../shared/errors.ts";
import { NAMESPACES, SECRETS } from "../../shared/kube/resources.ts";
import { ENABLED } from "../../shared/names.ts";
import { type ControlPlane, startControlPlane } from "./control-plane.ts";
import { StandInKubelet, type StartedPod } from "./kubelet.ts";
import { hasExited, spawnTied, stopProcess, waitFor } from "./processes.ts";

const namespace = "shop";
const REPLICAS = 2;
const PULL_TIME = 500;
const DEPLOYMENTS = { apiVersion: "apps/v1", plural: "deployments" };
const READS = { api: "password", reports: "reports-token" };

const MAIN = fileURLToPath(new URL("../../cli/main.js", import.meta.url));
const JOURNAL = "journal.jsonl";

const cleanups: (() => Promise<void> | void)[] = [];

async function exit(code: number): Promise<never> {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  process.exit(code);
}

function heading(text: string): void {
  console.log(`\n${process.stdout.isTTY && !process.env.NO_COLOR ? styleText("bold", text) : text}`);
}

function deployment(name: string, key: string): object {
  const env = [{ name: "VALUE", valueFrom: { secretKeyRef: { name: "db", key } } }];
  const template = {
    metadata: { labels: { app: name } },
    spec: { containers: [{ name, image: name, env }] },
  };
  return {
    metadata: { name, annotations: { [ENABLED]: "true" } },
    spec: { replicas: REPLICAS, selector: { matchLabels: { app: name } }, template },
  };
}

/** Starts `reroll run` and shows its log. Gives a function that waits for lines in it. */
function startReroll({
  kubeconfig,
  folder,
}: ControlPlane): (text: string, count?: number) => Promise<unknown> {
  const args = [
    MAIN,
    "run",
    "--journal",
    join(folder, JOURNAL),
    "--kubeconfig",
    kubeconfig,
    "--port",
    "0",
    "--log-format",
    "text",
  ];
  const child = spawnTied(process.execPath, args, {
    env: { HOME: folder },
    stdio: ["ignore", "inherit", "pipe"],
  });
  const lines: string[] = [];
  const log = child.stderr && createInterface(child.stderr);
  log?.on("line", (line) => {
    lines.push(line);
    console.log(`  reroll │ ${line}`);
  });
  cleanups.push(() => stopProcess(child));
  return (text, count = 1) =>
    waitFor(`reroll to log "${text}"`, () => {
      if (hasExited(child)) throw new RerollError("reroll stopped.");
      return lines.filter((line) => line.includes(text)).length >= count;
    });
}

async function rotatePassword(plane: ControlPlane, kubelet: StandInKubelet): Promise<void> {
  const { api } = plane;
  const secret = (): string => randomBytes(12).toString("hex");
  const [oldPassword, newPassword, token] = [secret(), secret(), secret()];
  const names = {
    [oldPassword]: "the old password",
    [newPassword]: "the new password",
    [token]: "the reports token",
  };
  const pods = (): StartedPod[] => kubelet.running(namespace).sort((a, b) => a.name.localeCompare(b.name));

  heading("2. Two Deployments opt in. Each reads one key of the Secret db.");
  await api.create({ resource: NAMESPACES }, { metadata: { name: namespace } }, z.unknown());
  const stringData = { [READS.api]: oldPassword, [READS.reports]: token };
  await api.create({ resource: SECRETS, namespace }, { metadata: { name: "db" }, stringData }, z.unknown());
  for (const [name, key] of Object.entries(READS)) {
    await api.create({ resource: DEPLOYMENTS, namespace }, deployment(name, key), z.unknown());
  }
  await waitFor("the pods", () => pods().length === 2 * REPLICAS);
  const before = pods();
  for (const pod of before) console.log(`  ${pod.name.padEnd(26)} has ${names[pod.config.VALUE ?? ""]}`);

  heading("3. reroll starts, and records what the pods have. Nothing restarts.");
  const logged = startReroll(plane);
  await logged("FirstSight", 2);

  heading("4. The password is rotated.");
  const patch = [{ op: "add" as const, path: `/data/${READS.api}`, value: btoa(newPassword) }];
  await api.patch({ resource: SECRETS, namespace, name: "db" }, patch, z.unknown());
  await logged("Completed");
  await waitFor(
    "the new pods",
    () => pods().filter((pod) => pod.config.VALUE === newPassword).length === REPLICAS,
  );

  heading("5. The pods now.");
  for (const pod of pods()) {
    const fate = before.includes(pod) ? "left alone" : "replaced";
    console.log(`  ${pod.name.padEnd(26)} has ${names[pod.config.VALUE ?? ""]?.padEnd(18)} ${fate}`);
  }
}

async function showCommand({ kubeconfig, folder }: ControlPlane, ...args: string[]): Promise<void> {
  const options = { cwd: folder, env: { HOME: folder, KUBECONFIG: kubeconfig } };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [MAIN, ...args], options);
  console.log(`$ reroll ${args.join(" ")}\n${stdout}${stderr}`.trimEnd().replace(/^/gm, "  "));
}

const { keep } = new Command("npm run demo --")
  .description("Rotates a password on a throwaway control plane, and shows what reroll restarts.")
  .option("--keep", "leave the control plane and reroll running until Ctrl-C")
  .parse()
  .opts<{ keep?: boolean }>();

let shown = false;
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => void exit(shown ? 0 : 130));

try {
  heading("1. A throwaway control plane starts on loopback.");
  const plane = await startControlPlane();
  const kubelet = new StandInKubelet(plane.api, PULL_TIME);
  cleanups.push(plane.stop, () => kubelet.stop());
  await kubelet.start();
  console.log(`  etcd, kube-apiserver (${plane.server}), kube-controller-manager and a stand-in kubelet`);
  await rotatePassword(plane, kubelet);
  heading("6. Why did it restart?");
  await showCommand(plane, "explain", "deployment/api", "-n", namespace);
  heading("7. The journal, decided again with no cluster.");
  await showCommand(plane, "replay", JOURNAL);
  shown = true;
  if (!keep) await exit(0);
  heading("It stays up until Ctrl-C. In another terminal:");
  console.log(`  export KUBECONFIG=${plane.kubeconfig}`);
  console.log(`  kubectl -n ${namespace} patch secret db -p '{"stringData":{"password":"another"}}'`);
  console.log(`  kubectl -n ${namespace} get pods,events`);
} catch (error) {
  console.error(`\nThe demo failed. ${describeError(error)}`);
  await exit(1);
}
