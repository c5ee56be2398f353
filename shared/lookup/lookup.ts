import { randomBytes } from "node:crypto";
import pMap from "p-map";
import type { Decision } from "../decision/decision.ts";
import { type OptIn, type Policy, policyOf } from "../dependencies/policy.ts";
import { type DigestKey, KeyStore } from "../digest/key.ts";
import { RerollError } from "../errors.ts";
import { SWEEP } from "../events/types.ts";
import { hasStatus } from "../kube/api-error.ts";
import type { Transport } from "../kube/transport.ts";
import { parsePending } from "../labels/markers.ts";
import type { Logger } from "../log.ts";
import { KEY_SECRET, PENDING } from "../names.ts";
import { assess } from "../reconcile/assess.ts";
import { createContext, type EventContext, type Options } from "../reconcile/context.ts";
import { type Observation, observe, optInOf } from "../reconcile/observe.ts";
import { Round } from "../reconcile/round.ts";
import { WORKLOAD_KINDS } from "../workloads/kinds.ts";
import { type Workload, type WorkloadRef, workloadId } from "../workloads/workload.ts";

/** A workload with what it asks for. Finding it out reads no source. */
export interface Subject {
  workload: Workload;
  policy: Policy;
  optIn: OptIn;
}

export type Assessment = Observation & { decision: Decision };

export const CONCURRENCY = 8;

/** A read-only view of a cluster, through the code that the functions decide with. */
export class Lookup {
  readonly context: EventContext;
  /** Why baselines cannot be compared, if they cannot. A made-up key then stands in for the real one. */
  readonly noKey: string | undefined;
  readonly round: Round;

  private constructor(context: EventContext, noKey: string | undefined) {
    this.context = context;
    this.noKey = noKey;
    this.round = new Round(context);
  }

  static async open(
    transport: Transport,
    options: Omit<Options, "dryRun" | "namespaces">,
    log: Logger,
  ): Promise<Lookup> {
    const base = createContext(
      transport,
      { ...options, namespaces: [], dryRun: true, inferAll: true },
      { log },
    );
    const found = await new KeyStore(base.api, options.keyNamespace, true).find().catch((error: unknown) => {
      if (hasStatus(error, 403)) return null;
      throw error;
    });
    const key = found ?? { bytes: randomBytes(32), createdAt: base.api.now() };
    const read = async (): Promise<DigestKey> => key;
    const event = { type: SWEEP, data: {} } as const;
    const context = { ...base, keys: { read, cached: read }, event, workloads: base.workloadsFor(event) };
    const secret = `the Secret ${options.keyNamespace}/${KEY_SECRET}`;
    const why =
      found === null ? `you may not read ${secret}` : `${secret} does not exist (see --key-namespace)`;
    return new Lookup(context, found ? undefined : why);
  }

  async get(ref: WorkloadRef): Promise<Subject> {
    const workload = await this.context.workloads.get(ref);
    if (!workload) throw new RerollError(`There is no ${workloadId(ref)} in namespace ${ref.namespace}.`);
    return this.#subject(workload);
  }

  /** The named workloads, or else all in a namespace, or else all in the cluster. */
  async list(namespace: string | undefined, named: WorkloadRef[] = []): Promise<Subject[]> {
    if (named.length > 0) return Promise.all(named.map((ref) => this.get(ref)));
    const workloads: Workload[] = [];
    for (const kind of WORKLOAD_KINDS) {
      for await (const page of this.context.workloads.pages(kind, namespace)) workloads.push(...page);
    }
    workloads.sort((a, b) => a.namespace.localeCompare(b.namespace));
    return pMap(workloads, (workload) => this.#subject(workload), { concurrency: CONCURRENCY });
  }

  /** What a function would decide now. */
  async assess({ workload, optIn }: Subject): Promise<Assessment> {
    const observation = await observe(this.context, this.round, workload, { optIn });
    const { snapshot } = observation;
    snapshot.settle = parsePending(snapshot.workload.labels[PENDING])?.settle ?? snapshot.settle;
    return { ...observation, decision: await assess(this.context, this.round, workload, snapshot) };
  }

  async #subject(workload: Workload): Promise<Subject> {
    const policy = policyOf(workload);
    return { workload, policy, optIn: await optInOf(this.context, this.round, workload, policy) };
  }
}

/** The subject as if it had opted in, to see what reroll would make of it. */
export function asOptedIn(subject: Subject): Subject {
  return subject.optIn.enabled ? subject : { ...subject, optIn: { enabled: true, rule: "all" } };
}
