import { describeChanges } from "../decision/changes.ts";
import type { About } from "../journal/record.ts";
import type { Milestone } from "../record/record.ts";
import { workloadId } from "../workloads/workload.ts";

/** What a plain webhook gets. */
export interface Message {
  event: Milestone["kind"];
  cluster: string | undefined;
  namespace: string;
  workload: string;
  reason: string;
  sources: string[];
  /** For each source, the keys that changed and who changed them, as far as that is known. */
  changes: Milestone["changes"];
  actor: string | undefined;
  trace: string | undefined;
  /** What `reroll approve --change` takes. */
  change: string | undefined;
  time: string;
  text: string;
}

const HEADINGS: Record<Milestone["kind"], string> = {
  rolled: "Restarted",
  held: "Held",
  failed: "Failed",
  halted: "Halted at",
  reverted: "Reverted",
  "awaiting-approval": "Awaiting approval",
  completed: "Completed with",
};
const LONGEST_TEXT = 1500;

export function messageFor(
  { cluster, workload }: About,
  { kind, at, reason, did, sources, detail, changes, actor, trace, change }: Milestone,
): Message {
  const { namespace } = workload;
  const id = workloadId(workload);
  const by = actor ? ` After a write by ${actor}.` : "";
  const keys = describeChanges(actor ? changes.map(({ source, keys }) => ({ source, keys })) : changes);
  const text = `${did ?? HEADINGS[kind]} ${id} in namespace ${namespace}${cluster ? ` of cluster ${cluster}` : ""}: ${detail}.${keys}${by}`;
  return {
    event: kind,
    cluster,
    namespace,
    workload: id,
    reason,
    sources,
    changes,
    actor,
    trace,
    change,
    time: new Date(at).toISOString(),
    text: text.replace(/[\p{Cc}\p{Cf}]/gu, " ").slice(0, LONGEST_TEXT) + (trace ? ` Trace ${trace}.` : ""),
  };
}

function escapeMarkup(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Each target's body, in the one part of it that takes neither mentions nor Markdown. */
export const BODIES = {
  slack: ({ text }: Message): object => ({ text: escapeMarkup(text), mrkdwn: false, unfurl_links: false }),
  teams: ({ text }: Message): object => ({
    type: "message",
    attachments: [
      {
        contentType: "application/vnd.microsoft.card.adaptive",
        content: {
          type: "AdaptiveCard",
          version: "1.2",
          body: [{ type: "RichTextBlock", inlines: [{ type: "TextRun", text }] }],
        },
      },
    ],
  }),
  "google-chat": ({ text }: Message): object => ({
    // A push notification shows only this, as plain text.
    fallbackText: escapeMarkup(text),
    cardsV2: [
      {
        cardId: "reroll",
        card: { sections: [{ widgets: [{ textParagraph: { text: escapeMarkup(text) } }] }] },
      },
    ],
  }),
  webhook: (message: Message): object => message,
};
