import { secret, workload } from "./manifests.ts";
import { nextSecond } from "./space.ts";
import { db } from "./stages.ts";

export const UNTRACKED = { annotations: {} };
export const OPTIONAL = { env: [], envFrom: [{ secretRef: { name: "db", optional: true } }] };
export const remember = async () => {};

/** A namespace whose node has the Secret `db` for the workload `first`. */
export async function holding(cluster, options, immutable = true) {
  const space = await cluster.space();
  await space.run({ ...db(), immutable }, workload("first", options));
  await nextSecond();
  return space;
}

export async function remake(space, password = "two", more = {}) {
  await space.delete("secret/db");
  await space.create(secret("db", { password, other: "x", ...more }));
  await nextSecond();
}

export async function releaseImage(space, id, image) {
  await space.setImage(id, image);
  await space.rolledOut(id);
}
