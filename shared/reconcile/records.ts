import * as z from "zod";
import { fingerprint } from "../fingerprint.ts";
import { ApiError, hasStatus } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import { type Metadata, metadataOnly, type StringMap } from "../kube/metadata.ts";
import type { PatchOperation } from "../kube/patch.ts";
import { RECORDS, type Target } from "../kube/resources.ts";
import type { Logger } from "../log.ts";
import { RECORD_OF, UNLABELLED } from "../names.ts";
import { type RecordStatus, recordSchema, recordStatusSchema, type WorkloadRecord } from "../state/record.ts";
import type { KindTable } from "../workloads/kinds.ts";
import type { Consumer } from "../workloads/list.ts";
import { type Workload, workloadId } from "../workloads/workload.ts";

/** `undefined` where there can be none, since the CRD or the permission is missing. */
export type FoundRecord = WorkloadRecord | null | undefined;

/** It has the UID in it, so that a workload that is made again never meets its predecessor's record. */
export function recordName(kind: string, name: string, uid: string): string {
  return `${`${kind.toLowerCase()}-${name}`.slice(0, 240).replace(/[.-]+$/, "")}-${fingerprint(uid, 8)}`;
}

/** The workload that a record stands for, with the record's labels in place of those that it has lost. */
export function standIn(kinds: KindTable, metadata: Metadata): Consumer | undefined {
  const [owner] = metadata.ownerReferences;
  const kind = owner && kinds.find(owner.apiVersion, owner.kind);
  if (!owner || !kind) return undefined;
  const { name, uid } = owner;
  return { kind, namespace: metadata.namespace, name, metadata: { ...metadata, name, uid } };
}

/** Reads and writes WorkloadRecords. Where that cannot be done, it says so once. */
export class RecordStore {
  readonly #api: ApiClient;
  readonly #log: Logger | undefined;
  #warned = false;

  /** A command, which runs with a user's own permissions, gives no `log`. */
  constructor(api: ApiClient, log: Logger | undefined) {
    this.#api = api;
    this.#log = log;
  }

  get(namespace: string, name: string): Promise<FoundRecord> {
    const target = { resource: RECORDS, namespace, name };
    return this.#ifAvailable(
      async () => (await this.#api.get(target, recordSchema, { needsKind: true })) ?? null,
    );
  }

  of(workload: Workload): Promise<FoundRecord> {
    return this.get(workload.namespace, nameOf(workload));
  }

  /** The records of several workloads of one namespace, in one call. */
  ofAll(namespace: string, workloads: Workload[]): Promise<WorkloadRecord[] | undefined> {
    const labelSelector = `${RECORD_OF} in (${workloads.map(({ metadata }) => metadata.uid).join()})`;
    const list = (): Promise<WorkloadRecord[]> =>
      this.#api.list({ resource: RECORDS, namespace }, recordSchema, {
        query: { labelSelector, limit: 250 },
      });
    return this.#ifAvailable(list);
  }

  /** The workloads that have lost their labels, or those among them that should have `label`. */
  async unlabelled(kinds: KindTable, namespace: string | undefined, label?: string): Promise<Consumer[]> {
    const options = {
      metadataOnly: true,
      query: { labelSelector: [UNLABELLED, label].filter(Boolean).join(), limit: 500 },
    };
    const found = await this.#ifAvailable(() =>
      this.#api.list({ resource: RECORDS, namespace }, metadataOnly, options),
    );
    return (found ?? []).flatMap((metadata) => standIn(kinds, metadata) ?? []);
  }

  /** Resolves to `false` if the record is no longer as it was `before`. */
  async save(
    workload: Workload,
    before: WorkloadRecord | null,
    labels: StringMap,
    next: RecordStatus,
  ): Promise<boolean> {
    const { kind, namespace, name, metadata } = workload;
    const status = z.encode(recordStatusSchema, next);
    const owner = { apiVersion: kind.apiVersion, kind: kind.kind, name, uid: metadata.uid };
    const record = {
      apiVersion: RECORDS.apiVersion,
      kind: "WorkloadRecord",
      metadata: { name: nameOf(workload), labels, ownerReferences: [owner] },
      workload: workloadId(workload),
      status,
    };
    const patch: PatchOperation[] = [
      { op: "test", path: "/metadata/resourceVersion", value: before?.metadata.resourceVersion },
      { op: "add", path: "/metadata/labels", value: labels },
      { op: "add", path: "/status", value: status },
    ];
    const options = { metadataOnly: true };
    try {
      await this.#ifAvailable(() =>
        before
          ? this.#api.patch(targetOf(workload), patch, z.unknown(), options)
          : this.#api.create({ resource: RECORDS, namespace }, record, z.unknown(), options),
      );
      return true;
    } catch (error) {
      if (error instanceof ApiError && (error.lostRace || hasStatus(error, 404, 409))) return false;
      throw error;
    }
  }

  async delete(workload: Workload): Promise<void> {
    await this.#ifAvailable(() => this.#api.delete(targetOf(workload)));
  }

  async #ifAvailable<T>(call: () => Promise<T>): Promise<T | undefined> {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof ApiError && (error.noSuchKind || error.lacksPermission))) throw error;
      if (!this.#warned)
        this.#log?.warn(
          "Working without WorkloadRecords. A change can be missed when a workload's labels are wiped, and Events do not name the changed keys",
          {
            fix: error.noSuchKind
              ? "Install the CRD workloadrecords.reroll.dev, as the chart does"
              : error.message,
          },
        );
      this.#warned = true;
      return undefined;
    }
  }
}

function nameOf({ kind, name, metadata }: Workload): string {
  return recordName(kind.kind, name, metadata.uid);
}

function targetOf(workload: Workload): Target {
  return { resource: RECORDS, namespace: workload.namespace, name: nameOf(workload) };
}
