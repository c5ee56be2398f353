import pMap from "p-map";
import { contentOf, factsOf } from "../decision/facts.ts";
import type { AllEvidence, DependencyFacts } from "../decision/inputs.ts";
import type { QueueFacts } from "../decision/queues.ts";
import { queueNames } from "../decision/queues.ts";
import { oldHaltOf } from "../migration/halts.ts";
import { freezeOf, longer } from "../policy/freeze.ts";
import type { SourceRecord } from "../record/source-record.ts";
import {
  askedHalt,
  describeCulprit,
  describeHalt,
  INSTALLATION,
  NAMESPACE,
  NO_CHANGE,
  UNHEALTHY,
} from "../record/source-record.ts";
import { INHERITED } from "../record/state.ts";
import { sourceId } from "../sources/source.ts";
import type { Cluster } from "./cluster.ts";
import type { Observation } from "./observe.ts";
import type { Reads } from "./reads.ts";
import type { Subject } from "./subject.ts";

// What the SourceRecords say to one workload.

const CONCURRENCY = 8;
type Place = AllEvidence["namespace"]["caps"];

function placeIn(record: SourceRecord | undefined | null, { workload }: Subject): Place {
  if (record === null) return { unseen: true };
  const ticket = record?.status?.tickets.find(({ uid }) => uid === workload.metadata.uid);
  return ticket ? { ticket: { after: ticket.after, only: ticket.only } } : {};
}

/** A dry run writes no record, so nothing would ever give it a ticket. */
function hasNoTurns({ options }: Cluster): boolean {
  return options.dryRun && !options.inferAll;
}

/** The freezes around a workload, and its ticket under the installation's caps. */
export async function readAround(
  cluster: Cluster,
  reads: Reads,
  subject: Subject,
): Promise<AllEvidence["namespace"]> {
  const { keyNamespace, inferAll, dryRun } = cluster.options;
  const { namespace } = subject.workload;
  const [[own, home], ofNamespace, ofInstallation] = await Promise.all([
    reads.namespaces.withHome(namespace),
    reads.sourceRecord({ namespace, source: NAMESPACE }),
    reads.sourceRecord({ namespace: keyNamespace, source: INSTALLATION }),
  ]);
  const unreadable =
    (own === null && "its namespace") ||
    (home === null && `the namespace ${keyNamespace}`) ||
    (ofNamespace === null && `the SourceRecords in namespace ${namespace}`) ||
    (ofInstallation === null && `the SourceRecords in namespace ${keyNamespace}`);
  return {
    ...longer((await reads.namespaces.settings(namespace)).freeze, freezeOf(ofNamespace?.spec.freeze)),
    cluster: longer(
      (await reads.namespaces.settings(keyNamespace)).cluster,
      freezeOf(ofInstallation?.spec.freeze),
    ),
    caps: placeIn(hasNoTurns(cluster) ? null : ofInstallation, subject),
    // The installation may have a permission that a command's user lacks, so a command does not hold a roll for it.
    ...(unreadable && !inferAll && !dryRun && { unreadable }),
  };
}

/** Who has halted a source's present value before the upgrade. Only a capped or shared source could be halted then. */
async function inheritedHalt(
  { api }: Cluster,
  reads: Reads,
  { subject, snapshot, contents }: Observation,
  dependency: DependencyFacts,
  name: string,
): Promise<string | undefined> {
  const { source, maxInFlight, sharedCap } = dependency;
  const { gate } = snapshot.state.change;
  const { namespace } = subject.workload;
  const content = contents.find((each) => each.source === source);
  const wasHalted = gate?.other === INHERITED;
  if (!content || (sharedCap === undefined ? !wasHalted || !maxInFlight : name === source)) return undefined;
  const halt = await oldHaltOf(
    await reads.oldHalts(),
    { namespace, source, now: api.now() },
    content.digestOf,
  );
  if (halt) return describeCulprit(halt, namespace);
  const facts = factsOf(snapshot);
  return wasHalted && gate.content === contentOf(facts.changed)
    ? (gate.on?.replace(UNHEALTHY, "") ?? "another workload")
    : undefined;
}

export function readQueues(
  cluster: Cluster,
  reads: Reads,
  observation: Observation,
  sources: string[],
): Promise<QueueFacts[]> {
  const { subject, snapshot } = observation;
  const { namespace } = subject.workload;
  const { keyNamespace, inferAll, dryRun } = cluster.options;
  const read = async ([dependency, name]: [DependencyFacts, string]): Promise<QueueFacts> => {
    const isOwn = name === dependency.source;
    const ref = { namespace: isOwn ? namespace : keyNamespace, source: name };
    const named = subject.policy.dependencies.find((each) => sourceId(each) === name);
    const [record, company] = await Promise.all([
      reads.sourceRecord(ref),
      !named || reads.hasCompany(namespace, named),
    ]);
    const { freeze, resume } = record?.spec ?? {};
    const status = record?.status ?? NO_CHANGE;
    return {
      name,
      ...placeIn(hasNoTurns(cluster) ? null : record, subject),
      ...(!company && { alone: true }),
      values: status.change?.values,
      halts: [...status.halts, ...askedHalt(record?.spec ?? {}, status, ref.namespace)].map((halt) => ({
        values: halt.values,
        why: describeHalt(halt, namespace),
        ended: halt.ended,
      })),
      after: status.after && {
        cluster: status.after.cluster,
        cleared: status.after.cleared,
        why: status.after.why,
        trouble: status.after.trouble,
      },
      resumedAt: resume?.at,
      inherited: resume ? undefined : await inheritedHalt(cluster, reads, observation, dependency, name),
      ...(freeze && (freeze.frozen ? { freeze: freezeOf(freeze) } : { thawedAt: freeze.at })),
      ...(record === null &&
        !inferAll &&
        !dryRun && { unreadable: `the SourceRecords in namespace ${ref.namespace}` }),
    };
  };
  const wanted = snapshot.dependencies
    .filter(({ source }) => sources.includes(source))
    .flatMap((dependency) =>
      queueNames(dependency).map((name): [DependencyFacts, string] => [dependency, name]),
    );
  return pMap(wanted, read, { concurrency: CONCURRENCY });
}
