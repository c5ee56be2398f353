import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";

// The other tools that write to a workload.

export const NO_ANNOTATIONS = { spec: { template: { metadata: { annotations: null } } } };

/** Plays the operator of the Deployment `app`: whenever `undo` gives a patch for it, that is applied. */
export async function operate(space, undo, onTestFinished) {
  const operator = { writes: 0 };
  const listener = async (object) => {
    const { namespace, name, resourceVersion } = object.metadata;
    const patch = namespace === space.name && name === "app" && undo(object);
    if (!patch) return;
    // An undo that comes before reroll has recorded its roll may have that repeated.
    await space.marked("app", "rolling");
    const conditional = { ...patch, metadata: { ...patch.metadata, resourceVersion } };
    // A conflict means a newer version, which comes here too.
    space.patch("app", conditional, { manager: "shop-operator" }).then(
      () => operator.writes++,
      () => {},
    );
  };
  space.cluster.listeners.add(listener);
  onTestFinished(() => space.cluster.listeners.delete(listener));
  listener(await space.get("app"));
  return operator;
}

/** kubectl reads each object's version and then writes, so a controller's status update in between makes it a conflict. */
export const kubectlReplace = (space, objects) =>
  space
    .kubectl(["replace", "-f", "-"], JSON.stringify({ apiVersion: "v1", kind: "List", items: objects }))
    .catch((error) =>
      error.message.includes("(Conflict)") ? kubectlReplace(space, objects) : Promise.reject(error),
    );

/** Installs or upgrades the Helm release `app`, from a chart of these objects. */
export function helmUpgrade(space, objects, ...flags) {
  const chart = join(space.cluster.plane.folder, space.name);
  mkdirSync(join(chart, "templates"), { recursive: true });
  writeFileSync(join(chart, "Chart.yaml"), stringify({ apiVersion: "v2", name: "app", version: "1.0.0" }));
  writeFileSync(join(chart, "templates/all.yaml"), objects.map((object) => stringify(object)).join("---\n"));
  return space.cluster.tool("helm", ["upgrade", "--install", "app", chart, "-n", space.name, ...flags]);
}
