import { randomBytes } from "node:crypto";
import pMap from "p-map";
import type { Decision } from "../../shared/decision/decide.ts";
import { type Facts, factsOf } from "../../shared/decision/facts.ts";
import { RerollError } from "../../shared/errors.ts";
import type { Options } from "../../shared/facts/cluster.ts";
import { decideWithEvidence } from "../../shared/facts/evidence.ts";
import { type Observation, observe } from "../../shared/facts/observe.ts";
import { Reads } from "../../shared/facts/reads.ts";
import { readSubject, type Subject } from "../../shared/facts/subject.ts";
import { ownerOf, pairing, readTracked, type Tracked } from "../../shared/facts/tracked.ts";
import { hasStatus } from "../../shared/kube/api-error.ts";
import { matchesLabels, type Requirement } from "../../shared/kube/selector.ts";
import type { Transport } from "../../shared/kube/transport.ts";
import { KEY_SECRET, POD_OWNER } from "../../shared/names.ts";
import { type Context, createContext } from "../../shared/reconcile/context.ts";
import { listRecords } from "../../shared/record/store.ts";
import { type DigestKey, KeyStore } from "../../shared/sources/key.ts";
import { workloadPages } from "../../shared/workloads/list.ts";
import { type WorkloadRef, workloadId, workloadSchema } from "../../shared/workloads/workload.ts";
import type { Search } from "./installation.ts";
import { warningsOnly } from "./output.ts";

export type Preview = Observation & { facts: Facts; decision: Decision };

export const CONCURRENCY = 8;

/** The owners of operators' pods can be of any kind, so they are found by their records. */
export async function podOwnersIn(
  { records, kinds }: Context,
  namespace: string | undefined,
): Promise<WorkloadRef[]> {
  const owners = (await listRecords(records, { namespace, selector: POD_OWNER })).flatMap(
    (record) => ownerOf(kinds, record) ?? [],
  );
  const served = await Promise.all(owners.map(({ kind }) => kinds.named(kind)));
  return owners.filter((_owner, i) => served[i]);
}

/** A read-only view of a cluster, through the code that the functions decide with. */
export class Lookup {
  readonly context: Context;
  /** Why baselines cannot be compared, if they cannot. A made-up key then stands in for the real one. */
  readonly noKey: string | undefined;
  /** The key may be there, but the user may not read it. */
  readonly keyForbidden: boolean;
  readonly search: Search;
  readonly reads: Reads;

  private constructor({
    context,
    noKey,
    keyForbidden,
    search,
    reads,
  }: Pick<Lookup, "context" | "noKey" | "keyForbidden" | "search"> & { reads?: Reads }) {
    this.context = context;
    this.noKey = noKey;
    this.keyForbidden = keyForbidden;
    this.search = search;
    this.reads = new Reads(context, undefined, reads?.history);
  }

  static async open(transport: Transport, options: Options, search: Search): Promise<Lookup> {
    const base = createContext(
      transport,
      { ...options, namespaces: [], dryRun: true, inferAll: true },
      { log: warningsOnly() },
    );
    const found = await new KeyStore(base.api, options.keyNamespace, true).find().catch((error: unknown) => {
      if (hasStatus(error, 403)) return null;
      throw error;
    });
    const key = found ?? { bytes: randomBytes(32), createdAt: base.api.now() };
    const read = async (): Promise<DigestKey> => key;
    const context = { ...base, keys: { read, cached: read } };
    const secret = `the Secret ${options.keyNamespace}/${KEY_SECRET}`;
    const why =
      found === null ? `you may not read ${secret}` : `${secret} does not exist (see --key-namespace)`;
    return new Lookup({ context, noKey: found ? undefined : why, keyForbidden: found === null, search });
  }

  /** The same view, but with nothing read yet of the present. What it knows of the past stays, since the API server forgets that. */
  anew(): Lookup {
    return new Lookup(this);
  }

  async get(ref: WorkloadRef): Promise<Subject> {
    const kind = (await this.context.kinds.named(ref.kind)) ?? ref.kind;
    const tracked = await readTracked(this.context, { ...ref, kind });
    if (!tracked) throw new RerollError(`There is no ${workloadId(ref)} in namespace ${ref.namespace}.`);
    return readSubject(this.context, this.reads, tracked);
  }

  /** The named workloads, or else all in a namespace, or else all in the cluster. */
  async list(
    namespace: string | undefined,
    named: WorkloadRef[] = [],
    selector?: Requirement[],
  ): Promise<Subject[]> {
    if (named.length > 0 && selector) throw new RerollError("Give either names or --selector.");
    if (named.length > 0) return Promise.all(named.map((ref) => this.get(ref)));
    const { context, reads } = this;
    const found: Tracked[] = [];
    for (const kind of (await context.kinds.served()).filter((each) => !each.onlyReferenced)) {
      for await (const items of workloadPages(context, { kind, namespace }, workloadSchema(kind))) {
        const workloads = items.filter(({ metadata }) => matchesLabels(selector, metadata.labels));
        const paired = await pMap(workloads, await pairing(context, workloads), { concurrency: CONCURRENCY });
        found.push(...paired.filter((each) => each !== undefined));
      }
    }
    const owners = await pMap(await podOwnersIn(context, namespace), (ref) => readTracked(context, ref), {
      concurrency: CONCURRENCY,
    });
    found.push(
      ...owners.flatMap((each) =>
        each && matchesLabels(selector, each.workload.metadata.labels) ? each : [],
      ),
    );
    found.sort((a, b) => a.workload.namespace.localeCompare(b.workload.namespace));
    const subjects = await pMap(found, (tracked) => readSubject(context, reads, tracked), {
      concurrency: CONCURRENCY,
    });
    // A Rollout and the object that it refers to are one workload. The Rollout comes later, and knows more.
    return [...new Map(subjects.map((subject) => [subject.workload.metadata.uid, subject])).values()];
  }

  /** What a function would decide now, once the record has been brought up to date. */
  async preview(subject: Subject): Promise<Preview> {
    const observation = await observe(this.context, this.reads, subject);
    const { snapshot } = observation;
    snapshot.settle = snapshot.state.change.pending?.settle ?? snapshot.settle;
    if (snapshot.record === "none") snapshot.record = "stored";
    let decision = await decideWithEvidence(this.context, this.reads, observation);
    if (decision.caughtUp) {
      snapshot.state = decision.next;
      decision = await decideWithEvidence(this.context, this.reads, observation);
    }
    return { ...observation, facts: factsOf(snapshot), decision };
  }
}

/** The subject as if it had opted in, to see what reroll would make of it. */
export function asOptedIn(subject: Subject): Subject {
  return subject.optIn.enabled ? subject : { ...subject, optIn: { enabled: true, rule: "all" } };
}
