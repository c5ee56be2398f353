import * as z from "zod";
import type { Effect } from "../decision/effects.ts";
import { causesOf, type Situation, sourcesOf } from "../decision/situation.ts";
import { ApiError, hasStatus } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import { addEntries, type PatchOperation } from "../kube/patch.ts";
import { PODS } from "../kube/resources.ts";
import type { Reload } from "../policy/reload-setting.ts";
import { SECOND, sleep } from "../time.ts";
import { type Pod, readPods } from "../workloads/pods.ts";
import { encodeMark, RELOADED, type ReloadMark } from "../workloads/reload-mark.ts";
import type { Workload } from "../workloads/workload.ts";
import type { Context } from "./context.ts";
import { hasFiles } from "./file-check.ts";
import type { Reads } from "./reads.ts";
import { portNumber } from "./reloadable.ts";

/** A hurried kubelet takes about 0.1 s. Where nothing can check on it, the first call waits this long. */
const SOON = 500;
/** Between the checks of one attempt. */
const PAUSES = [50, 100, 200, 400, 800];
/** After this long, the remaining pods are left to the next step. */
const LONGEST_TURN = 15 * SECOND;
/** What the API server answers for a pod that it cannot reach, and 0 for no answer. */
const UNREACHABLE = [0, 502, 503, 504];

type Result = Pick<ReloadMark, "stage" | "code">;

/** Resolves to whether the pod is still the one that was read. */
async function mark(
  api: ApiClient,
  namespace: string,
  pod: Pod,
  note: Omit<ReloadMark, "at">,
): Promise<boolean> {
  const value = encodeMark({ ...note, at: api.now() });
  const patch: PatchOperation[] = [
    { op: "test", path: "/metadata/uid", value: pod.uid },
    ...addEntries("annotations", { [RELOADED]: value }, !pod.annotated),
  ];
  try {
    await api.patch({ resource: PODS, namespace, name: pod.name }, patch, z.unknown(), {
      metadataOnly: true,
    });
    pod.annotated = true;
    return true;
  } catch (error) {
    if (hasStatus(error, 404) || (error instanceof ApiError && error.lostRace)) return false;
    throw error;
  }
}

/** Tells one pod to reload. */
async function call(
  api: ApiClient,
  namespace: string,
  { name: pod, spec }: Pod,
  reload: Reload,
): Promise<Result> {
  if (reload.how === "http") {
    const port = portNumber(spec, reload.port);
    const code = port ? await api.postToPod(namespace, pod, port, reload.path) : 0;
    if (UNREACHABLE.includes(code)) return { stage: "missed", code };
    return { stage: code < 300 ? "called" : "refused", code };
  }
  if (reload.how === "watch") return { stage: "called", code: 0 };
  // An older pod may differ from the template, which was checked for this.
  if (spec.shareProcessNamespace || spec.hostPID) return { stage: "nokill", code: 0 };
  const container = reload.container ?? spec.containers[0]?.name ?? "";
  const kill = ["kill", "-s", reload.signal, "1"];
  // Slim images have `kill` only as a part of their shell.
  for (const command of [["sh", "-c", kill.join(" ")], kill]) {
    const result = await api.exec({ namespace, pod, container, command });
    if (!result || result.ok) return { stage: result ? "called" : "missed", code: 0 };
  }
  return { stage: "nokill", code: 0 };
}

/** Hurries the pods' files, and has one pod after another reload. How far each has got goes into its mark. */
export async function reloadPods(
  { api }: Context,
  reads: Reads,
  workload: Workload,
  situation: Situation,
  { id, pods: names, certainFrom }: Extract<Effect, { type: "ReloadPods" }>,
): Promise<void> {
  const { namespace } = workload;
  const { reload } = situation.pacing;
  if (!reload) return;
  const [lacking, mayExec, all] = await Promise.all([
    reads.access.lacking(namespace, reload.how),
    reads.access.mayExec(namespace),
    readPods(api, workload),
  ]);
  if (lacking)
    throw new ApiError(`The reload cannot go on, since ${lacking}.`, 403, { lacksPermission: true });

  const hurry = async (pod: Pod): Promise<Pod[]> => {
    const stage = pod.reloaded?.id === id ? pod.reloaded.stage : undefined;
    const isThere =
      stage || (await mark(api, namespace, pod, { id, stage: "hurried", code: 0, certain: false }));
    return isThere && stage !== "done" ? [pod] : [];
  };
  const pods = (await Promise.all(all.filter(({ name }) => names.includes(name)).map(hurry))).flat();
  const hurriedAt = api.now();
  const sources = sourcesOf(causesOf(situation, situation.state.rollout));
  const check = async (pod: Pod): Promise<boolean | undefined> => {
    for (const pause of PAUSES) {
      await sleep(pause);
      const arrived = await hasFiles(
        api,
        { namespace, ...pod },
        sources,
        async (source) => (await reads.source(namespace, source)).source,
      );
      if (arrived !== false) return arrived;
    }
    return false;
  };

  for (const pod of pods) {
    if (api.now() > hurriedAt + LONGEST_TURN) return;
    const arrived = mayExec ? await check(pod) : undefined;
    if (arrived === undefined) await sleep(hurriedAt + SOON - api.now());
    // It has to be so before the call. A file that arrives during the call may not be read.
    const certain = arrived ?? api.now() >= certainFrom;
    const { stage, code }: Result =
      arrived === false ? { stage: "missed", code: 0 } : await call(api, namespace, pod, reload);
    await mark(api, namespace, pod, {
      id,
      stage: stage === "called" && certain ? "done" : stage,
      code,
      certain,
    });
    if (stage === "refused" || stage === "nokill") return;
  }
}
