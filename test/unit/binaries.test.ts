import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { findBinaries } from "../local/binaries.ts";
import { serve } from "../support/servers.ts";

const arch = process.arch === "x64" ? "amd64" : process.arch;
const script = (output) => `#!/bin/sh\necho ${output}\n`;
const run = (path) => execFileSync(path, { encoding: "utf8" }).trim();
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** A machine with nothing on it, and a local file server that is laid out like the projects' release sites. */
async function machine() {
  const folder = mkdtempSync(join(tmpdir(), "reroll-binaries-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const put = (path, content) => {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, { mode: 0o755 });
  };
  const archive = (member) => {
    put(`staging/${member}`, script("downloaded"));
    return execFileSync("tar", ["-czf", "-", "-C", join(folder, "staging"), member]);
  };
  const [etcdName, helmName] = [`etcd-v3.5.21-linux-${arch}`, `helm-v4.2.0-linux-${arch}.tar.gz`];
  const [etcd, helm] = [archive(`${etcdName}/etcd`), archive(`linux-${arch}/helm`)];
  const apiServer = `/kubernetes/v1.34.3/bin/linux/${arch}/kube-apiserver`;
  const files = {
    [apiServer]: script("downloaded"),
    [`${apiServer}.sha256`]: sha256(script("downloaded")),
    [`/etcd/v3.5.21/${etcdName}.tar.gz`]: etcd,
    "/etcd/v3.5.21/SHA256SUMS": `${"0".repeat(64)}  other.zip\n${sha256(etcd)}  ${etcdName}.tar.gz\n`,
    [`/helm/${helmName}`]: helm,
    [`/helm/${helmName}.sha256sum`]: `${sha256(helm)}  ${helmName}\n`,
  };
  const { url } = await serve(
    (request, response) => response.writeHead(files[request.url] ? 200 : 404).end(files[request.url]),
    onTestFinished,
  );
  const sites = { kubernetes: `${url}/kubernetes`, etcd: `${url}/etcd`, helm: `${url}/helm` };
  const env = {
    PATH: join(folder, "path"),
    KUBEBUILDER_ASSETS: join(folder, "assets"),
    REROLL_CACHE_DIR: join(folder, "cache"),
  };
  return {
    folder,
    put,
    files,
    apiServer,
    find: async (...programs) => Object.values(await findBinaries(programs, env, sites)).map(run),
  };
}

describe.skipIf(process.platform !== "linux")("binaries", () => {
  test("come from KUBEBUILDER_ASSETS first, and then from PATH", async () => {
    const { put, find } = await machine();
    put("assets/etcd", script("assets"));
    put("path/etcd", script("path"));
    put("path/kube-apiserver", script("path"));
    expect(await find("etcd", "kube-apiserver")).toEqual(["assets", "path"]);
  });

  test.for(["micromamba", "mamba", "conda"])("come from conda-forge through %s, once", async (tool) => {
    const { folder, put, find } = await machine();
    put("package/bin/etcd", script("conda"));
    put(`path/${tool}`, `#!/bin/sh\necho "$@" >> ${folder}/calls\n/bin/cp -r ${folder}/package "$4"\n`);
    expect([await find("etcd"), await find("etcd")]).toEqual([["conda"], ["conda"]]);
    expect(readFileSync(join(folder, "calls"), "utf8")).toMatch(
      /^create .* --override-channels --channel conda-forge etcd.*\n$/,
    );
  });

  test("are downloaded when conda fails, and then kept", async () => {
    const { put, files, find } = await machine();
    put("path/conda", "#!/bin/sh\nexit 1\n");
    expect(await find("etcd", "kube-apiserver", "helm")).toEqual(Array(3).fill("downloaded"));
    for (const path of Object.keys(files)) delete files[path];
    expect(await find("etcd")).toEqual(["downloaded"]);
  });

  test("are not kept when the checksum differs", async () => {
    const { folder, files, apiServer, find } = await machine();
    files[apiServer] = script("tampered");
    await expect(find("kube-apiserver")).rejects.toThrow(/does not match its published checksum/);
    expect(readdirSync(join(folder, "cache/kubernetes-1.34.3/bin"))).toEqual([]);
  });

  test("that cannot be had get advice", async () => {
    await expect((await machine()).find("kubectl")).rejects.toThrow(/HTTP 404.*Install micromamba/);
  });
});
