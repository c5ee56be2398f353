import { reconcileBundle } from "../../shared/bundles/reconcile.ts";
import { isFailure } from "../../shared/bundles/status.ts";
import { RerollError } from "../../shared/errors.ts";
import { isObjectName } from "../../shared/kube/resources.ts";
import { createContext } from "../../shared/reconcile/context.ts";
import { connect, joinNames } from "./cluster.ts";
import type { LookupFlags } from "./flags.ts";
import { answer, printTable, warningsOnly } from "./output.ts";

/** The Bundles among the names, which must then be all of them. */
export function bundleNames(words: string[]): string[] {
  const all = joinNames(words);
  const names = all.flatMap((text) => /^bundles?(?:\.[^/]*)?\/(.*)$/i.exec(text)?.[1] ?? []);
  if (names.length > 0 && (names.length < all.length || !names.every(isObjectName)))
    throw new RerollError("Name either Bundles, each as bundle/NAME, or workloads.");
  return names;
}

export async function syncBundles(
  names: string[],
  flags: LookupFlags & { force?: boolean; dryRun?: boolean },
): Promise<number> {
  if (flags.force || flags.allNamespaces)
    throw new RerollError("A Bundle is synced without --force and without -A.");
  const { transport, namespace } = await connect(flags, { alone: true });
  const log = { ...warningsOnly(), warn: (): void => undefined };
  const context = createContext(
    transport,
    { ...flags, namespaces: [], dryRun: flags.dryRun ?? false },
    { log },
  );
  const rows: Record<"namespace" | "bundle" | "object" | "result" | "write" | "detail", string>[] = [];
  let failed = false;
  for (const bundle of names) {
    const status = await reconcileBundle(context, namespace, bundle);
    if (!status) throw new RerollError(`There is no bundle/${bundle} in namespace ${namespace}.`);
    failed ||= status.resources.some(isFailure);
    for (const { kind, name, result, message = "" } of status.resources) {
      const object = kind ? `${kind}/${name}` : name;
      const write = status.writes.get(object);
      rows.push({
        namespace,
        bundle,
        object,
        result,
        write: write ? `${write}${flags.dryRun ? " (dry run)" : ""}` : "none",
        detail: message,
      });
    }
  }
  answer(flags.output, rows, (all) =>
    printTable([
      ["BUNDLE", "OBJECT", "RESULT", "WRITE", "DETAIL"],
      ...all.map((each) => [each.bundle, each.object, each.result, each.write, each.detail]),
    ]),
  );
  return failed ? 1 : 0;
}
