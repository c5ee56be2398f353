import * as z from "zod";
import { watchIfAllowed } from "../../infra/bridge/list-watch.ts";
import { describeError } from "../../shared/errors.ts";
import { ApiError } from "../../shared/kube/api-error.ts";
import { RECORDS } from "../../shared/kube/resources.ts";
import { MINUTE, SECOND, sleep } from "../../shared/time.ts";
import type { Lookup } from "./lookup.ts";
import { note } from "./output.ts";

/** No record tells of a change that reroll has not seen, or of a workload that it does not track. */
const LONGEST_GAP = 3 * SECOND;
const SHORTEST_GAP = SECOND / 4;

/** Gives `look`'s answer now, and again whenever something may have changed, up to the deadline. */
export async function* follow<T>(
  lookup: Lookup,
  namespace: string | undefined,
  look: (lookup: Lookup) => Promise<T>,
  deadline = Number.POSITIVE_INFINITY,
): AsyncGenerator<T> {
  yield await look(lookup);
  let news = new AbortController();
  const watch = {
    target: { resource: RECORDS, namespace },
    metadataOnly: true,
    schema: z.unknown(),
    timeout: 5 * MINUTE,
    onChange: (): void => news.abort(),
  };
  void watchIfAllowed(lookup.context.api, watch, new AbortController().signal, () => undefined);
  // A look at a large cluster takes long, and must not follow the last without a break.
  for (let rest = SHORTEST_GAP; Date.now() < deadline; ) {
    await sleep(Math.min(rest, deadline - Date.now()));
    await sleep(Math.min(LONGEST_GAP, deadline - Date.now()), news.signal);
    news = new AbortController();
    const startedAt = Date.now();
    try {
      yield await look(lookup.anew());
    } catch (error) {
      if (!(error instanceof ApiError && (error.status === 0 || error.status >= 429))) throw error;
      note(describeError(error));
    }
    rest = Math.max(SHORTEST_GAP, Date.now() - startedAt);
  }
}
