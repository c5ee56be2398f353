import { type Command, Option } from "commander";
import { findConnection } from "../../infra/node/connection.ts";
import { podExec } from "../../infra/node/exec.ts";
import { nodeTransport } from "../../infra/node/transport.ts";
import * as parse from "../../infra/parse.ts";
import { CLUSTER, type Values } from "../../infra/settings-table.ts";
import { RerollError } from "../../shared/errors.ts";
import type { Transport } from "../../shared/kube/transport.ts";
import { type Context, createContext } from "../../shared/reconcile/context.ts";
import type { KindTable } from "../../shared/workloads/kinds.ts";
import { type WorkloadRef, workloadId } from "../../shared/workloads/workload.ts";
import { option, withFlags } from "../flags.ts";
import { Lookup } from "./lookup.ts";
import { warningsOnly } from "./output.ts";

export interface LookupFlags extends Values<typeof CLUSTER> {
  namespace?: string;
  allNamespaces?: boolean;
  output?: string;
}

export interface Place {
  transport: Transport;
  /** For a command that writes. */
  context: Context;
  /** `-n`, or else the context's. */
  namespace: string;
  /** The same, but `undefined` with `-A`. */
  scope: string | undefined;
}

export function namespaceFlag(description: string): Option {
  return option("-n, --namespace <name>", description, parse.namespace);
}

export function withLookupFlags(
  command: Command,
  { formats = ["json", "yaml"], across = true } = {},
): Command {
  command.addOption(namespaceFlag("namespace, in place of the context's"));
  if (across) command.option("-A, --all-namespaces", "look in every namespace");
  command.addOption(new Option("-o, --output <format>", "output format").choices(formats));
  return withFlags(command, CLUSTER);
}

export async function connect(flags: LookupFlags): Promise<Place> {
  const connection = await findConnection(flags, process.env);
  const namespace = flags.namespace ?? connection.namespace ?? "default";
  const transport = await nodeTransport(connection, podExec);
  return {
    transport,
    context: createContext(transport, { ...flags, namespaces: [], dryRun: false }, { log: warningsOnly() }),
    namespace,
    scope: flags.allNamespaces ? undefined : namespace,
  };
}

export async function openLookup(flags: LookupFlags): Promise<Place & { lookup: Lookup }> {
  const place = await connect(flags);
  return { ...place, lookup: await Lookup.open(place.transport, flags, warningsOnly()) };
}

/** Takes `KIND NAME…` for `KIND/NAME…`, as kubectl does. */
export function joinNames(words: string[]): string[] {
  const [kind, ...names] = words;
  return names.length > 0 && !words.some((word) => word.includes("/"))
    ? names.map((name) => `${kind}/${name}`)
    : words;
}

function parseWorkload(text: string, namespace: string, kinds: KindTable): WorkloadRef {
  const named = kinds.parseName(text);
  if (named) return { ...named, namespace };
  const forms = [...new Set(kinds.rows.map((kind) => workloadId({ kind, name: "NAME" })))].join(", ");
  throw new RerollError(`${JSON.stringify(text)} names no workload. Write one of ${forms}.`);
}

export async function namedWorkloads(
  words: string[],
  { scope, context: { kinds } }: Place,
): Promise<WorkloadRef[]> {
  if (scope === undefined && words.length > 0)
    throw new RerollError("A name needs one namespace: use -n in place of -A.");
  const refs = joinNames(words).map((text) => parseWorkload(text, scope ?? "", kinds));
  for (const { kind } of refs) await kinds.named(kind);
  return refs;
}
