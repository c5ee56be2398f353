import { setFlagsFromString } from "node:v8";

const FLAGS = ["--heap-growing-percent=10", "--semi-space-growth-factor=1", "--no-maglev"];

/**
 * Left to itself on a large machine, V8 lets garbage pile up to several times what is in use. In a newer Node it also
 * keeps the memory of a second optimising compiler, Maglev.
 */
export function keepHeapSmall(): void {
  for (const flag of FLAGS) setFlagsFromString(flag);
}
