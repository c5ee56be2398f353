import * as z from "zod";
import type { Identity } from "../../shared/bundles/object-client.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { SECOND } from "../../shared/time.ts";
import { watchIfAllowed } from "./list-watch.ts";

/** The objects that one Bundle lists, and the user to see them as. */
export interface Holding {
  namespace: string;
  user: string;
  objects: Identity[];
}

interface KindWatch extends Pick<Holding, "namespace" | "user">, Pick<Identity, "apiVersion" | "kind"> {
  /** By Bundle, the names that it lists. */
  names: Map<string, string[]>;
  stop: AbortController;
  /** When it turned out that there can be no watch. */
  refusedAt?: number | undefined;
}

const RETRY_AFTER = 30 * SECOND;

const nameOnly = z
  .object({ metadata: z.object({ name: z.string() }) })
  .transform(({ metadata }) => metadata.name);

/** A metadata-only watch for each kind that some Bundle lists, as its account, so that reroll needs no rights to them. */
export class DriftWatches {
  readonly #context: Context;
  readonly #timeout: number;
  readonly #signal: AbortSignal;
  readonly #onChange: (bundle: string) => void;
  readonly #watches = new Map<string, KindWatch>();
  readonly #byBundle = new Map<string, string[]>();

  constructor(context: Context, timeout: number, signal: AbortSignal, onChange: (bundle: string) => void) {
    this.#context = context;
    this.#timeout = timeout;
    this.#signal = signal;
    this.#onChange = onChange;
  }

  /** Says what a Bundle lists now. */
  set(bundle: string, holding: Holding | undefined): void {
    const before = this.#byBundle.get(bundle) ?? [];
    const earlier = new Map(before.map((key) => [key, this.#watches.get(key)?.names.get(bundle)]));
    for (const key of before) this.#watches.get(key)?.names.delete(bundle);
    const keys = new Set<string>();
    for (const { apiVersion, kind, name } of holding?.objects ?? []) {
      const { namespace = "", user = "" } = holding ?? {};
      const key = `${user}/${apiVersion}/${kind}`;
      const watch = this.#watches.get(key) ?? {
        namespace,
        user,
        apiVersion,
        kind,
        names: new Map(),
        stop: new AbortController(),
      };
      if (!this.#watches.has(key)) void this.#start(watch);
      watch.names.set(bundle, [...(watch.names.get(bundle) ?? []), name]);
      this.#watches.set(key, watch);
      keys.add(key);
      // It may have changed before its name got here.
      if (!earlier.get(key)?.includes(name)) this.#onChange(bundle);
    }
    if (keys.size > 0) this.#byBundle.set(bundle, [...keys]);
    else this.#byBundle.delete(bundle);
    for (const key of before) {
      const watch = this.#watches.get(key);
      if (watch?.names.size === 0 && this.#watches.delete(key)) watch.stop.abort();
    }
  }

  /** Whether some of a Bundle's objects cannot be watched. */
  isBlind(bundle: string): boolean {
    return this.#byBundle.get(bundle)?.some((key) => this.#watches.get(key)?.refusedAt) ?? false;
  }

  retry(): void {
    for (const watch of this.#watches.values())
      if (watch.refusedAt && Date.now() - watch.refusedAt > RETRY_AFTER) void this.#start(watch);
  }

  async #start(watch: KindWatch): Promise<void> {
    const { api, kinds } = this.#context;
    const refuse = (): void => {
      watch.refusedAt = Date.now();
    };
    watch.refusedAt = undefined;
    const served = await kinds
      .discovery()
      .find(watch.apiVersion, watch.kind)
      .catch(() => undefined);
    if (!served?.namespaced) return refuse();
    const tell = (about: (names: string[]) => boolean): void => {
      for (const [bundle, names] of watch.names) if (about(names)) this.#onChange(bundle);
    };
    const options = {
      target: {
        resource: { apiVersion: watch.apiVersion, plural: served.plural },
        namespace: watch.namespace,
      },
      as: watch.user,
      metadataOnly: true,
      timeout: this.#timeout,
      schema: nameOnly,
      onChange: (name: string): void => tell((names) => names.includes(name)),
      onLive: (listed: boolean): void => tell(() => listed),
    };
    await watchIfAllowed(api, options, AbortSignal.any([this.#signal, watch.stop.signal]), refuse);
  }
}
