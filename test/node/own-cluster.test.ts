import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "vitest";
import { RUN_LABEL } from "./harness/target.ts";
import { cluster, target } from "./support/cluster.ts";

/** Runs the harness again, with the cluster under test as the user's own. */
function harness(args) {
  const folder = mkdtempSync(join(target.folder, "nested-"));
  const env = {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    TMPDIR: folder,
    KUBECONFIG: target.kubeconfig,
  };
  return new Promise((resolve) => {
    execFile(process.execPath, ["dist/test/node.js", ...args], { env }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, output: stdout + stderr, files: readdirSync(folder) }),
    );
  });
}

describe.concurrent("pointed at a cluster of the user's", () => {
  test("the suite runs there, and removes what it made", async ({ expect }) => {
    const context = (await cluster.tool("kubectl", ["config", "current-context"])).trim();
    const images = ["--image", target.image, "--app-images", target.appImages.join()];
    const result = await harness(["--context", context, ...images, "helm-upgrade", "-t", "config alone"]);
    expect(result).toEqual({
      code: 0,
      output: expect.stringContaining("1 passed"),
      files: expect.not.arrayContaining([expect.stringMatching(/^reroll-node-/)]),
    });
    const others = (kinds, selector) => cluster.tool("kubectl", ["get", kinds, "-l", selector, "-o", "name"]);
    expect(await others("namespaces", `${RUN_LABEL},${RUN_LABEL}!=${target.run}`)).toBe("");
    const roles = await others(
      "clusterroles,clusterrolebindings",
      `app.kubernetes.io/instance!=reroll-${target.run}`,
    );
    expect(roles).not.toContain("reroll-test-");
  });

  test.for([
    [["--image", "reroll:dev"], "needs both --context and --image"],
    [["--context", "nowhere"], "needs both --context and --image"],
    [["--context", "nowhere", "--image", "reroll"], "--image needs a tag"],
    [["--context", "nowhere", "--image", "reroll:dev", "--app-images", "a:1"], "two different images"],
    [["--context", "nowhere", "--image", "reroll:dev"], "cannot locate context nowhere"],
  ])("%s is refused", async ([args, message], { expect }) => {
    expect(await harness(args)).toEqual({ code: 1, output: expect.stringContaining(message), files: [] });
  });
});
