import type { Container, PodSpec } from "./pod-spec.ts";

type Mount = Container["volumeMounts"][number];

/** Those that run for as long as the pod does, the main ones first. */
export function runningContainers({ containers, initContainers }: PodSpec): Container[] {
  return [...containers, ...initContainers.filter(({ restartPolicy }) => restartPolicy === "Always")];
}

/** The kubelet refreshes a mount only if it is of the whole volume. */
export function isLive({ subPath, subPathExpr }: Mount): boolean {
  return !subPath && !subPathExpr;
}

function narrowed(spec: PodSpec, narrow: (container: Container) => Container): PodSpec {
  const [containers, initContainers] = [spec.containers.map(narrow), spec.initContainers.map(narrow)];
  const mounted = [...containers, ...initContainers].flatMap(({ volumeMounts }) =>
    volumeMounts.map(({ name }) => name),
  );
  return { containers, initContainers, volumes: spec.volumes.filter(({ name }) => mounted.includes(name)) };
}

/** A pod spec in two parts: the files that change under a running container, and all that is read only at a start. */
export function splitByRefresh(spec: PodSpec): Record<"live" | "fixed", PodSpec> {
  const running = runningContainers(spec);
  const mounts = (container: Container, live: boolean): Mount[] =>
    container.volumeMounts.filter((mount) => (running.includes(container) && isLive(mount)) === live);
  return {
    live: narrowed(spec, (each) => ({ ...each, env: [], envFrom: [], volumeMounts: mounts(each, true) })),
    fixed: narrowed(spec, (each) => ({ ...each, volumeMounts: mounts(each, false) })),
  };
}
