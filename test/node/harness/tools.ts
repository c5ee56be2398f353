import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { machine } from "node:os";
import { delimiter, join } from "node:path";
import { KUBERNETES_VERSION } from "../../local/releases.ts";
import { cached } from "./cache.ts";
import { run } from "./commands.ts";

const FROM_CONDA = [
  `kubernetes-server=${KUBERNETES_VERSION}`,
  `kubernetes-client=${KUBERNETES_VERSION}`,
  "kubernetes-helm",
  "etcd",
  "crun",
  "coredns",
];

const FROM_DEBIAN = [
  "buildah",
  "busybox-static",
  "containerd",
  "containernetworking-plugins",
  "iproute2",
  "nftables",
];

export const SERVERS = ["nginx", "prometheus"];

export interface Tools {
  /** The unpacked Debian packages. */
  debian: string;
  /** Finds every program. */
  env: NodeJS.ProcessEnv;
}

/** Resolves to the prefix that holds the packages. */
export async function condaPackages(name: string, specs: string[]): Promise<string> {
  const create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"];
  const folder = await cached(name, specs, (into, place) =>
    run([...create, `--prefix=${into}/env`, `--relocate-prefix=${place}/env`, ...specs]),
  );
  return join(folder, "env");
}

/** Unpacks the packages, and what the host lacks for them. Nothing is installed, and apt's own lists stay. */
export function debianPackages(names: string[]): Promise<string> {
  return cached("debian", names, async (into) => {
    const state = join(into, "apt");
    for (const each of ["lists", "archives"]) mkdirSync(join(state, each, "partial"), { recursive: true });
    const settings = [`Dir::State::lists=${state}/lists`, `Dir::Cache=${state}`, "APT::Sandbox::User=root"];
    const apt = ["apt-get", "--yes", ...settings.flatMap((setting) => ["-o", setting])];
    await run([...apt, "update"]);
    await run([...apt, "install", "--download-only", "--reinstall", "--no-install-recommends", ...names]);
    for (const file of readdirSync(join(state, "archives")).filter((name) => name.endsWith(".deb"))) {
      await run(["dpkg", "--extract", join(state, "archives", file), into]);
    }
    rmSync(state, { recursive: true });
  });
}

export async function installTools(): Promise<Tools> {
  const conda = await condaPackages("kubernetes", FROM_CONDA);
  const debian = await debianPackages(FROM_DEBIAN);
  const inDebian = (folders: string[]): string[] => folders.map((folder) => join(debian, folder));
  const programs = [join(conda, "bin"), ...inDebian(["usr/bin", "usr/sbin", "bin", "sbin"])];
  const libraries = inDebian([`usr/lib/${machine()}-linux-gnu`, `lib/${machine()}-linux-gnu`]);
  return {
    debian,
    env: {
      ...process.env,
      PATH: [...programs, process.env.PATH].join(delimiter),
      LD_LIBRARY_PATH: libraries.join(delimiter),
    },
  };
}
