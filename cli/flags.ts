import { type Command, InvalidArgumentError, Option } from "commander";
import type { ClusterChoice } from "../infra/node/connection.ts";
import { flagName, POLICY_SETTINGS } from "../infra/policy-settings.ts";
import * as parse from "../infra/settings.ts";
import { describeError } from "../shared/errors.ts";
import { LEVELS, type Level } from "../shared/log.ts";
import { NOTIFY_FORMATS, type NotifySettings } from "../shared/notify/notifier.ts";
import type { Options } from "../shared/reconcile/context.ts";
import { SECOND } from "../shared/time.ts";

export interface CommonFlags extends Options, ClusterChoice, NotifySettings {
  host: string;
  port: number;
  auth: boolean;
  authTokenFile?: string;
  logLevel: Level;
  logFormat?: "text" | "json";
  sink?: URL;
  journal?: string;
  decisionSink?: URL;
  notifyUrlFile?: string;
}

/** A flag whose text is read by `read`, which says how to write it if it cannot. */
export function option<T>(flags: string, description: string, read: (text: string, earlier: T) => T): Option {
  return new Option(flags, description).argParser((text, earlier: T) => {
    try {
      return read(text, earlier);
    } catch (error) {
      throw new InvalidArgumentError(describeError(error));
    }
  });
}

function duration(flag: string, description: string, initial: string, shortest = 0): Option {
  const read = (text: string): number => parse.duration(text, shortest);
  return option(`${flag} <duration>`, description, read).default(read(initial), initial);
}

/** How to reach the cluster, and what every decision depends on. */
export function clusterFlags(): Option[] {
  return [
    new Option("--kubeconfig <file>", "kubeconfig to use, before KUBECONFIG and the pod's account"),
    new Option("--context <name>", "context of the kubeconfig"),
    option("--server <url>", "API server of a managed cluster, in place of a kubeconfig", parse.serverUrl),
    new Option("--certificate-authority <pem>", "its certificate authority: a file, PEM or base64"),
    new Option("--gke", "log in to --server as this host's Google service account"),
    new Option("--eks-cluster <name>", "log in to --server with the AWS credentials in the environment"),
    new Option("--all", "opt in every workload that does not opt out").default(false),
    duration("--settle", "how long a source must be quiet before a roll", parse.DEFAULT_SETTLE),
    option("--key-namespace <name>", "namespace of the Secret reroll-key", parse.namespace).default(
      parse.DEFAULT_KEY_NAMESPACE,
    ),
    option("--qps <number>", "most requests to the API server in a second; no limit, unless set", parse.rate),
    new Option("--cross-namespace", "follow a source in another namespace, if it allows that"),
    ...POLICY_SETTINGS.map((setting) =>
      option<unknown>(
        `--${flagName(setting)} <${setting.placeholder}>`,
        setting.description,
        (text, earlier) => {
          const value = setting.read(text);
          return Array.isArray(earlier) && Array.isArray(value) ? [...earlier, ...value] : value;
        },
      ),
    ).map((flag) => flag.helpGroup("Which workloads and sources count:")),
  ];
}

export function commonFlags(): Option[] {
  const namespaces = (text: string, earlier: string[]): string[] => [
    ...new Set([...earlier, ...parse.list(text).map(parse.namespace)]),
  ];
  return [
    ...clusterFlags(),
    option("--namespaces <list>", "act only in these namespaces", namespaces).default([], "all"),
    new Option("--dry-run", "log what would be done, and write nothing").default(false),
    new Option("--journal <file>", "append each decision as a JSON line; - is standard output"),
    option("--decision-sink <url>", "post each decision as a CloudEvent", parse.httpUrl),
    new Option("--bundles", "apply Bundles, as the ServiceAccounts that they name"),
    option("--max-in-flight <number>", "rolls that may be in flight at once", parse.cap),
    option("--max-in-flight-per-namespace <number>", "the same, in each namespace", parse.cap),
    new Option("--no-circuit-breaker", "do not slow down a workload that has rolled 5 times in 10 minutes"),
    new Option(
      "--notify-url-file <file>",
      "URL of a chat or webhook to notify, in place of REROLL_NOTIFY_URL",
    ),
    new Option("--notify-format <format>", "what that URL takes; by its host, unless set").choices(
      NOTIFY_FORMATS,
    ),
    option("--notify-on <list>", "what to notify of; everything, unless set", parse.milestones),
    new Option("--host <address>", "address to listen on").default("127.0.0.1"),
    option("--port <number>", "port to listen on, also from PORT; 0 is any", (text) =>
      parse.integer(text, 0, 65535),
    ).default(8080),
    new Option(
      "--auth-token-file <file>",
      "bearer token to demand and to send, in place of REROLL_AUTH_TOKEN",
    ),
    new Option("--no-auth", "demand no token, since the platform guards this server"),
    new Option("--log-level <level>", "least level to log").choices(LEVELS).default("info"),
    new Option("--log-format <format>", "text on a terminal and json elsewhere, unless set").choices([
      "text",
      "json",
    ]),
  ];
}

export function sinkFlag(description: string): Option {
  return option("--sink <url>", `${description}, also from K_SINK`, parse.httpUrl);
}

export function timerFlags(sweep: string, pending: string): Option[] {
  return [
    duration("--sweep-interval", "time between sweeps of every workload; 0s is never", sweep),
    duration("--pending-interval", "time between sweeps of unfinished workloads; 0s is never", pending),
  ];
}

export function bridgeFlags(): Option[] {
  return [
    ...timerFlags("5m", "30s"),
    new Option("--quiet-when-idle", "skip the latter while the watches show none").default(false),
    duration("--watch-timeout", "time after which a watch is renewed", "30s", SECOND),
    option("--concurrency <number>", "events that may await an answer at once", (text) =>
      parse.integer(text, 1, 1000),
    ).default(64),
  ];
}

/** Variables that platforms set, and that stand in for a flag's own. */
const PLATFORM_VARIABLES: Record<string, string> = { port: "PORT", sink: "K_SINK" };

/** Adds flags to a command, each also readable from `REROLL_<FLAG>`. An empty variable counts as unset. */
export function withFlags(command: Command, flags: Option[]): Command {
  const { env } = process;
  for (const flag of flags) {
    const own = `REROLL_${flag.name().toUpperCase().replaceAll("-", "_")}`;
    // Kubernetes sets REROLL_PORT=tcp://… in every pod beside a Service named reroll.
    const name = [own, PLATFORM_VARIABLES[flag.name()] ?? own].find(
      (each) => env[each]?.trim() && !env[each].startsWith("tcp://"),
    );
    if (name && flag.required) flag.env(name);
    else if (name) {
      // For a switch, the parser would take any value as true, "false" included.
      command.hook("preAction", () => {
        if (command.getOptionValueSource(flag.attributeName()) === "cli") return;
        try {
          command.setOptionValue(
            flag.attributeName(),
            parse.variable(env, name, parse.boolean) !== flag.negate,
          );
        } catch (error) {
          command.error(`error: ${describeError(error)}`);
        }
      });
    }
    command.addOption(flag);
  }
  return command.addHelpText(
    "after",
    "\nEach flag can also be set as REROLL_<FLAG>, such as REROLL_KEY_NAMESPACE.",
  );
}
