import { decodeBaseline, decodeState } from "../state/decode.ts";
import { withRecord } from "../state/record.ts";
import type { State } from "../state/state.ts";
import type { Facts } from "./facts.ts";
import { baselineFor, baselineOf, configHash } from "./situation.ts";

/** Stands for content that is not known. No dependency has it, so it calls for a roll. */
const UNKNOWN = "0".repeat(32);

/** The state, from the workload's labels and, where those cannot tell, from its record. */
export function recall(facts: Pick<Facts, "workload" | "record" | "dependencies">): State {
  const { workload, record, dependencies } = facts;
  const stored = withRecord(workload, record?.labels);
  const state = decodeState(stored);
  // After a crash between the two writes, the template tells of a roll that the record lacks.
  const unrecorded =
    (workload.lastRoll?.at ?? 0) > (record?.templateRolledAt ?? 0) ? workload.lastRoll : null;
  const upToDate = unrecorded?.configHash === (unrecorded && configHash(facts));

  const baselines = new Map(state.baselines);
  for (const dependency of dependencies) {
    const { label, basis, remembered } = dependency;
    const doubtBefore = decodeBaseline(stored.labels[label])?.doubtBefore;
    if (remembered && !baselineOf(state, dependency))
      baselines.set(label, { ...remembered, basis, doubtBefore });
    if (unrecorded && stored.restored.includes(label) && baselineOf({ baselines }, dependency))
      baselines.set(label, { ...baselineFor(dependency), ...(!upToDate && { digest: UNKNOWN }) });
  }
  return {
    ...state,
    baselines,
    ...(unrecorded && upToDate && stored.wiped && { change: { phase: "None" } }),
  };
}
