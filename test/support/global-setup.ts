import { CONTROL_PLANE, findBinaries } from "../local/binaries.ts";

/** Fetches the binaries once, before the test files look for them side by side. */
export default async function setup() {
  await findBinaries([...CONTROL_PLANE, "kubectl", "helm"]);
}
