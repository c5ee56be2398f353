import { setFlagsFromString } from "node:v8";

/** Left to itself on a large machine, V8 lets garbage pile up to several times what is in use. */
export function keepHeapSmall(): void {
  for (const flag of ["--heap-growing-percent=10", "--semi-space-growth-factor=1"]) setFlagsFromString(flag);
}
