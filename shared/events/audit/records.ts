import * as z from "zod";
import { FIELD_MANAGER } from "../../names.ts";
import { parseOrRefuse } from "../body.ts";
import type { AuditedRequest } from "./write.ts";

// A record can hold a Secret's values in its bodies, annotations and error message. These schemas
// are the allow-list of what is read.

const text = z
  .string()
  .nullish()
  .transform((value) => value || undefined);
const user = z.object({ username: text }).nullish();
/** A delete can ask for a dry run in its body, which is logged from the level Request up. */
const deleteOptions = z.object({ dryRun: z.array(z.unknown()).min(1) });

const kubernetesSchema = z.object({
  auditID: text,
  requestReceivedTimestamp: text,
  stageTimestamp: text,
  stage: z.string(),
  verb: z.string(),
  requestURI: text,
  userAgent: text,
  user,
  impersonatedUser: user,
  objectRef: z
    .object({ apiGroup: text, resource: text, subresource: text, namespace: text, name: text })
    .nullish(),
  responseStatus: z.object({ code: z.number().nullish() }).nullish(),
  requestObject: z.unknown().optional(),
});

/** Reads an `audit.k8s.io/v1` Event. */
export function fromKubernetesRecord(value: unknown): AuditedRequest | undefined {
  const record = parseOrRefuse(kubernetesSchema, value, "audit record");
  const { objectRef: object, verb } = record;
  const code = record.responseStatus?.code ?? 0;
  const query = new URLSearchParams(record.requestURI?.replace(/^[^?]*/, ""));
  if (record.stage !== "ResponseComplete" || code < 200 || code > 299 || !object?.resource) return undefined;
  if (query.get("dryRun") || deleteOptions.safeParse(record.requestObject).success) return undefined;
  // The request that made one of our own writes looks again by itself.
  if (query.get("fieldManager") === FIELD_MANAGER) return undefined;
  const actor = [record.user?.username, record.impersonatedUser?.username].filter(Boolean).join(" as ");
  return {
    ...object,
    resource: object.resource,
    group: object.apiGroup ?? "",
    verb,
    updated: verb !== "create" && code === 200,
    actor,
    manager: query.get("fieldManager") ?? record.userAgent?.split("/")[0],
    id: record.auditID,
    time: record.stageTimestamp,
    began: Date.parse(record.requestReceivedTimestamp ?? "") || undefined,
  };
}

const gkeSchema = z.object({
  insertId: text,
  timestamp: text,
  protoPayload: z.object({
    serviceName: text,
    methodName: z.string(),
    resourceName: text,
    /** A gRPC code, left out when it is 0. */
    status: z.object({ code: z.number().nullish() }).nullish(),
    authenticationInfo: z.object({ principalEmail: text }).nullish(),
    requestMetadata: z.object({ callerSuppliedUserAgent: text }).nullish(),
    request: z.unknown().optional(),
  }),
  resource: z.object({ labels: z.object({ cluster_name: text }).nullish() }).nullish(),
  labels: z.object({ "command.gke.io/dryRun": text }).nullish(),
  operation: z.object({ first: z.boolean().nullish(), last: z.boolean().nullish() }).nullish(),
});

/** Reads a Cloud Logging entry. Its `resourceName` is `GROUP/VERSION/namespaces/NS[/PLURAL[/NAME[/SUBRESOURCE]]]`. */
export function fromGkeRecord(value: unknown): AuditedRequest | undefined {
  const {
    protoPayload: payload,
    resource: monitored,
    labels,
    operation,
    insertId: id,
    timestamp: time,
  } = parseOrRefuse(gkeSchema, value, "GKE log entry");
  // A method begins with its API group backwards, as in `io.argoproj.v1alpha1.rollouts.update`, so it says nothing of the service.
  if ((payload.serviceName ?? "k8s.io") !== "k8s.io") return undefined;
  if (payload.status?.code || (operation?.first && !operation.last)) return undefined;
  if (labels?.["command.gke.io/dryRun"] || deleteOptions.safeParse(payload.request).success) return undefined;
  const [group, , scope, namespace, resource, name, subresource] = (payload.resourceName ?? "").split("/");
  if (!group || scope !== "namespaces") return undefined;
  const agent = payload.requestMetadata?.callerSuppliedUserAgent?.split("/")[0];
  if (agent === FIELD_MANAGER) return undefined;
  const verb = payload.methodName.split(".").at(-1) ?? "";
  return {
    verb,
    updated: verb === "update",
    group: group === "core" ? "" : group,
    ...(resource ? { resource, name } : { resource: "namespaces", name: namespace }),
    namespace,
    subresource,
    id,
    time,
    agent,
    cluster: monitored?.labels?.cluster_name,
    actor: payload.authenticationInfo?.principalEmail,
  };
}
