import { NO_PACING } from "../../shared/decision/pacing.ts";
import { describeOutcome } from "../../shared/decision/reasons.ts";
import type { Situation } from "../../shared/decision/situation.ts";
import { CAUSE, DEPENDS_ON, ENABLED, EXCLUDE } from "../../shared/names.ts";
import { POLICY_ANNOTATIONS, parseBoolean } from "../../shared/policy/annotations.ts";
import { thawsAt } from "../../shared/policy/freeze.ts";
import { describeOptIn } from "../../shared/policy/policy.ts";
import { inFlightLimit, sourcePolicy } from "../../shared/policy/source-policy.ts";
import { predecessors } from "../../shared/reconcile/neighbours.ts";
import { restartReasons } from "../../shared/reconcile/reloadable.ts";
import type { Subject } from "../../shared/reconcile/subject.ts";
import { type Dependency, isConsumed, referencesToShow, selects } from "../../shared/sources/dependency.ts";
import { type SourceRef, sourceId } from "../../shared/sources/source.ts";
import { isoSecond } from "../../shared/time.ts";
import { workloadId } from "../../shared/workloads/workload.ts";
import { asOptedIn, type Lookup } from "./lookup.ts";
import { type Status, statusOf } from "./status.ts";
import { unheeded } from "./unheeded.ts";

export interface Use {
  /** `*` is every key. */
  key: string;
  place: string;
  optional: boolean;
}

export interface WorkloadExplanation {
  namespace: string;
  workload: string;
  optIn: { enabled: boolean | null; rule: string; detail: string };
  status: Omit<Status, "namespace" | "workload">;
  /** What a function would decide now. */
  now: { action: string; reason: string; detail: string };
  lastRoll: { at: string; cause: string } | null;
  dependencies: {
    source: string;
    state: string;
    keys: string[];
    references: Use[];
    /** Only where reloads are asked for. */
    onChange?: string | undefined;
  }[];
  noEffect: string[];
  notes: string[];
}

export interface SourceExplanation {
  namespace: string;
  source: string;
  state: "present" | "missing" | "ignored";
  /** How many of its consumers may roll at once, if it sets a limit. */
  maxInFlight?: number | undefined;
  frozen?: boolean;
  /** Its settings that are mistyped or misplaced. */
  noEffect?: string[];
  consumers: { workload: string; rolls: boolean; detail: string; references: Use[] }[];
}

function usesOf(dependency: Dependency): Use[] {
  return referencesToShow(dependency).map(({ key, place, required }) => ({
    key: key ?? "*",
    place,
    optional: !required,
  }));
}

function stateOf({ dependencies, changed, unseen }: Situation, source: string): string {
  const dependency = dependencies.find((each) => each.source === source);
  if (!dependency) return "excluded";
  if (dependency.missing.length > 0) return `missing ${dependency.missing.join(", ")}`;
  if (dependency.ignored) return "ignored";
  if (changed.includes(dependency)) return "changed";
  return unseen.includes(dependency) ? "no baseline" : "unchanged";
}

/** Settings that are well written, and still do nothing. */
async function idleSettings(lookup: Lookup, { workload, policy, optIn }: Subject): Promise<string[]> {
  const places = [workload.metadata, workload.template.metadata];
  const keys = [...new Set(places.flatMap(({ annotations }) => Object.keys(annotations)))];
  const lines = unheeded(workload, policy, lookup.context.options);
  if (!optIn.enabled) {
    lines.push(
      ...[...POLICY_ANNOTATIONS, ...NO_PACING.keys]
        .filter((key) => key !== ENABLED && keys.includes(key))
        .map((key) => `${key} does nothing while the workload is not opted in.`),
    );
    if (places.some(({ annotations }) => parseBoolean(annotations[ENABLED])))
      lines.push(`${ENABLED}: "true" loses to the "false" beside it.`);
  }
  lines.push(...(await predecessors(lookup.context, lookup.reads, workload)).mistakes);
  for (const { key, ...source } of policy.exclusions) {
    const references = policy.dependencies.flatMap((each) => (selects(source, each) ? each.references : []));
    const matches = references.some((each) => key === null || each.key === null || each.key === key);
    if (!matches && keys.includes(EXCLUDE))
      lines.push(
        `${EXCLUDE}: ${sourceId(source)}${key ? `:${key}` : ""} matches nothing that the workload consumes.`,
      );
  }
  for (const dependency of policy.dependencies.filter(({ references }) =>
    references.some(({ place }) => place === DEPENDS_ON),
  )) {
    const { source } = await lookup.reads.source(workload.namespace, dependency);
    if (!source) lines.push(`${DEPENDS_ON}: ${sourceId(dependency)} does not exist.`);
  }
  return lines;
}

/** Whether a change to a dependency is reloaded, and why not. */
async function onChange(
  { reads }: Lookup,
  subject: Subject,
  dependency: Dependency,
  keys: string[],
): Promise<string | undefined> {
  if (!subject.pacing.reload || !isConsumed(dependency)) return undefined;
  const { source } = dependency.from
    ? { source: undefined }
    : await reads.source(subject.workload.namespace, dependency);
  const fixed = keys.filter((key) => restartReasons(subject, { dependency, source }, [key]).length > 0);
  const [why] = restartReasons(subject, { dependency, source }, keys);
  if (!why) return "A change is reloaded, with no restart.";
  if (fixed.length === keys.length) return `A change restarts the pods, since ${why}.`;
  return `A change to ${fixed.join(", ")} restarts the pods, since ${why}. The other keys are reloaded.`;
}

export async function explainWorkload(lookup: Lookup, subject: Subject): Promise<WorkloadExplanation> {
  const { workload, policy, optIn } = subject;
  const ifOptedIn = await lookup.preview(asOptedIn(subject));
  const { situation, mistakes } = ifOptedIn;
  const { step } = optIn.enabled ? ifOptedIn : await lookup.preview(subject);
  const { namespace, workload: id, ...status } = await statusOf(lookup, subject, ifOptedIn);
  const { lastRoll } = situation.workload;
  return {
    namespace,
    workload: id,
    optIn: { ...optIn, detail: describeOptIn(optIn) },
    status,
    now: { action: step.action, reason: step.reason, detail: describeOutcome(step) },
    lastRoll: lastRoll && {
      at: isoSecond(lastRoll.at),
      cause: workload.template.metadata.annotations[CAUSE] ?? "",
    },
    dependencies: await Promise.all(
      policy.dependencies.map(async (dependency) => {
        const source = sourceId(dependency);
        const keys = Object.keys(situation.dependencies.find((each) => each.source === source)?.keys ?? {});
        return {
          source,
          state: stateOf(situation, source),
          keys: keys.sort(),
          references: usesOf(dependency),
          onChange: await onChange(lookup, subject, dependency, keys),
        };
      }),
    ),
    noEffect: [...mistakes, ...(await idleSettings(lookup, subject))],
    notes: lookup.noKey
      ? [`No baseline can be compared, since ${lookup.noKey}. The state is an estimate.`]
      : [],
  };
}

/** Lists every workload that names the source, whether or not reroll tracks it. */
export async function explainSource(
  lookup: Lookup,
  namespace: string,
  ref: SourceRef,
): Promise<SourceExplanation> {
  const subjects = await lookup.list(namespace);
  const { source } = await lookup.reads.source(namespace, ref);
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
      sourcePolicy(dependency, source, options).ignored;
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
    state: ignored ? "ignored" : source ? "present" : "missing",
    maxInFlight: limit
      ? (inFlightLimit(limit, consumers.filter(({ rolls }) => rolls).length) ?? 1)
      : undefined,
    ...(thawsAt(freeze) > lookup.context.api.now() && { frozen: true }),
    ...(mistakes.length > 0 && { noEffect: mistakes }),
    consumers,
  };
}
