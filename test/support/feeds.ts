import { gzipSync } from "node:zlib";

/** The folder of third-party CRDs and conformance cases. Tests that need it skip without it. */
export const TEST_DATA = process.env.REROLL_TEST_DATA;

export const binary = (type, data, headers = {}) => ({
  method: "POST",
  headers: {
    "ce-specversion": "1.0",
    "ce-id": "1",
    "ce-source": "/test",
    "ce-type": type,
    "content-type": "application/json",
    ...headers,
  },
  body: typeof data === "string" ? data : JSON.stringify(data),
});

export const envelope = (type, data) => ({ specversion: "1.0", id: "1", source: "/test", type, data });

export const json = (value, type = "application/json") => ({
  method: "POST",
  headers: { "content-type": type },
  body: JSON.stringify(value),
});

export const auditRecord = (objectRef = {}, overrides = {}) => ({
  level: "Metadata",
  auditID: crypto.randomUUID(),
  stageTimestamp: new Date().toISOString(),
  stage: "ResponseComplete",
  verb: "patch",
  requestURI: "/api/v1/namespaces/shop/secrets/db?fieldManager=tester",
  user: { username: "ci-bot" },
  objectRef: { resource: "secrets", namespace: "shop", name: "db", apiVersion: "v1", ...objectRef },
  responseStatus: { code: 200 },
  ...overrides,
});

export const eventList = (...items) => ({ kind: "EventList", apiVersion: "audit.k8s.io/v1", items });

/** Sets the password in the Secret `db` with a tool that has not written to it before, and gives `ci-bot`'s audit record of that. */
export async function auditedChange(space, password) {
  const [manager, requestReceivedTimestamp] = [
    `rotator${crypto.randomUUID().slice(0, 8)}`,
    new Date().toISOString(),
  ];
  const { metadata } = await space.patch("secret/db", { data: { password: btoa(password) } }, { manager });
  const { time } = metadata.managedFields.find((each) => each.manager === manager);
  // As the API server would date it. This process may hear the answer much later.
  const stageTimestamp = new Date(Math.min(Date.now(), Date.parse(time) + 999)).toISOString();
  const request = { requestReceivedTimestamp, stageTimestamp, requestURI: "/", userAgent: `${manager}/1` };
  return auditRecord({ namespace: space.name }, request);
}

/** Tells a space's reroll, as an audit feed does, that `ci-bot` has made the last write to the Secret `db`, or else one to `object`. */
export async function audited(space, object = {}, overrides = {}) {
  const { metadata } = await space.get("secret/db").catch(() => ({}));
  const last =
    !object.name && metadata?.managedFields.findLast((a, _, all) => all.every((b) => a.time >= b.time));
  const write = last && {
    requestReceivedTimestamp: last.time,
    stageTimestamp: last.time.replace("Z", ".999Z"),
    requestURI: `/?fieldManager=${last.manager}`,
  };
  const response = await fetch(
    `${space.reroll.url}/audit`,
    json(eventList(auditRecord({ namespace: space.name, ...object }, { ...write, ...overrides }))),
  );
  if (!response.ok) throw new Error(`The audit record got ${response.status}.`);
}

export const gkeEntry = (payload = {}, overrides = {}) => ({
  insertId: "1",
  resource: { type: "k8s_cluster" },
  operation: { first: true, last: true },
  protoPayload: {
    serviceName: "k8s.io",
    methodName: "io.k8s.core.v1.secrets.patch",
    resourceName: "core/v1/namespaces/shop/secrets/db",
    authenticationInfo: { principalEmail: "ci-bot" },
    status: {},
    ...payload,
  },
  ...overrides,
});

/** An audit record of a write to a Secret, as GKE logs it. */
export const gkeEntryOf = (
  { auditID, stageTimestamp, user, userAgent, objectRef: { namespace, name } },
  cluster_name = "prod",
) =>
  gkeEntry(
    {
      resourceName: `core/v1/namespaces/${namespace}/secrets/${name}`,
      authenticationInfo: { principalEmail: user.username },
      requestMetadata: { callerSuppliedUserAgent: userAgent },
    },
    { insertId: auditID, timestamp: stageTimestamp, resource: { labels: { cluster_name } } },
  );

export const pubSub = (entry) => ({
  message: { data: btoa(JSON.stringify(entry)), messageId: "1" },
  subscription: "s",
});

export const aks = (...records) => ({
  records: records.map((record) => ({
    category: "kube-audit-admin",
    properties: { log: JSON.stringify(record) },
  })),
});

export function awsLogs(records, overrides = {}) {
  const logEvents = records.map((record) => ({ id: "1", timestamp: 0, message: JSON.stringify(record) }));
  const content = {
    messageType: "DATA_MESSAGE",
    logStream: "kube-apiserver-audit-1",
    logEvents,
    ...overrides,
  };
  return { awslogs: { data: gzipSync(JSON.stringify(content)).toString("base64") } };
}
