import { deliveryOf } from "../../cli/lookup/delivery.ts";
import { Lookup } from "../../cli/lookup/lookup.ts";
import { statusReport } from "../../cli/lookup/status.ts";
import { inPlace } from "../../functions/index.ts";
import { pin } from "../../functions/pin/index.ts";
import { Bridge } from "../../infra/bridge/bridge.ts";
import { clockOf, DelayQueue } from "../../infra/queue/delay-queue.ts";
import { RUN } from "../../infra/settings-table.ts";
import { readVariables } from "../../infra/variables.ts";
import { NO_METRICS } from "../../shared/metrics.ts";
import { createContext } from "../../shared/reconcile/context.ts";
import { jsonPatch, NAMESPACE } from "./api-server.ts";

/** The defaults, but for a short soak and a quick kubelet. The timed sweeps stay on. */
export const SETTINGS = {
  REROLL_SOAK: "3s",
  REROLL_KUBELET_DELAY: "4s",
  REROLL_PIN_SECRETS: "true",
  REROLL_CIRCUIT_BREAKER: "false",
};
const OPTIONS = readVariables(
  { ...SETTINGS, REROLL_KEY_NAMESPACE: NAMESPACE, REROLL_WATCH_TIMEOUT: "24h" },
  RUN,
);

/** The real bridge, queue and functions of reroll, in any number of processes, and its command. */
export class Installation {
  #processes = new Set();
  /** What they have logged as an error, which no story should cause. */
  errors = [];
  /** The share of events that are lost, and of those that come twice. */
  lossy = 0;
  /** A process dies after so many more writes. */
  writesLeft = Number.POSITIVE_INFINITY;
  onDecision = () => {};

  constructor(server, clock, random) {
    Object.assign(this, { server, clock, random });
    const ignore = () => {};
    const error = (message, fields) => this.errors.push(`${message}: ${fields?.error}`);
    this.log = { debug: ignore, info: ignore, warn: ignore, error };
    this.webhook = pin(
      createContext(
        server.transport(() => clock.sleep(2)),
        OPTIONS,
        { log: this.log },
      ),
    ).routes;
  }

  get running() {
    return this.#processes.size;
  }

  start() {
    const { clock, random, log } = this;
    const process = {};
    const delay = async (answered) => {
      if (answered && answered.method !== "GET" && this.#processes.has(process) && --this.writesLeft === 0) {
        this.#end(process);
        clock.after(2000, () => this.running === 0 && this.start());
      }
      await clock.sleep(random.chance(0.02) ? random.below(400) : random.below(6));
      // One promise for all would keep every story in memory.
      if (!this.#processes.has(process)) await new Promise(() => {});
    };
    const context = createContext(this.server.transport(delay), OPTIONS, {
      log,
      journal: (entry) => this.onDecision(entry),
    });
    const queue = new DelayQueue(
      (event) => functions(event),
      clockOf(Date.now),
      { log, metrics: NO_METRICS },
      64,
    );
    const functions = inPlace(context, queue.enqueue);
    const send = (event, after = 0) => {
      if (random.chance(this.lossy)) return;
      queue.enqueue(event, Date.now() + after);
      if (random.chance(this.lossy)) clock.after(random.below(5000), () => queue.enqueue(event));
    };
    process.bridge = new Bridge(context, send, OPTIONS);
    this.#processes.add(process);
    void context.keys.read().then(() => process.bridge.start());
  }

  #end(process) {
    this.#processes.delete(process);
    process.bridge.stop();
  }

  /** As by SIGKILL. */
  stop() {
    for (const process of this.#processes) this.#end(process);
  }

  /** The pin webhook, which is always up. */
  admit = async (pod) => {
    if (!pod.metadata.labels["reroll.dev/pin"]) return pod;
    const request = {
      uid: "1",
      kind: { kind: "Pod" },
      operation: "CREATE",
      namespace: NAMESPACE,
      object: pod,
    };
    const body = JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
    const { response } = await (await this.webhook.request("/pin", { method: "POST", body })).json();
    return response.patch ? jsonPatch(pod, JSON.parse(atob(response.patch))) : pod;
  };

  /** `reroll status`, and whether `reroll wait --timeout 0s` exits with 0. No time passes while they look. */
  async commands() {
    const lookup = await Lookup.open(this.server.transport(), OPTIONS, {
      installation: { ready: this.running > 0 },
    });
    return {
      status: async () => (await statusReport(lookup, await lookup.list(NAMESPACE), false)).workloads,
      passes: async (source, changedSince) =>
        (await deliveryOf({ sources: [source], namespace: NAMESPACE, changedSince })(lookup)).done,
    };
  }
}
