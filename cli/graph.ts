import { Command } from "commander";
import type { Subject } from "../shared/reconcile/subject.ts";
import { isConsumed, referencesToShow } from "../shared/sources/dependency.ts";
import { sourceId } from "../shared/sources/source.ts";
import { workloadId } from "../shared/workloads/workload.ts";
import { type LookupFlags, openLookup, withLookupFlags } from "./lookup/cluster.ts";
import { answer, finish, note, print } from "./lookup/output.ts";

interface Edge {
  namespace: string;
  source: string;
  workload: string;
  /** Empty is every key. */
  keys: string[];
  /** The workload is opted in, and does not exclude the source. */
  tracked: boolean;
}

function edgesOf({ workload, policy, optIn }: Subject): Edge[] {
  return policy.dependencies.map((dependency) => {
    const keys = referencesToShow(dependency).map(({ key }) => key);
    return {
      namespace: workload.namespace,
      source: sourceId(dependency),
      workload: workloadId(workload),
      keys: keys.includes(null) ? [] : [...new Set(keys.filter((key) => key !== null))].sort(),
      tracked: optIn.enabled === true && isConsumed(dependency),
    };
  });
}

const from = (edge: Edge): string => `${edge.namespace}/${edge.source}`;
const to = (edge: Edge): string => `${edge.namespace}/${edge.workload}`;
const label = (edge: Edge): string => edge.keys.join(", ") || "all keys";

function printTree(edges: Edge[]): void {
  if (edges.length === 0) note("No workload names a ConfigMap or Secret.");
  const sources = edges.map(from);
  for (const [i, edge] of edges.entries()) {
    if (sources[i - 1] !== sources[i]) print(["bold", from(edge)]);
    const branch = sources[i + 1] === sources[i] ? "├── " : "└── ";
    print(
      branch,
      edge.workload,
      ["gray", ` (${label(edge)})`],
      ["yellow", edge.tracked ? "" : " not tracked"],
    );
  }
}

function printMermaid(edges: Edge[]): void {
  // A template can name a source with any characters in it.
  const quote = (text: string): string =>
    `"${text.replace(/[^-\w./, ]/gu, (char) => `#${char.codePointAt(0)};`)}"`;
  const ids = new Map([...new Set([...edges.map(from), ...edges.map(to)])].map((name, i) => [name, `n${i}`]));
  print("flowchart LR");
  for (const [name, id] of ids) print(`  ${id}[${quote(name)}]`);
  for (const edge of edges)
    print(
      `  ${ids.get(from(edge))} ${edge.tracked ? "-->" : "-.->"}|${quote(label(edge))}| ${ids.get(to(edge))}`,
    );
}

function printDot(edges: Edge[]): void {
  const quote = JSON.stringify;
  print("digraph reroll {");
  print("  rankdir=LR;");
  for (const edge of edges)
    print(
      `  ${quote(from(edge))} -> ${quote(to(edge))} [label=${quote(label(edge))}${edge.tracked ? "" : ", style=dashed"}];`,
    );
  print("}");
}

const PRINTERS: Record<string, (edges: Edge[]) => void> = {
  tree: printTree,
  mermaid: printMermaid,
  dot: printDot,
};

async function graph(flags: LookupFlags): Promise<number> {
  const { lookup, scope } = await openLookup(flags);
  const edges = (await lookup.list(scope)).flatMap(edgesOf).sort((a, b) => from(a).localeCompare(from(b)));
  answer(flags.output, edges, PRINTERS[flags.output ?? ""] ?? printTree);
  return 0;
}

export function command(): Command {
  const base = new Command("graph").description("show the sources and their consumers");
  return withLookupFlags(base, { formats: [...Object.keys(PRINTERS), "json", "yaml"] }).action((flags) =>
    finish(() => graph(flags)),
  );
}
