import { FUNCTION_NAMES } from "../functions/index.ts";
import type { InstallationSettings } from "../shared/decision/levels.ts";
import { installationMistakes } from "../shared/decision/levels.ts";
import { KUBELET_DELAY } from "../shared/decision/proof.ts";
import { RerollError } from "../shared/errors.ts";
import { LEVELS } from "../shared/log.ts";
import { NOTIFY_FORMATS } from "../shared/notify/notifier.ts";
import { RENAMEABLE } from "../shared/policy/peers.ts";
import { PIN_MODES } from "../shared/policy/pinning.ts";
import { DEFAULT_WAVES } from "../shared/policy/waves.ts";
import { MILESTONES } from "../shared/record/record.ts";
import { HOUR, MINUTE, SECOND } from "../shared/time.ts";
import * as parse from "./parse.ts";

/** One row. Under the key `keyNamespace` it is the flag `--key-namespace` and the variable `REROLL_KEY_NAMESPACE`. */
export interface Setting<T> {
  help: string;
  /** What the help calls the flag's value. A switch takes none. */
  takes?: string;
  read(text: string): T;
  /** A switch whose default is `true` is named `--no-…`, and turns it off. */
  default?: T;
  shownDefault?: string;
  choices?: readonly string[];
  /** Repeating the flag adds to its list. */
  addsUp?: boolean;
}

export type Table = Record<string, Setting<unknown>>;

/** What reading a table gives. A row without a default may be `undefined`. */
export type Values<T extends Table> = { [Key in keyof T]: ReturnType<T[Key]["read"]> | T[Key]["default"] };

function value<T>(takes: string, help: string, read: (text: string) => T): Setting<T> {
  return { takes, help, read };
}

function toggle(help: string): Setting<boolean> {
  return { help, read: parse.boolean };
}

function list<T>(takes: string, help: string, read: (text: string) => T[]): Setting<T[]> {
  return { takes, help, read, addsUp: true };
}

function choice<T extends string>(takes: string, help: string, choices: readonly T[]): Setting<T> {
  return { takes, help, choices, read: (text) => parse.oneOf(text, choices) };
}

function duration(help: string, shownDefault: string, shortest = 0): Setting<number> & { default: number } {
  const read = (text: string): number => parse.duration(text, shortest);
  return { takes: "duration", help, read, default: read(shownDefault), shownDefault };
}

function integer(help: string, min: number, max: number): Setting<number> {
  return value("number", help, (text) => parse.integer(text, min, max));
}

/** A setting that a namespace, a source or a workload can give too, and that is written here as it is there. */
function inherited(name: keyof InstallationSettings, takes: string, help: string): Setting<string> {
  return value(takes, help, (text) => {
    const [mistake] = installationMistakes({ [name]: text });
    if (mistake) throw new RerollError(mistake.slice(mistake.lastIndexOf("Write ")));
    return text.trim();
  });
}

const renamedAnnotations = Object.fromEntries(
  Object.entries(RENAMEABLE).map(([key, usual]) => [
    key,
    value("key", `read this in place of ${usual}`, parse.annotationKey),
  ]),
) as Record<keyof typeof RENAMEABLE, Setting<string>>;

/** Which workloads and sources count. Those that Reloader has too are named as it names them. */
export const POLICY = {
  compat: list("list", "whose annotations to read: reloader, wave or none; both, unless set", parse.compat),
  kinds: list("list", "further workload kinds, each as GROUP/VERSION/KIND=PATH", parse.customKinds),
  ignoredWorkloadTypes: list("list", "workload kinds to leave alone, such as cronjobs", parse.lowerCaseList),
  resourcesToIgnore: list("list", "kinds of source not to look at, such as secrets", parse.sourceKinds),
  resourceLabelSelector: list("selector", "let only these sources roll anything", parse.selector),
  namespaceSelector: list("selector", "act only in namespaces with these labels", parse.selector),
  namespacesToIgnore: list("list", "do not act in these namespaces", parse.namespaces),
  ...renamedAnnotations,
};

/** How to reach the cluster. */
const CONNECTION = {
  kubeconfig: value("file", "kubeconfig to use, before KUBECONFIG and the pod's account", String),
  context: value("name", "context of the kubeconfig", String),
  server: value("url", "API server of a managed cluster, in place of a kubeconfig", parse.serverUrl),
  certificateAuthority: value("pem", "its certificate authority: a file, PEM or base64", String),
  gke: toggle("log in to --server as this host's Google service account"),
  eksCluster: value("name", "log in to --server with the AWS credentials in the environment", String),
  qps: value("number", "most requests to the API server in a second; no limit, unless set", parse.rate),
};

/** What every decision depends on. */
export const DECISIONS = {
  all: { ...toggle("opt in every workload that does not opt out"), default: false },
  settle: duration("how long a source must be quiet before a roll", "1s"),
  soak: duration("how long new pods must stay up for a roll to succeed", "30s"),
  waves: {
    ...inherited("waves", "totals", "how many consumers have a change after each wave; 100% is all at once"),
    shownDefault: DEFAULT_WAVES,
  },
  clusterName: value("name", "name for every event, decision and notification to carry", parse.clusterName),
  afterCluster: inherited("afterCluster", "name", "the cluster in which each change has to pass first"),
  approval: inherited("approval", "mode", "manual has each roll wait for reroll approve"),
  window: inherited("window", "times", 'when rolls may start, such as "Mon-Fri 02:00-04:00 Europe/Berlin"'),
  cooldown: inherited("cooldown", "duration", "the least time between two rolls of a workload"),
  deadline: inherited(
    "deadline",
    "duration",
    "after how long a change no longer waits for a window or a cooldown",
  ),
  progressDeadline: inherited(
    "progressDeadline",
    "duration",
    "after how long with no progress a roll has failed",
  ),
  onFailure: inherited("onFailure", "action", "rollback undoes a failed roll of a workload with pins"),
  strategy: inherited("strategy", "name", "how to roll, where a workload's kind allows it"),
  kubeletDelay: duration(
    "the longest that a kubelet takes to refresh a mounted file",
    `${KUBELET_DELAY / MINUTE}m`,
  ),
  sharedSources: list(
    "list",
    "sources whose copies in all namespaces share a cap and a halt, such as configmap/ca-bundle=2",
    parse.sharedSources,
  ),
  keyNamespace: {
    ...value("name", "namespace of the Secret reroll-key", parse.namespace),
    default: "reroll-system",
  },
  pin: choice("mode", "what to pin where neither a pod template nor its namespace says", PIN_MODES),
  pinSecrets: toggle("let pins copy every Secret that does not refuse"),
  crossNamespace: toggle("follow a source in another namespace, if it allows that"),
  ...POLICY,
};

/** The look-ups take these too. */
export const CLUSTER = { ...CONNECTION, ...DECISIONS };

/** For every host that runs the functions or the bridge. Most new settings belong here. */
export const COMMON = {
  ...CLUSTER,
  namespaces: {
    ...list("list", "act only in these namespaces", parse.namespaces),
    default: [],
    shownDefault: "all",
  },
  dryRun: { ...toggle("log what would be done, and write nothing"), default: false },
  journal: value("file", "append each decision as a JSON line; - is standard output", String),
  journalChangesOnly: toggle("leave out the decisions that change nothing"),
  contexts: list("list", "serve the clusters of these contexts, each under that name", parse.clusterNames),
  clusters: value("json", "the same for managed clusters: a JSON list, or a file of one", String),
  fleetKubeconfig: value(
    "file",
    "kubeconfig with the context of --after-cluster, if not the usual one",
    String,
  ),
  decisionSink: value("url", "post each decision as a CloudEvent", parse.httpUrl),
  bundles: toggle("apply Bundles, as the ServiceAccounts that they name"),
  maxInFlight: integer("rolls that may be in flight at once", 0, 10_000),
  maxInFlightPerNamespace: integer("the same, in each namespace", 0, 10_000),
  circuitBreaker: {
    ...toggle("do not slow down a workload that has rolled 5 times in 10 minutes"),
    default: true,
  },
  prometheusUrl: value("url", "Prometheus whose alerts and checks judge each soak", parse.httpUrl),
  prometheusTokenFile: value("file", "its bearer token, in place of REROLL_PROMETHEUS_TOKEN", String),
  prometheusCa: value("pem", "its certificate authority: a file, PEM or base64", String),
  prometheusTenant: value("name", "its tenant, for X-Scope-OrgID", parse.userName),
  check: list(
    "name=query",
    "PromQL with $namespace, $workload and $pods, whose result fails a roll",
    parse.checks,
  ),
  notifyUrlFile: value("file", "URL of a chat or webhook to notify, in place of REROLL_NOTIFY_URL", String),
  notifyFormat: choice("format", "what that URL takes; by its host, unless set", NOTIFY_FORMATS),
  notifyOn: value("list", "what to notify of; everything, unless set", (text) =>
    parse.someOf(text, MILESTONES),
  ),
  host: { ...value("address", "address to listen on", String), default: "127.0.0.1" },
  port: { ...integer("port to listen on, also from PORT; 0 is any", 0, 65535), default: 8080 },
  authTokenFile: value("file", "bearer token to demand and to send, in place of REROLL_AUTH_TOKEN", String),
  auth: { ...toggle("demand no token, since the platform guards this server"), default: true },
  metricNames: { ...toggle("name no workload and no namespace in /metrics"), default: true },
  logLevel: { ...choice("level", "least level to log", LEVELS), default: "info" as const },
  logFormat: choice("format", "text on a terminal and json elsewhere, unless set", ["text", "json"]),
};

/** These have no flag, since anybody on the machine can read a command line. */
export const SECRETS = {
  authToken: value("token", "bearer tokens to accept, of which the first is sent", parse.tokens),
  notifyUrl: value("url", "URL of a chat or webhook to notify", parse.httpUrl),
  fleetKey: value("key", "key under which clusters compare their values", parse.fleetKey),
  prometheusToken: value("token", "bearer token for --prometheus-url", parse.token),
};

const WATCHES = {
  sweepInterval: duration("time between sweeps of every workload; 0s is never", "5m"),
  pendingInterval: {
    ...value("duration", "time between sweeps of waiting workloads; 0s is never", (text) =>
      parse.duration(text, 0),
    ),
    shownDefault: "30s while there are any",
  },
  quietWhenIdle: { ...toggle("skip the latter while the watches show none"), default: false },
  watchTimeout: duration("time after which a watch is renewed", "30s", SECOND),
  concurrency: { ...integer("events that may await an answer at once", 1, 1000), default: 64 },
};

const AUTH_SECRET = value(
  "name",
  "Secret beside reroll-key with the bearer token, which is made if it is missing",
  parse.objectName,
);

/** For a sink behind a platform that has credentials of its own. */
export const SINK_LOGIN = {
  sinkAuth: choice("cloud", "log in to a sink that this cloud's IAM guards", ["aws", "google"]),
  sinkTokenFile: value("file", "an OIDC token for the sink; Knative's /oidc/token, if that is there", String),
};

export const RUN = {
  ...COMMON,
  ...WATCHES,
  authSecret: AUTH_SECRET,
  onlyBundles: toggle("apply Bundles and roll nothing, for an identity of their own"),
};

export const SERVE = {
  ...COMMON,
  sink: value(
    "url",
    "where to send the events that the functions make, in place of handling them, also from K_SINK",
    parse.httpUrl,
  ),
  ...SINK_LOGIN,
  sweepInterval: duration(WATCHES.sweepInterval.help, "0s"),
  pendingInterval: duration(WATCHES.pendingInterval.help, "0s"),
  flush: toggle("finish what is due before answering, for a host with no CPU in between"),
  queue: value("url", "Cloud Tasks queue for what is due later, in place of timers in memory", parse.httpUrl),
  queueTarget: value("url", "where its tasks post their events: this server's own URL", parse.httpUrl),
  queueAccount: value("email", "service account that they do so as", parse.userName),
  requirePins: toggle("have pin refuse any pod that it cannot pin, and not only one that asks itself"),
  webhook: value(
    "name",
    "serve HTTPS, with a certificate that this MutatingWebhookConfiguration is made to trust",
    parse.objectName,
  ),
  certificateLifetime: {
    ...value("duration", "for how long each such certificate is valid", parse.lifetime),
    default: 90 * 24 * HOUR,
    shownDefault: "2160h",
  },
  tlsDir: value(
    "folder",
    "serve HTTPS, with the tls.crt and tls.key that something else keeps there",
    String,
  ),
};

export const BRIDGE = {
  sink: value("url", "where to post the events, also from K_SINK", parse.httpUrl),
  ...SINK_LOGIN,
  authSecret: AUTH_SECRET,
  record: value("file", "append each event as a JSON line, for reroll replay", String),
  ...COMMON,
  ...WATCHES,
};

/** Lambda and Workers, which have variables only. */
const CLOUD = {
  ...COMMON,
  ...SECRETS,
  sink: SERVE.sink,
  journal: choice("file", "- writes each decision to the log", ["-"]),
  functions: {
    ...value("list", "functions to serve", (text) => parse.someOf(text, FUNCTION_NAMES)),
    default: FUNCTION_NAMES,
  },
};

export const LAMBDA = {
  ...CLOUD,
  queue: value("url", "SQS queue that invokes this function, for what is due later", parse.httpUrl),
  secretArn: value("arn", "Secrets Manager secret with further variables, as a JSON object", String),
};

export const WORKER = {
  ...CLOUD,
  subrequests: { ...integer("how many the plan allows an invocation", 25, 10_000_000), default: 50 },
  serverToken: value("token", "bearer token for the API server", parse.token),
  accessClientId: value("token", "service token of Cloudflare Access", parse.token),
  accessClientSecret: value("token", "its secret", parse.token),
};
