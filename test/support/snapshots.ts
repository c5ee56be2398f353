import { decide, hasMoved } from "../../shared/decision/decide.ts";
import { readPacing } from "../../shared/decision/pacing.ts";
import { AnnotationReader, NOTHING_WRITTEN } from "../../shared/policy/annotation-reader.ts";
import { UNJUDGED, UNTRACKED } from "../../shared/record/state.ts";

export const NOW = Date.parse("2030-01-01T12:00:00Z");
export const ago = (seconds) => NOW - seconds * 1000;

export const dependency = (name, overrides = {}) => ({
  source: `secret/${name}`,
  basis: "v1-aaaaaaaaaa",
  digest: "1".repeat(32),
  keys: { password: "1" },
  ignored: false,
  missing: [],
  writtenAt: ago(60),
  seenAt: NOW,
  version: "2",
  fixedKeys: true,
  ...overrides,
});

export const baseline = (overrides = {}) => ({
  basis: "v1-aaaaaaaaaa",
  digest: "1".repeat(32),
  keyCount: 1,
  ...overrides,
});

/** Baselines that `dependency("db")` matches, and that it does not. */
export const DB = { "secret/db": baseline() };
export const OLD = { "secret/db": baseline({ digest: "2".repeat(32) }) };

export const pending = (since, overrides = {}) => ({
  since,
  settlingSince: since,
  causes: ["secret/db"],
  settle: 0,
  ...overrides,
});

export const rollout = (overrides = {}) => ({
  phase: "Running",
  by: "rollout",
  at: ago(30),
  template: "1111111111",
  causes: ["secret/db"],
  ...overrides,
});

/** `before` is how many pods were down, broken and crashing. */
export const health = (phase, [down, broken, crashing] = [0, 0, 0], overrides = {}) => ({
  ...UNJUDGED,
  phase,
  before: { down, broken, crashing, failed: false },
  ...overrides,
});

export const failure = (kind, excused) => ({ kind, count: 1, total: 1, exitCode: 1, excused });

export const pod = (startedAt, overrides = {}) => ({
  name: "app-0",
  uid: "uid-0",
  version: 1,
  current: true,
  scheduled: true,
  ready: true,
  createdAt: startedAt ?? ago(10),
  madeAt: overrides.createdAt ?? startedAt ?? ago(10),
  uses: { "secret/db": { live: "files" } },
  starts: startedAt ? [startedAt] : [],
  ...overrides,
});

export const pacing = (overrides = {}) => ({
  ...readPacing(new AnnotationReader(NOTHING_WRITTEN), {}, { soak: 0 }).pacing,
  progressDeadline: 600_000,
  circuitBreaker: true,
  strategy: "rollout",
  maxInFlight: null,
  maxInFlightPerNamespace: null,
  desired: 1,
  existing: 1,
  available: 1,
  ...overrides,
});

/** What the namespace and the installation say. With `isCapped`, the workload has no ticket under the installation's caps. */
export const around = ({ frozen = false, isCapped = false } = {}) => ({
  frozen,
  cluster: { frozen: false },
  caps: isCapped ? {} : { unseen: true },
});

export const snapshot = ({ workload, evidence, state, ...overrides } = {}) => ({
  now: NOW,
  settle: 1000,
  state: { ...UNTRACKED, template: "0000000000", ...state },
  requests: {},
  record: "stored",
  pacing: pacing(),
  keyCreatedAt: ago(86_400),
  optIn: { enabled: true, rule: "workload" },
  dependencies: [dependency("db")],
  missingUntracked: [],
  ...overrides,
  workload: {
    deleting: false,
    createdAt: 0,
    template: "0000000000",
    lastRoll: null,
    olderPods: false,
    rolloutUnderWay: false,
    blocker: null,
    ...workload,
  },
  evidence: {
    pods: [],
    formerDependencies: [],
    health: [],
    namespace: around(),
    queues: [],
    upstreams: [],
    holders: [],
    copySigns: { suspected: [], cached: [], unproven: [] },
    releases: [],
    releasesWriting: [],
    ...evidence,
  },
});

/** Decides as a function does: starting with no evidence, and handing over each piece when asked. */
export function decideLazily(whole) {
  const partial = { ...whole, evidence: {} };
  for (;;) {
    const answer = decide(partial);
    if (answer.action !== "inspect") return answer;
    if (answer.evidence in partial.evidence) throw new Error(`Asked twice for ${answer.evidence}`);
    partial.evidence[answer.evidence] = whole.evidence[answer.evidence];
  }
}

/** Whether a decision calls for a write to the workload, or moves its state. */
export const writes = ({ state }, { action, next }) => action === "roll" || hasMoved(state, next);

/** What the pod template says after a decision's patch, if it has one. */
export function receiptOf({ effects }) {
  const { annotations } = effects.find(({ type }) => type === "PatchTemplate") ?? {};
  return (
    annotations && {
      at: Date.parse(annotations["reroll.dev/rolled-at"]),
      configHash: annotations["reroll.dev/config-hash"],
      cause: annotations["reroll.dev/cause"].split(", "),
    }
  );
}
