import { spawnSync } from "node:child_process";
import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  mkdtempSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { download, KUBERNETES_VERSION, type Program, RELEASE_SITES, type ReleaseSites } from "./releases.ts";

export const CONTROL_PLANE = ["etcd", "kube-apiserver", "kube-controller-manager"] as const;

const CONDA_PACKAGES: Record<Program, string> = {
  etcd: "etcd",
  "kube-apiserver": `kubernetes-server=${KUBERNETES_VERSION}`,
  "kube-controller-manager": `kubernetes-server=${KUBERNETES_VERSION}`,
  kubectl: `kubernetes-client=${KUBERNETES_VERSION}`,
  helm: "kubernetes-helm",
};

export function findIn(folders: string[], name: string): string | undefined {
  return folders
    .map((folder) => resolve(folder, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return statSync(path).isFile();
      } catch {
        return false;
      }
    });
}

/** Installs beside the final place and then renames, so that an interrupted install is never taken for whole. */
function installWithConda(conda: string, spec: string, prefix: string, env: NodeJS.ProcessEnv): void {
  console.error(`Installing ${spec} from conda-forge…`);
  const scratch = mkdtempSync(`${prefix}.partial-`);
  const args = [
    "create",
    "--yes",
    "--prefix",
    join(scratch, "env"),
    "--override-channels",
    "--channel",
    "conda-forge",
    spec,
  ];
  // Its progress bars suit a terminal only.
  const { status } = spawnSync(conda, process.stderr.isTTY ? args : [...args, "--quiet"], {
    env,
    stdio: ["ignore", 2, 2],
  });
  if (status !== 0) console.error(`${conda} could not install ${spec}.`);
  else if (!existsSync(prefix)) renameSync(join(scratch, "env"), prefix);
  rmSync(scratch, { recursive: true, force: true });
}

/**
 * Finds each program in `KUBEBUILDER_ASSETS`, on PATH or in the cache. A missing one is put into the
 * cache from conda-forge, or else from its project's own releases.
 */
export async function findBinaries<P extends Program>(
  programs: readonly P[],
  env: NodeJS.ProcessEnv = process.env,
  sites: ReleaseSites = RELEASE_SITES,
): Promise<Record<P, string>> {
  const path = (env.PATH ?? "").split(delimiter).filter(Boolean);
  const root = env.REROLL_CACHE_DIR || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "reroll");
  const cache = resolve(root, `kubernetes-${KUBERNETES_VERSION}`);
  const conda = ["micromamba", "mamba", "conda"].map((name) => findIn(path, name)).find(Boolean);

  const found: Partial<Record<P, string>> = {};
  for (const program of programs) {
    const spec = CONDA_PACKAGES[program];
    const prefix = join(cache, spec.replace(/=.*/, ""));
    const folders = [
      ...(env.KUBEBUILDER_ASSETS ? [env.KUBEBUILDER_ASSETS] : []),
      ...path,
      join(prefix, "bin"),
      join(cache, "bin"),
    ];
    if (!findIn(folders, program)) {
      mkdirSync(join(cache, "bin"), { recursive: true });
      if (conda) installWithConda(conda, spec, prefix, env);
    }
    found[program] = findIn(folders, program) ?? (await download(program, join(cache, "bin"), sites));
  }
  return found as Record<P, string>;
}
