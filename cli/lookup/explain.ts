import type { Facts } from "../../shared/decision/facts.ts";
import { describeOutcome } from "../../shared/decision/reasons.ts";
import { describeKept } from "../../shared/facts/kept-brakes.ts";
import { predecessors } from "../../shared/facts/neighbours.ts";
import { restartReasons } from "../../shared/facts/reloadable.ts";
import type { Subject } from "../../shared/facts/subject.ts";
import { unless } from "../../shared/kube/api-error.ts";
import { BY_FORCE, CAUSE, DEPENDS_ON, ENABLED, EXCLUDE, ROLLED_AT } from "../../shared/names.ts";
import { parseBoolean } from "../../shared/policy/annotations.ts";
import { describeOptIn } from "../../shared/policy/policy.ts";
import { keysOn } from "../../shared/policy/settings.ts";
import type { RecordStatus } from "../../shared/record/record.ts";
import { type Dependency, isConsumed, referencesToShow, selects } from "../../shared/sources/dependency.ts";
import { MISSING } from "../../shared/sources/read.ts";
import { sourceId } from "../../shared/sources/source.ts";
import { isoSecond } from "../../shared/time.ts";
import { asOptedIn, type Lookup, type Preview } from "./lookup.ts";
import { notesOn, type Status, statusOf } from "./status.ts";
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

export function usesOf(dependency: Dependency): Use[] {
  return referencesToShow(dependency).map(({ key, place, required }) => ({
    key: key ?? "*",
    place,
    optional: !required,
  }));
}

function stateOf({ dependencies, changed, unseen }: Facts, source: string): string {
  const dependency = dependencies.find((each) => each.source === source);
  if (!dependency) return "excluded";
  if (dependency.missing.length > 0) return `missing ${dependency.missing.join(", ")}`;
  if (dependency.ignored) return "ignored";
  if (changed.includes(dependency)) return "changed";
  return unseen.includes(dependency) ? "no baseline" : "unchanged";
}

/** Settings that are well written, and still do nothing. */
async function idleSettings(lookup: Lookup, subject: Subject): Promise<string[]> {
  const { workload, policy, optIn } = subject;
  const places = [workload.metadata, workload.template.metadata];
  const keys = [...new Set(places.flatMap(({ annotations }) => Object.keys(annotations)))];
  const lines = unheeded(workload, policy, lookup.context.options);
  if (!optIn.enabled) {
    lines.push(
      ...keysOn("workload")
        .filter((key) => key !== ENABLED && keys.includes(key))
        .map((key) => `${key} does nothing while the workload is not opted in.`),
    );
    const isOptedOut = optIn.rule === "workload" || optIn.rule === "template";
    if (isOptedOut && places.some(({ annotations }) => parseBoolean(annotations[ENABLED])))
      lines.push(`${ENABLED}: "true" loses to the "false" beside it.`);
  }
  lines.push(...(await predecessors(lookup.context, lookup.reads, subject)).mistakes);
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
    const reading = await unless([403], lookup.reads.source(workload.namespace, dependency));
    if (reading && !reading.source) lines.push(`${DEPENDS_ON}: ${sourceId(dependency)} does not exist.`);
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
  const problem = subject.memory?.status.reload?.problem;
  if (problem) return `A change restarts the pods, since ${problem}.`;
  const source = dependency.from
    ? undefined
    : (await unless([403], reads.source(subject.workload.namespace, dependency)))?.source;
  const fixed = keys.filter((key) => restartReasons(subject, { dependency, source }, [key]).length > 0);
  const [why] = restartReasons(subject, { dependency, source }, keys);
  if (!why) return "A change is reloaded, with no restart.";
  if (fixed.length === keys.length) return `A change restarts the pods, since ${why}.`;
  return `A change to ${fixed.join(", ")} restarts the pods, since ${why}. The other keys are reloaded.`;
}

/** What is known of the sources: by reading them, or else from the record. */
interface Findings extends Pick<WorkloadExplanation, "now"> {
  mistakes: string[];
  about(source: string): { state: string; keys: string[] };
}

async function fromSources(lookup: Lookup, subject: Subject, ifOptedIn: Preview): Promise<Findings> {
  const { facts, mistakes } = ifOptedIn;
  const { decision } = subject.optIn.enabled ? ifOptedIn : await lookup.preview(subject);
  return {
    now: { action: decision.action, reason: decision.reason, detail: describeOutcome(decision) },
    mistakes,
    about: (source) => ({
      state: stateOf(facts, source),
      keys: Object.keys(facts.dependencies.find((each) => each.source === source)?.keys ?? {}),
    }),
  };
}

function fromRecord({ policy }: Subject, record: RecordStatus | undefined): Findings {
  const { state = "unknown", reason = "Unknown", detail } = record ?? {};
  const action = { pending: "wait", held: "hold", unknown: "unknown" }[state] ?? "skip";
  return {
    now: { action, reason, detail: detail ?? (record ? "nothing changed" : "you may not read its sources") },
    mistakes: policy.mistakes,
    about(source) {
      const entry = record?.dependencies.find((each) => each.source === source);
      const consumed = policy.dependencies.some((each) => sourceId(each) === source && isConsumed(each));
      const known =
        (entry?.ignored && "ignored") ||
        (entry?.owed && "changed") ||
        (entry?.timeline?.version === MISSING && entry.keyCount > 0 && "missing") ||
        (entry && "unchanged");
      return { state: consumed ? (known ?? "unknown") : "excluded", keys: Object.keys(entry?.keys ?? {}) };
    },
  };
}

export async function explainWorkload(lookup: Lookup, subject: Subject): Promise<WorkloadExplanation> {
  const { workload, policy, optIn } = subject;
  const preview = await unless([403], lookup.preview(asOptedIn(subject)));
  const { namespace, workload: id, ...status } = await statusOf(lookup, subject, preview);
  const { now, mistakes, about } =
    preview && !status.fromRecord
      ? await fromSources(lookup, subject, preview)
      : fromRecord(subject, subject.memory?.status);
  const { annotations } = workload.template.metadata;
  const rolledAt = Date.parse(annotations[ROLLED_AT] ?? "");
  const inTemplate = rolledAt ? { at: isoSecond(rolledAt), cause: annotations[CAUSE] ?? "" } : null;
  // The template does not show an eviction, a reload, a Job, or a roll that was undone.
  const last = subject.memory?.status.rolls.find(
    ({ at, reason }) => reason !== "Absorbed" && at > (rolledAt || 0),
  );
  const cause = last?.changes.map(({ source }) => source).join(", ") || BY_FORCE;
  return {
    namespace,
    workload: id,
    optIn: { ...optIn, detail: describeOptIn(optIn) },
    status,
    now,
    lastRoll: last
      ? { at: isoSecond(last.at), cause: last.outcome === "Reverted" ? `${cause} (undone)` : cause }
      : inTemplate,
    dependencies: await Promise.all(
      policy.dependencies.map(async (dependency) => {
        const source = sourceId(dependency);
        const { state, keys } = about(source);
        return {
          source,
          state,
          keys: keys.sort(),
          references: usesOf(dependency),
          onChange: await onChange(lookup, subject, dependency, keys),
        };
      }),
    ),
    noEffect: [...mistakes, ...(await idleSettings(lookup, subject))],
    notes: [...describeKept(subject.brakes, preview?.contents ?? []), ...notesOn(lookup, [status])],
  };
}
