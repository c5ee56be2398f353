import * as z from "zod";
import { timestamp } from "../kube/metadata.ts";

/** What a pod's status says. A container's termination message is left out, since it can hold a value. */
export interface PodStatus {
  ended: boolean;
  ready: boolean;
  /** When it last became ready or unready. 0 if it has no such condition. */
  readinessAt: number;
  /** When its kubelet took it on. 0 until then. */
  acceptedAt: number;
  /** When each of its containers last started, if it ever did. */
  starts: number[];
  /** The same with each container's name. */
  runs: { name: string; start: number }[];
  /** Of the container that has exited most often: how often, and how it last did. */
  exits?: { count: number; code: number; outOfMemory: boolean } | undefined;
  /** The ephemeral containers that are running. */
  debuggers?: { name: string; start: number }[];
  /** The most restarts of any container. */
  restarts: number;
  /** A container is still within its startup probe. */
  starting: boolean;
  /** What keeps it from starting, in words, and whether a value can cause that. */
  obstacle?: { said: string; byValue: boolean } | undefined;
}

const LONGEST_MESSAGE = 300;
const OF_THE_IMAGE = /Image|Registry|SignatureValidation/;
/** The runtime's message for these can quote a variable. */
const OF_THE_RUNTIME = /^(Create|Run)ContainerError$/;
const said = z.object({ reason: z.string().default(""), message: z.string().default("") });

const run = z.object({ startedAt: timestamp.nullish() });
const state = z
  .object({
    waiting: said.optional(),
    running: run.optional(),
    terminated: run.extend({ exitCode: z.number().default(0), reason: z.string().optional() }).optional(),
  })
  .default({});
const containers = z
  .array(
    z.object({
      name: z.string().default(""),
      state,
      lastState: state,
      started: z.boolean().nullish(),
      restartCount: z.number().default(0),
    }),
  )
  .default([]);
const condition = said.extend({
  type: z.string(),
  status: z.string(),
  lastTransitionTime: timestamp.nullish(),
});

function exitsOf({ state, lastState, restartCount }: z.infer<typeof containers>[number]): PodStatus["exits"] {
  const last = state.terminated ?? lastState.terminated;
  // The count of restarts lacks the exit after which it has not been restarted yet.
  const count = restartCount + Number(!state.running);
  return last && { count, code: last.exitCode >>> 0, outOfMemory: last.reason === "OOMKilled" };
}

function obstacleOf(
  conditions: z.infer<typeof condition>[],
  all: z.infer<typeof containers>,
): PodStatus["obstacle"] {
  const quoted = (who: string, { reason, message }: z.infer<typeof said>): PodStatus["obstacle"] => ({
    said: `the ${who} says ${[reason, message]
      .filter(Boolean)
      .join(": ")
      .replace(/\s+/g, " ")
      .slice(0, LONGEST_MESSAGE)
      .replace(/[. ]+$/, "")}`,
    byValue: false,
  });
  const unscheduled = conditions.find(({ type, status }) => type === "PodScheduled" && status === "False");
  if (unscheduled) return quoted("scheduler", unscheduled);
  const waits = all.flatMap(({ state }) => state.waiting ?? []);
  const refusal = waits.find(({ reason }) => OF_THE_RUNTIME.test(reason));
  if (refusal) return { said: `the kubelet says ${refusal.reason}`, byValue: true };
  const wait = waits.find(
    ({ reason }) => OF_THE_IMAGE.test(reason) || reason === "CreateContainerConfigError",
  );
  return wait && quoted("kubelet", wait);
}

export const podStatusSchema = z
  .object({
    phase: z.string().optional(),
    startTime: timestamp.nullish(),
    conditions: z.array(condition).default([]),
    containerStatuses: containers,
    initContainerStatuses: containers,
    ephemeralContainerStatuses: containers,
  })
  .prefault({})
  .transform((status): PodStatus => {
    const { phase, startTime, conditions, containerStatuses, initContainerStatuses } = status;
    const readiness = conditions.find(({ type }) => type === "Ready");
    const unfinished = initContainerStatuses.filter(({ state }) => state.terminated?.exitCode !== 0);
    const all = [...initContainerStatuses, ...containerStatuses];
    const runs = all.flatMap(({ name, state, lastState }) => {
      const start = (state.running ?? state.terminated ?? lastState.terminated)?.startedAt;
      return start === undefined || start === null ? [] : { name, start };
    });
    return {
      restarts: Math.max(0, ...all.map(({ restartCount }) => restartCount)),
      starting: containerStatuses.some(
        ({ state, started, restartCount }) => state.running && started === false && !restartCount,
      ),
      obstacle: obstacleOf(conditions, all),
      ended: phase === "Failed" || phase === "Succeeded",
      ready: readiness?.status === "True",
      acceptedAt: startTime ?? 0,
      readinessAt: readiness?.lastTransitionTime ?? 0,
      starts: runs.map(({ start }) => start),
      runs,
      debuggers: status.ephemeralContainerStatuses.flatMap(({ name, state }) =>
        state.running?.startedAt ? { name, start: state.running.startedAt } : [],
      ),
      exits: [...unfinished, ...containerStatuses]
        .flatMap((each) => exitsOf(each) ?? [])
        .sort((a, b) => b.count - a.count)[0],
    };
  });
