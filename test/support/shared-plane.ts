import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { startControlPlane } from "../local/control-plane.ts";
import { waitFor } from "../local/processes.ts";

/** The control plane that this process's last borrower gave back. Its watchdogs end it with the process. */
let spare = null;

/** etcd's default for `--max-txn-ops`. */
const OPERATIONS_AT_ONCE = 128;
const EVERY_OBJECT = { key: btoa("/registry/"), range_end: btoa("/registry0"), keys_only: true };
/** Kubernetes fills its own namespaces in its own time. */
const SYSTEM_OBJECT = /\/kube-(system|public|node-lease)\//;

async function etcd(plane, call, body) {
  const response = await fetch(`${plane.etcd}/v3/kv/${call}`, { method: "POST", body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`etcd refused a ${call}: ${await response.text()}`);
  return response.json();
}

/** Oldest first, so that a namespace or an owner comes before what it holds. */
async function keysMadeAfter(plane, revision) {
  const order = { sort_target: "CREATE", sort_order: "ASCEND" };
  const { kvs = [] } = await etcd(plane, "range", {
    ...EVERY_OBJECT,
    ...order,
    min_create_revision: revision + 1,
  });
  return kvs.map(({ key }) => atob(key)).filter((key) => !SYSTEM_OBJECT.test(key));
}

/**
 * Deletes in etcd itself. Through the API, the namespace controller would spend seconds of CPU on each
 * namespace, and finalizers would keep objects in the next borrower's sight.
 */
function deleteMadeAfter(plane, revision) {
  // A controller may make one more object before it hears of the deletions.
  return waitFor("the control plane to be empty", async () => {
    const keys = await keysMadeAfter(plane, revision);
    const deletions = keys.map((key) => ({ request_delete_range: { key: btoa(key) } }));
    while (deletions.length > 0)
      await etcd(plane, "txn", { success: deletions.splice(0, OPERATIONS_AT_ONCE) });
    return keys.length === 0;
  });
}

async function startNew() {
  const plane = await startControlPlane();
  const { header } = await etcd(plane, "range", { ...EVERY_OBJECT, count_only: true });
  return { plane, revision: Number(header.revision), files: readdirSync(plane.folder) };
}

/**
 * Lends a control plane with the default flags. Its `stop` removes every object and file that the borrower
 * made, and keeps it for the next one. Edits to what was there at the start, such as the namespace `default`,
 * are not undone.
 */
export async function borrowControlPlane() {
  const taken = spare;
  spare = null;
  const lent = taken ?? (await startNew());
  const { plane, revision, files } = lent;
  let restarted = false;
  return {
    ...plane,
    restartApiServer(meanwhile) {
      restarted = true;
      return plane.restartApiServer(meanwhile);
    },
    async stop() {
      // The controllers take up to a minute to get over a restart, or over a kind that has gone.
      const isCrd = (key) => key.includes("/customresourcedefinitions/");
      if (spare || restarted || (await keysMadeAfter(plane, revision)).some(isCrd)) return plane.stop();
      await deleteMadeAfter(plane, revision);
      for (const name of readdirSync(plane.folder))
        if (!files.includes(name)) rmSync(join(plane.folder, name), { recursive: true });
      spare = lent;
    },
  };
}
