import { type CompatOptions, keyOf, peerOf, reads } from "../../shared/policy/peers.ts";
import type { Policy } from "../../shared/policy/policy.ts";
import type { Workload } from "../../shared/workloads/workload.ts";

/** What the peers write themselves. Removing one from a template would roll. */
const MARKERS = /\/(last-reloaded-from|config-hash|paused-at|scheduling-disabled)$/;

/** A sentence for each annotation of Reloader's or Wave's that does nothing on this workload. */
export function unheeded(
  { metadata, template, via }: Workload,
  { heeded }: Policy,
  options: CompatOptions,
): string[] {
  const keys = new Set(
    [metadata, template.metadata, via?.metadata].flatMap((each) => Object.keys(each?.annotations ?? {})),
  );
  return [...keys].flatMap((key) => {
    const peer = peerOf(options, key);
    if (
      !peer ||
      heeded.includes(key) ||
      MARKERS.test(key) ||
      key === keyOf(options, "pauseDeploymentTimeAnnotation")
    )
      return [];
    if (!reads(options, peer)) return `${key} is not read, since --compat leaves ${peer} out.`;
    return `${key} has no effect here, and has none in ${peer === "wave" ? "Wave" : "Reloader"} either.`;
  });
}
