import { type Metrics, NO_METRICS } from "../../shared/metrics.ts";

export type ScrapedMetrics = Metrics & { scrape(): Promise<Response> };

/** How many measurements are kept before the library is loaded after all. */
const MOST_EARLY = 200;

/** Metrics that load their library at the first scrape, so that a function's start does not pay for it. */
export function lazyMetrics(): ScrapedMetrics {
  const early: ((metrics: Metrics) => void)[] = [];
  let loaded: ScrapedMetrics | undefined;
  let loading: Promise<ScrapedMetrics> | undefined;
  const load = (): Promise<ScrapedMetrics> => {
    loading ??= import("./prometheus.ts").then(({ prometheus }) => {
      loaded = prometheus();
      for (const record of early.splice(0)) record(loaded);
      return loaded;
    });
    return loading;
  };
  const forward =
    (name: keyof Metrics) =>
    (...values: unknown[]): void => {
      const record = (metrics: Metrics): void => Reflect.apply(metrics[name], metrics, values);
      if (loaded) record(loaded);
      else if (early.push(record) > MOST_EARLY) void load();
    };
  const methods = Object.keys(NO_METRICS).map((name) => [name, forward(name as keyof Metrics)]);
  return { ...Object.fromEntries(methods), scrape: async () => (await load()).scrape() };
}
