import { randomBytes } from "node:crypto";
import pMap from "p-map";
import type { Step } from "../../shared/decision/step-result.ts";
import { RerollError } from "../../shared/errors.ts";
import { hasStatus } from "../../shared/kube/api-error.ts";
import { matchesLabels, type Requirement } from "../../shared/kube/selector.ts";
import type { Transport } from "../../shared/kube/transport.ts";
import { KEY_SECRET } from "../../shared/names.ts";
import { type Context, createContext, type Options } from "../../shared/reconcile/context.ts";
import { stepWithEvidence } from "../../shared/reconcile/evidence.ts";
import { type Observation, observe } from "../../shared/reconcile/observe.ts";
import { Reads } from "../../shared/reconcile/reads.ts";
import { readSubject, type Subject } from "../../shared/reconcile/subject.ts";
import { type DigestKey, KeyStore } from "../../shared/sources/key.ts";
import { type Workload, type WorkloadRef, workloadId } from "../../shared/workloads/workload.ts";
import { resolveReference } from "../../shared/workloads/workload-ref.ts";
import type { Search } from "./installation.ts";
import { warningsOnly } from "./output.ts";

export type Preview = Observation & { step: Step };

export const CONCURRENCY = 8;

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
  }: Pick<Lookup, "context" | "noKey" | "keyForbidden" | "search">) {
    this.context = context;
    this.noKey = noKey;
    this.keyForbidden = keyForbidden;
    this.search = search;
    this.reads = new Reads(context);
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

  /** The same view, but with nothing read yet. */
  anew(): Lookup {
    return new Lookup(this);
  }

  async get(ref: WorkloadRef): Promise<Subject> {
    const kind = (await this.context.kinds.named(ref.kind)) ?? ref.kind;
    const workload = await this.context.workloads.get({ ...ref, kind });
    if (!workload) throw new RerollError(`There is no ${workloadId(ref)} in namespace ${ref.namespace}.`);
    return this.#subject(workload);
  }

  /** The named workloads, or else all in a namespace, or else all in the cluster. */
  async list(
    namespace: string | undefined,
    named: WorkloadRef[] = [],
    selector?: Requirement[],
  ): Promise<Subject[]> {
    if (named.length > 0 && selector) throw new RerollError("Give either names or --selector.");
    if (named.length > 0) return Promise.all(named.map((ref) => this.get(ref)));
    const workloads: Workload[] = [];
    for (const kind of await this.context.kinds.served()) {
      for await (const { items } of this.context.workloads.pages({ kind, namespace }))
        workloads.push(...items.filter(({ metadata }) => matchesLabels(selector, metadata.labels)));
    }
    workloads.sort((a, b) => a.namespace.localeCompare(b.namespace));
    this.reads.expect(workloads);
    const subjects = await pMap(workloads, (workload) => this.#subject(workload), {
      concurrency: CONCURRENCY,
    });
    // A Rollout and the object that it refers to are one workload. The Rollout comes later, and knows more.
    return [...new Map(subjects.map((subject) => [subject.workload.metadata.uid, subject])).values()];
  }

  /** The step that a function would take now. */
  async preview(subject: Subject): Promise<Preview> {
    const { workload } = subject;
    const observation = await observe(this.context, this.reads, workload, { subject });
    const { situation } = observation;
    situation.settle = situation.state.change.pending?.settle ?? situation.settle;
    return { ...observation, step: await stepWithEvidence(this.context, this.reads, workload, observation) };
  }

  async #subject(workload: Workload): Promise<Subject> {
    return readSubject(this.context, this.reads, await resolveReference(this.context.workloads, workload));
  }
}

/** The subject as if it had opted in, to see what reroll would make of it. */
export function asOptedIn(subject: Subject): Subject {
  return subject.optIn.enabled ? subject : { ...subject, optIn: { enabled: true, rule: "all" } };
}
