import { BUNDLES, groupOf, NAMESPACES, RECORDS, SOURCE_RECORDS } from "../../kube/resources.ts";
import { BUNDLE, RECORD_KIND, SOURCE_RECORD_KIND } from "../../names.ts";
import { type RerollEvent, SWEEP } from "../../reconcile/event.ts";
import { SOURCE_KINDS, SOURCE_RESOURCES } from "../../sources/source.ts";
import type { KindTable } from "../../workloads/kinds.ts";
import { eventForWrite, makeEvent } from "../translate.ts";

/** A request that succeeded and was no dry run. It is all that is kept of an audit record. */
export interface AuditedRequest {
  verb: string;
  /** It is known to have changed an object that was there. A server-side apply is a `patch` that can also create one. */
  updated: boolean;
  /** Empty for the core group. */
  group: string;
  resource: string;
  subresource: string | undefined;
  namespace: string | undefined;
  name: string | undefined;
  actor: string | undefined;
  manager?: string | undefined;
  agent?: string | undefined;
  cluster?: string | undefined;
  id: string | undefined;
  /** When the answer went out, and when the request came in. */
  time: string | undefined;
  began?: number | undefined;
}

const WRITES = ["create", "update", "patch", "delete", "deletecollection"];

const KINDS = [
  ...SOURCE_KINDS.map((kind) => ({ kind, ...SOURCE_RESOURCES[kind] })),
  { kind: "Namespace", ...NAMESPACES },
  { ...BUNDLE, ...BUNDLES },
  { kind: RECORD_KIND, ...RECORDS },
  { kind: SOURCE_RECORD_KIND, ...SOURCE_RECORDS },
];

export function eventForRequest(request: AuditedRequest, kinds: KindTable): RerollEvent | undefined {
  const { verb, group, resource, namespace, name, actor } = request;
  const rows = [...KINDS, ...kinds.rows.filter((each) => !each.onlyReferenced)];
  const row = rows.find((each) => each.plural === resource && groupOf(each) === group);
  if (!row || request.subresource || !WRITES.includes(verb)) return undefined;
  // A new namespace is empty.
  if (row.kind === "Namespace" && (verb === "create" || !name)) return undefined;
  if (row.kind === RECORD_KIND && verb !== "patch" && verb !== "update") {
    // The garbage collector deletes a record only after its workload.
    const isLost = verb !== "create" && !/garbage-collector|kube-controller-manager/.test(actor ?? "");
    return isLost ? makeEvent(SWEEP, { namespace: namespace ?? "" }) : undefined;
  }
  // `generateName` and `deletecollection` leave no name in the record.
  if (!name || verb === "deletecollection") return makeEvent(SWEEP, { namespace: namespace ?? "" }, actor);
  return eventForWrite(
    kinds,
    { apiVersion: row.apiVersion, kind: row.kind, namespace, name },
    verb === "delete" ? verb : request.updated ? "update" : "create",
    actor,
  );
}
