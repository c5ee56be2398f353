import { unless } from "../../shared/kube/api-error.ts";
import { thawsAt } from "../../shared/policy/freeze.ts";
import { describeOptIn } from "../../shared/policy/policy.ts";
import { inFlightLimit, sourcePolicy } from "../../shared/policy/source-policy.ts";
import { isConsumed, selects } from "../../shared/sources/dependency.ts";
import { type SourceRef, sourceId } from "../../shared/sources/source.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import { type Use, usesOf } from "./explain.ts";
import type { Lookup } from "./lookup.ts";

export interface SourceExplanation {
  namespace: string;
  source: string;
  /** It is `unknown` to a user who may not read it. */
  state: "present" | "missing" | "ignored" | "unknown";
  /** How many of its consumers may roll at once, if it sets a limit. */
  maxInFlight?: number | undefined;
  frozen?: boolean;
  /** Its settings that are mistyped or misplaced. */
  noEffect?: string[];
  consumers: { workload: string; rolls: boolean; detail: string; references: Use[] }[];
}

/** Lists every workload that names the source, whether or not reroll tracks it. */
export async function explainSource(
  lookup: Lookup,
  namespace: string,
  ref: SourceRef,
): Promise<SourceExplanation> {
  const subjects = await lookup.list(namespace);
  const reading = await unless([403], lookup.reads.source(namespace, ref));
  const source = reading?.source;
  const { options } = lookup.context;
  const {
    ignored,
    maxInFlight: limit,
    freeze,
    mistakes,
  } = sourcePolicy({ ...ref, references: [], excludedKeys: [] }, source, options);
  const consumers = subjects.flatMap(({ workload, policy, optIn }) => {
    const dependency = policy.dependencies.find((each) => sourceId(each) === sourceId(ref));
    if (!dependency) return [];
    const obstacle =
      (!optIn.enabled && describeOptIn(optIn)) ||
      (!isConsumed(dependency) &&
        (policy.exclusions.some((each) => selects(each, ref))
          ? "it excludes this source"
          : "its annotations do not cover this source")) ||
      (reading && sourcePolicy(dependency, source, options).ignored);
    return [
      {
        workload: workloadId(workload),
        rolls: !obstacle,
        detail: obstacle || describeOptIn(optIn),
        references: usesOf(dependency),
      },
    ];
  });
  return {
    namespace,
    source: sourceId(ref),
    state: ignored ? "ignored" : source ? "present" : reading ? "missing" : "unknown",
    maxInFlight: limit
      ? (inFlightLimit(limit, consumers.filter(({ rolls }) => rolls).length) ?? 1)
      : undefined,
    ...(thawsAt(freeze) > lookup.context.api.now() && { frozen: true }),
    ...(mistakes.length > 0 && { noEffect: mistakes }),
    consumers,
  };
}
