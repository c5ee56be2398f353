import { type Command, InvalidArgumentError, Option } from "commander";
import { isNamespaceName } from "../shared/kube/resources.ts";
import { LEVELS, type Level } from "../shared/log.ts";
import { HOUR, parseDuration, SECOND } from "../shared/time.ts";

export interface CommonFlags {
  kubeconfig?: string;
  context?: string;
  host: string;
  port: number;
  namespaces: string[];
  all: boolean;
  settle: number;
  keyNamespace: string;
  dryRun: boolean;
  logLevel: Level;
  logFormat?: "text" | "json";
}

export interface BridgeFlags {
  concurrency: number;
  sweepInterval: number;
  pendingInterval: number;
  watchTimeout: number;
}

const LONGEST_DURATION = 24 * HOUR;

function duration(flags: string, description: string, initial: string, shortest = 0): Option {
  const parse = (text: string): number => {
    const value = parseDuration(text);
    if (value === undefined)
      throw new InvalidArgumentError("Write a duration with its unit, such as 0s, 500ms or 1m30s.");
    if (value < shortest || value > LONGEST_DURATION) {
      throw new InvalidArgumentError(`It must be from ${shortest / SECOND}s to 24h.`);
    }
    return value;
  };
  return new Option(`${flags} <duration>`, description).argParser(parse).default(parse(initial), initial);
}

function integer(min: number, max: number): (text: string) => number {
  return (text) => {
    const value = /^\d+$/.test(text.trim()) ? Number(text) : Number.NaN;
    if (value >= min && value <= max) return value;
    throw new InvalidArgumentError(`Write a whole number from ${min} to ${max}.`);
  };
}

function namespace(text: string): string {
  if (isNamespaceName(text.trim())) return text.trim();
  throw new InvalidArgumentError(`${JSON.stringify(text)} is not a namespace name: use a-z, 0-9 and "-".`);
}

function namespaces(text: string, earlier: string[]): string[] {
  const names = text.split(/[\s,]+/).filter(Boolean);
  // An empty list would widen the scope to the whole cluster.
  if (names.length === 0)
    throw new InvalidArgumentError("Name at least one namespace, or leave the flag out.");
  return [...new Set([...earlier, ...names.map(namespace)])];
}

export function commonFlags(): Option[] {
  return [
    new Option(
      "--kubeconfig <file>",
      "kubeconfig to use, before KUBECONFIG, the pod's account and ~/.kube/config",
    ),
    new Option("--context <name>", "context of the kubeconfig"),
    new Option("--namespaces <list>", "act only in these namespaces")
      .argParser(namespaces)
      .default([], "all"),
    new Option("--all", "opt in every workload that does not opt out").default(false),
    duration("--settle", "how long a source must be quiet before a roll", "1s"),
    new Option("--key-namespace <name>", "namespace of the Secret reroll-key")
      .argParser(namespace)
      .default("reroll-system"),
    new Option("--dry-run", "log what would be done, and write nothing").default(false),
    new Option("--host <address>", "address to listen on").default("127.0.0.1"),
    new Option("--port <number>", "port to listen on, also from PORT; 0 takes a free one")
      .argParser(integer(0, 65535))
      .default(8080),
    new Option("--log-level <level>", "least level to log").choices(LEVELS).default("info"),
    new Option("--log-format <format>", "text on a terminal and json elsewhere, unless set").choices([
      "text",
      "json",
    ]),
  ];
}

export function bridgeFlags(): Option[] {
  return [
    duration("--sweep-interval", "time between sweeps of every workload; 0s is never", "5m"),
    duration(
      "--pending-interval",
      "time between sweeps of pending and rolling workloads; 0s is never",
      "30s",
    ),
    duration(
      "--watch-timeout",
      "time after which a watch is renewed, or a silent one given up",
      "30s",
      SECOND,
    ),
    new Option("--concurrency <number>", "events that may await an answer at once")
      .argParser(integer(1, 1000))
      .default(64),
  ];
}

/** Variables that platforms set, and that stand in for a flag's own. */
const PLATFORM_VARIABLES: Record<string, string> = { port: "PORT" };

/** Adds flags to a command, each also readable from `REROLL_<FLAG>`. An empty variable counts as unset. */
export function withFlags(command: Command, flags: Option[], env: NodeJS.ProcessEnv = process.env): Command {
  for (const flag of flags) {
    const own = `REROLL_${flag.name().toUpperCase().replaceAll("-", "_")}`;
    // Kubernetes sets REROLL_PORT=tcp://… in every pod beside a Service named reroll.
    const variable = [own, PLATFORM_VARIABLES[flag.name()] ?? own].find(
      (name) => env[name]?.trim() && !env[name].startsWith("tcp://"),
    );
    if (variable && flag.isBoolean()) {
      // The parser would take any value, "false" included, as true.
      command.hook("preAction", () => {
        if (command.getOptionValueSource(flag.attributeName()) === "cli") return;
        const word = env[variable]?.trim().toLowerCase() ?? "";
        if (!["true", "1", "false", "0"].includes(word))
          command.error(`error: ${variable} must be true or false.`);
        command.setOptionValue(flag.attributeName(), word === "true" || word === "1");
      });
    } else if (variable) flag.env(variable);
    command.addOption(flag);
  }
  return command.addHelpText(
    "after",
    "\nEach flag can also be set as REROLL_<FLAG>, such as REROLL_KEY_NAMESPACE.",
  );
}
