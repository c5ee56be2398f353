import { describe, vi } from "vitest";
import { Bench, SCENARIOS } from "../support/kubelet-scenarios.ts";
import { cluster, target } from "./support/cluster.ts";
import { test } from "./support/test.ts";

// The rows spend most of their time waiting for the kubelet.
vi.setConfig({ maxConcurrency: 8 });

const PROGRAM = [
  'trap "exit 0" USR1',
  'trap "exit 1" USR2',
  '[ "$password" = linger ] || trap "exit 0" TERM',
  '[ "$password" = crash ] && sleep 5 && exit 1',
  "sleep 2147483 & wait",
];

function realNode(space) {
  const exec = (pod, script) => space.kubectl(["exec", pod, "-c", "app", "--", "sh", "-c", script]);
  return {
    container: { image: target.appImages[0], command: ["sh", "-c", PROGRAM.join("\n")] },
    readinessProbe: { exec: { command: ["sh", "-c", '[ "$password" != unready ]'] }, periodSeconds: 2 },
    request: cluster.request,
    variable: async (pod, name) =>
      (await exec(pod, "cat /proc/1/environ"))
        .split("\0")
        .find((entry) => entry.startsWith(`${name}=`))
        ?.slice(name.length + 1),
    file: async (pod, path) => (await exec(pod, `[ ! -e ${path} ] || cat ${path}`)) || undefined,
    // The container may take the `kill` command with it.
    exit: (pod, code) =>
      exec(pod, `kill -USR${code + 1} 1`).catch((error) => error.code === 137 || Promise.reject(error)),
  };
}

describe.concurrent("a real kubelet", () => {
  test.for(SCENARIOS)("%s", ([, scenario], { bareSpace: space, expect }) =>
    scenario(new Bench(space.name, realNode(space)), expect),
  );
});
