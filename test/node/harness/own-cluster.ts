import { writeFileSync } from "node:fs";
import { findBinaries } from "../../local/binaries.ts";
import { run } from "./commands.ts";
import { unpackReleased } from "./released.ts";
import { RUN_LABEL, type Target, type TestRun, targetVariable } from "./target.ts";

export interface OwnCluster extends Pick<Target, "image" | "releasedImage" | "appImages"> {
  context: string;
  kubeconfig?: string;
}

/** Runs `command` against one context, and then removes all that the run made there. */
export async function onOwnCluster(testRun: TestRun, own: OwnCluster, command: string[]): Promise<void> {
  const { context, kubeconfig, ...images } = own;
  const programs = await findBinaries(["kubectl", "helm"]);
  const from = [`--context=${context}`, ...(kubeconfig ? [`--kubeconfig=${kubeconfig}`] : [])];
  const config = await run([programs.kubectl, "config", "view", "--minify", "--flatten", ...from]);
  writeFileSync(testRun.kubeconfig, config, { mode: 0o600 });
  if (images.releasedImage) await unpackReleased(testRun.folder);

  const kubectl = [
    programs.kubectl,
    `--kubeconfig=${testRun.kubeconfig}`,
    `--cache-dir=${testRun.folder}/kubectl`,
  ];
  await run([...kubectl, "get", "--raw=/version", "--request-timeout=30s"]);
  const variables = {
    KUBECONFIG: testRun.kubeconfig,
    ...targetVariable({ ...testRun, ...programs, ...images }),
  };
  try {
    await run(command, { env: { ...process.env, ...variables }, show: true });
  } finally {
    console.error(`Removing the tests' objects from ${context}…`);
    const remove = (kinds: string, selector: string): Promise<string> =>
      run([...kubectl, "delete", kinds, `--selector=${selector}`, "--timeout=5m"], { cleanUp: true });
    await remove("clusterrolebindings,clusterroles,crds", `app.kubernetes.io/instance=reroll-${testRun.run}`);
    await remove("namespaces", `${RUN_LABEL}=${testRun.run}`);
  }
}
