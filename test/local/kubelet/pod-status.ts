import { isoSecond } from "../../../shared/time.ts";
import type { Container, Run } from "./container.ts";

export type Phase = "Pending" | "Running" | "Succeeded" | "Failed";

export interface PodState {
  phase: Phase;
  startTime: number;
  initContainers: Container[];
  containers: Container[];
  conditions: ReadonlyMap<string, { holds: boolean; since: number }>;
  /** Whether a container is sitting out its back-off. */
  backsOff(container: Container): boolean;
}

/** A pod's `status`. Its times are on a clock that is `ahead` of the real one. */
export function podStatus(pod: PodState, ahead: number): object {
  const time = (at: number): string => isoSecond(at - ahead);
  const stateOf = (run: Run | undefined): object => {
    if (!run) return {};
    const startedAt = time(run.startedAt);
    if (!run.end) return { running: { startedAt } };
    const { at, code } = run.end;
    const reason = code === 0 ? "Completed" : "Error";
    return { terminated: { exitCode: code, reason, startedAt, finishedAt: time(at) } };
  };
  const waitingOf = (container: Container): object | undefined => {
    if (container.configError)
      return { reason: "CreateContainerConfigError", message: container.configError };
    if (pod.backsOff(container)) return { reason: "CrashLoopBackOff" };
    return container.run ? undefined : { reason: "ContainerCreating" };
  };
  const statusOf = (container: Container): object => {
    const { spec, run, lastRun, ready, running, restartCount } = container;
    const waiting = waitingOf(container);
    return {
      name: spec.name,
      image: spec.image,
      imageID: run ? spec.image : "",
      ready,
      started: running,
      restartCount,
      state: waiting ? { waiting } : stateOf(run),
      lastState: stateOf(waiting ? run : lastRun),
    };
  };
  return {
    phase: pod.phase,
    startTime: time(pod.startTime),
    conditions: [...pod.conditions].map(([type, { holds, since }]) => ({
      type,
      status: holds ? "True" : "False",
      lastTransitionTime: time(since),
    })),
    initContainerStatuses: pod.initContainers.map(statusOf),
    containerStatuses: pod.containers.map(statusOf),
  };
}
