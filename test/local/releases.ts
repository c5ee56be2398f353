import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, createWriteStream, mkdtempSync, renameSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { SingleBar } from "cli-progress";
import { errorCode, RerollError } from "../../shared/errors.ts";

export type Program = "etcd" | "kube-apiserver" | "kube-controller-manager" | "kubectl" | "helm";

export const KUBERNETES_VERSION = "1.34.3";
const ETCD_VERSION = "3.5.21";
const HELM_VERSION = "4.2.0";

export const RELEASE_SITES = {
  kubernetes: "https://dl.k8s.io/release",
  etcd: "https://github.com/etcd-io/etcd/releases/download",
  helm: "https://get.helm.sh",
};
export type ReleaseSites = typeof RELEASE_SITES;

interface Release {
  url: string;
  checksums: string;
  /** The program's path inside the archive, if it is one. */
  member?: string;
}

const OTHERWISE = "Install micromamba, or put the program in KUBEBUILDER_ASSETS or on PATH.";

function releaseOf(program: Program, sites: ReleaseSites): Release {
  const arch = process.arch === "x64" ? "amd64" : process.arch;
  const os = process.platform;
  if (program === "helm") {
    const url = `${sites.helm}/helm-v${HELM_VERSION}-${os}-${arch}.tar.gz`;
    return { url, checksums: `${url}.sha256sum`, member: `${os}-${arch}/helm` };
  }
  if (os !== "linux" && program !== "kubectl")
    throw new RerollError(`${program} is downloaded for Linux only. ${OTHERWISE}`);
  if (program === "etcd") {
    const [folder, name] = [`${sites.etcd}/v${ETCD_VERSION}`, `etcd-v${ETCD_VERSION}-linux-${arch}`];
    return { url: `${folder}/${name}.tar.gz`, checksums: `${folder}/SHA256SUMS`, member: `${name}/etcd` };
  }
  const url = `${sites.kubernetes}/v${KUBERNETES_VERSION}/bin/${os}/${arch}/${program}`;
  return { url, checksums: `${url}.sha256` };
}

async function get(url: string): Promise<Response> {
  const response = await fetch(url).catch((error: unknown) => errorCode(error) ?? "no answer");
  if (typeof response !== "string" && response.ok) return response;
  const cause = typeof response === "string" ? response : `HTTP ${response.status}`;
  throw new RerollError(`Cannot download ${url} (${cause}). ${OTHERWISE}`);
}

/** Resolves to the SHA-256 of what was saved. */
async function save(url: string, path: string): Promise<string> {
  const response = await get(url);
  const hash = createHash("sha256");
  const bar = new SingleBar({
    format: `Downloading ${basename(url)} {bar} {percentage}%`,
    noTTYOutput: true,
  });
  bar.start(Number(response.headers.get("content-length")), 0);
  try {
    await pipeline(async function* () {
      for await (const chunk of response.body ?? []) {
        hash.update(chunk);
        bar.increment(chunk.length);
        yield chunk;
      }
    }, createWriteStream(path));
  } catch (error) {
    throw new RerollError(`The download of ${url} broke off (${errorCode(error)}). Run the command again.`);
  } finally {
    bar.stop();
  }
  return hash.digest("hex");
}

/** Puts a program into `folder`, only if it matches the checksum that its project publishes. */
export async function download(program: Program, folder: string, sites: ReleaseSites): Promise<string> {
  const { url, checksums, member } = releaseOf(program, sites);
  const lines = (await (await get(checksums)).text()).split("\n").map((line) => line.trim().split(/\s+\*?/));
  const expected = lines.find(([, name]) => name === undefined || name === basename(url))?.[0];
  const scratch = mkdtempSync(join(folder, "partial-"));
  try {
    const file = join(scratch, "download");
    if ((await save(url, file)) !== expected) {
      throw new RerollError(`${url} does not match its published checksum, and was not kept. ${OTHERWISE}`);
    }
    if (member) execFileSync("tar", ["-xzf", file, "-C", scratch, member]);
    const result = member ? join(scratch, member) : file;
    chmodSync(result, 0o755);
    renameSync(result, join(folder, program));
    return join(folder, program);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
