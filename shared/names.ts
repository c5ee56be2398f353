/** The names that users write and read. They are a public contract. */

export const FIELD_MANAGER = "reroll";
/** For what a person asks for with a command. Feeds pass over our own writes, and must not pass over these. */
export const COMMAND_FIELD_MANAGER = "reroll-command";
export const BUNDLE_FIELD_MANAGER = "reroll-bundle";
export const KEY_SECRET = "reroll-key";
export const RECORD_KIND = "WorkloadRecord";
export const SOURCE_RECORD_KIND = "SourceRecord";
export const BUNDLE = { apiVersion: "reroll.dev/v1alpha1", kind: "Bundle" } as const;
/** On an object that its owner keeps, in place of an owner reference: `KIND.GROUP/NAME`. */
export const KEPT_BY = "owner.reroll.dev/kept-by";

/** Written by users. */
export const ENABLED = "reroll.dev/enabled";
export const DEPENDS_ON = "reroll.dev/depends-on";
export const EXCLUDE = "reroll.dev/exclude";
export const IGNORE = "reroll.dev/ignore";
export const ALLOW_NAMESPACES = "reroll.dev/allow-namespaces";
export const SETTLE = "reroll.dev/settle";
export const MAX_IN_FLIGHT = "reroll.dev/max-in-flight";
export const WAVES = "reroll.dev/waves";
/** A label of the pod template or the namespace. On a source, it says whether that may be copied. */
export const PIN = "reroll.dev/pin";
/** Each gate names its own annotations. */
export const STRATEGY = "reroll.dev/strategy";

/** Pod-template annotations that a roll writes. */
export const CONFIG_HASH = "reroll.dev/config-hash";
export const CAUSE = "reroll.dev/cause";
export const ROLLED_AT = "reroll.dev/rolled-at";
/** On an Event: the traces of the changes that it is about. */
export const TRACE = "reroll.dev/trace";
/** What `CAUSE` has for a forced restart, after any sources that had changed. */
export const BY_FORCE = "reroll sync --force";
export const BY_UNDO = "reroll undo";
export const ROLL_ANNOTATIONS = [CONFIG_HASH, CAUSE, ROLLED_AT];

/** The label of a pin, with its revision's UID. */
export const PIN_OF = "reroll.dev/pin-of";

/** Marks a pinned workload's roll in a place that `kubectl replace` wipes, and `kubectl rollout undo` does not. */
export const PIN_ROLLED = "pin.reroll.dev/rolled";

/** Labels of a WorkloadRecord: its workload's UID, its state unless that is fresh, and when something is due for it. */
export const RECORD_OF = "reroll.dev/record-of";
export const STATE = "reroll.dev/state";
export const DUE = "reroll.dev/due";
/** On a WorkloadRecord whose roll has a slot, or waits for one under the installation's caps. */
export const SLOT = "reroll.dev/slot";
/** On a WorkloadRecord which has it that a node may keep a replaced source. */
export const NODE_COPIES = "reroll.dev/node-copies";
/** On the record of an object whose pods an operator makes. */
export const POD_OWNER = "reroll.dev/pod-owner";

export function isKeptByBundle(annotations: Record<string, string>): boolean {
  return annotations[KEPT_BY]?.startsWith(`${BUNDLE.kind}.reroll.dev/`) ?? false;
}

/** Whether a label or an annotation is ours or looks meant for us, as `reroll.io/enabled` does. */
export function isAddressedToUs(key: string): boolean {
  return /^reroll(\.[a-z]+)?\//i.test(key);
}
