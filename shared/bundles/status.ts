import { describeError } from "../errors.ts";
import { ApiError } from "../kube/api-error.ts";
import { isoSecond } from "../time.ts";
import type { Bundle, BundleStatus, ResourceStatus, Result } from "./bundle.ts";
import { InvalidObjectError, UnknownKindError } from "./object-client.ts";

const PASSING: Result[] = ["Pending", "Failed"];
const FINE: Result[] = ["Applied", "Disabled", "Kept"];
const LONGEST_MESSAGE = 2000;

export function isFailure({ result }: ResourceStatus): boolean {
  return !FINE.includes(result);
}

/** Whether trying again soon may mend it. */
export function isPassing({ result }: ResourceStatus): boolean {
  return PASSING.includes(result);
}

export function resultOf(error: unknown): Pick<ResourceStatus, "result" | "message"> {
  const message = describeError(error);
  if (error instanceof InvalidObjectError) return { result: "Invalid", message };
  if (error instanceof UnknownKindError) return { result: "UnknownKind", message };
  if (!(error instanceof ApiError)) return { result: "Failed", message };
  if (error.invalid === "immutable")
    return {
      result: "Immutable",
      message: `An immutable field would change. Undo that, or delete the object yourself. ${message}`,
    };
  if (error.invalid) return { result: "Invalid", message };
  return { result: error.status === 403 ? "Forbidden" : "Failed", message };
}

/** The conditions follow kstatus, which Flux, Argo CD and Helm read. */
export function statusOf(
  { metadata, status: before }: Bundle,
  resources: ResourceStatus[],
  now: number,
): BundleStatus {
  const failures = resources.filter(isFailure);
  const stuck = failures.filter((each) => !isPassing(each));
  const tell = (about: ResourceStatus[]): string[] =>
    about.flatMap(({ kind, name, message }) =>
      message ? `${[kind, name].filter(Boolean).join("/")}: ${message}` : [],
    );
  const applied = resources.filter(({ result }) => result === "Applied").length;
  const reason = (stuck[0] ?? failures[0])?.result ?? "Applied";
  const message = [`${applied} applied.`, ...tell(failures.length > 0 ? failures : resources)]
    .join(" ")
    .slice(0, LONGEST_MESSAGE);
  const states = {
    Ready: failures.length === 0,
    Reconciling: failures.length > 0 && stuck.length === 0,
    Stalled: stuck.length > 0,
  };
  const conditions = Object.entries(states).map(([type, holds]) => {
    const status = holds ? "True" : "False";
    const same = before.conditions.find((each) => each.type === type && each.status === status);
    const lastTransitionTime = same?.lastTransitionTime ?? isoSecond(now);
    return {
      type,
      status,
      reason,
      message: holds || type === "Ready" ? message : "",
      observedGeneration: metadata.generation,
      lastTransitionTime,
    };
  });
  return { observedGeneration: metadata.generation, conditions, resources };
}
