/** The names that users write and read. They are a public contract. */

export const FIELD_MANAGER = "reroll";
export const KEY_SECRET = "reroll-key";

/** Written by users. */
export const ENABLED = "reroll.dev/enabled";
export const DEPENDS_ON = "reroll.dev/depends-on";
export const EXCLUDE = "reroll.dev/exclude";
export const IGNORE = "reroll.dev/ignore";

/** Pod-template annotations that a roll writes. */
export const CONFIG_HASH = "reroll.dev/config-hash";
export const CAUSE = "reroll.dev/cause";
export const ROLLED_AT = "reroll.dev/rolled-at";

/** Workload labels that mark unfinished work. */
export const PENDING = "reroll.dev/pending";
export const ROLLING = "reroll.dev/rolling";
export const HELD = "reroll.dev/held";
