import { situationIn } from "../decision/decide.ts";
import { type Milestone, milestonesOf } from "../decision/milestones.ts";
import { errorCode, RerollError } from "../errors.ts";
import type { HttpMessage } from "../events/encode.ts";
import type { Observers } from "../events/receive.ts";
import type { RemoteSink } from "../events/sink.ts";
import { decisionEvent } from "../journal/record.ts";
import type { JournalEntry } from "../reconcile/context.ts";
import { RetryAfter } from "../retry-after.ts";
import { decodeState } from "../state/decode.ts";
import { HOUR, SECOND } from "../time.ts";
import { BODIES, messageFor } from "./messages.ts";

/** `cloudevents` passes the decision itself on, to a `notify` function elsewhere or to a broker. */
export const NOTIFY_FORMATS = ["slack", "teams", "google-chat", "webhook", "cloudevents"] as const;
export type NotifyFormat = (typeof NOTIFY_FORMATS)[number];

export interface NotifySettings {
  notifyFormat?: NotifyFormat | undefined;
  notifyOn?: readonly Milestone["kind"][] | undefined;
}

const HOSTS: [RegExp, NotifyFormat][] = [
  [/^hooks\.slack(-gov)?\.com$/, "slack"],
  [/^chat\.googleapis\.com$/, "google-chat"],
  [/\.(webhook\.office|logic\.azure|api\.powerplatform)\.com$/, "teams"],
];
/** A request waits this long for a target that is throttling. Beyond it, the sender has to retry. */
const LONGEST_PAUSE = 10 * SECOND;
const ATTEMPTS = 3;

export function formatFor({ hostname }: URL): NotifyFormat {
  return HOSTS.find(([pattern]) => pattern.test(hostname))?.[1] ?? "webhook";
}

/**
 * Tells one target of the decisions that people care about. Its URL comes from the installation alone,
 * so that no tenant can point reroll at an address. It is a credential, so only its origin is ever shown.
 */
export class Notifier {
  readonly #url: URL;
  readonly #settings: NotifySettings;
  readonly #post: RemoteSink["post"];
  readonly #observers: Observers;
  readonly #retryAfter = new RetryAfter(HOUR);

  constructor(url: URL, settings: NotifySettings, post: RemoteSink["post"], observers: Observers) {
    this.#url = url;
    this.#settings = settings;
    this.#post = post;
    this.#observers = observers;
  }

  /** What there is to send for a record. For most there is nothing. */
  bodiesFor(record: JournalEntry): object[] {
    if (record.write.result !== "written") return [];
    const { notifyOn } = this.#settings;
    const milestones = milestonesOf(
      situationIn(record.snapshot),
      decodeState({ labels: record.decision.labels, foreign: {} }),
      record.decision,
    ).filter(({ kind }) => notifyOn?.includes(kind) ?? true);
    const format = this.#format;
    if (format === "cloudevents") return milestones.length > 0 ? [decisionEvent(record)] : [];
    return milestones.map((milestone) => BODIES[format](messageFor(record, milestone)));
  }

  /** Rejects if it is worth trying again. */
  async send(body: string): Promise<void> {
    const { log, metrics } = this.#observers;
    const type = this.#format === "cloudevents" ? "application/cloudevents+json" : "application/json";
    const status = await this.#deliver({ headers: { "content-type": type }, body }).catch(
      (error: unknown) => {
        metrics.notification("failed");
        throw error;
      },
    );
    metrics.notification(status < 300 ? "sent" : "refused");
    if (status >= 300)
      log.error("The notification target refused a message. Check its URL and --notify-format", {
        target: this.#url.origin,
        status,
      });
  }

  get #format(): NotifyFormat {
    return this.#settings.notifyFormat ?? formatFor(this.#url);
  }

  async #deliver(message: HttpMessage): Promise<number> {
    const target = `the notification target at ${this.#url.origin}`;
    for (let attempt = 0; attempt < ATTEMPTS && this.#retryAfter.remaining <= LONGEST_PAUSE; attempt++) {
      await this.#retryAfter.wait();
      const { status, retryAfter } = await this.#post(this.#url, message).catch((error: unknown) => {
        throw new RerollError(`Cannot reach ${target} (${errorCode(error) ?? "no answer"}).`);
      });
      if (status === 408 || status >= 500) throw new RerollError(`Got ${status} from ${target}.`);
      if (status !== 429) return status;
      this.#retryAfter.note(retryAfter);
    }
    throw new RerollError(`Throttled by ${target}.`);
  }
}
