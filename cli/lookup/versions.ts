import { MOST_VERSIONS } from "../../shared/facts/history.ts";
import type { Source } from "../../shared/sources/read.ts";
import type { Lookup } from "./lookup.ts";
import type { Target } from "./target.ts";

export interface Version {
  source: Source;
  /** The source was made with it. */
  isFirst: boolean;
}

/** A source and those that had its name before, as far back as the API server remembers. Latest first, up to one that is `enough`. */
export async function versionsOf(
  { reads: { history } }: Lookup,
  { namespace, ref, source: present }: Target,
  enough: (source: Source) => boolean,
): Promise<Version[]> {
  const versions: Version[] = [];
  let source = present;
  while (source && versions.length <= MOST_VERSIONS) {
    const version = Number(source.version);
    const before = enough(source) ? undefined : await history.source(namespace, ref, version - 1);
    versions.push({ source, isFirst: before === null });
    source = before === null ? await history.predecessor(namespace, ref, version) : before;
  }
  return versions;
}
