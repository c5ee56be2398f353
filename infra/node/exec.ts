import { Writable } from "node:stream";
import type { KubeConfig } from "@kubernetes/client-node";
import { RerollError } from "../../shared/errors.ts";
import type { ExecResult } from "../../shared/kube/transport.ts";
import { SECOND } from "../../shared/time.ts";
import type { MakeExec } from "./transport.ts";

const TIMEOUT = 15 * SECOND;
/** Room for the hashes of some 10,000 files. */
const LONGEST_OUTPUT = 4 * 1024 * 1024;

/** Runs a command in a container. Of @kubernetes/client-node, it loads only the part that speaks this protocol. */
export const podExec: MakeExec =
  (server, connectionOptions) =>
  async ({ namespace, pod, container, command }) => {
    const { Exec } = await import("@kubernetes/client-node/dist/exec.js");
    const own = {
      ...(await connectionOptions()),
      handshakeTimeout: TIMEOUT,
      maxPayload: LONGEST_OUTPUT,
      allowPartialTrustChain: true,
    };
    const config: Pick<KubeConfig, "getCurrentCluster" | "applyToHTTPSOptions"> = {
      getCurrentCluster: () => ({ name: "", server, skipTLSVerify: false }),
      applyToHTTPSOptions: async (options) => void Object.assign(options, own),
    };
    let stdout = "";
    const collect = new Writable({
      write(chunk: Buffer, _encoding, done) {
        if (stdout.length < LONGEST_OUTPUT) stdout += chunk.toString();
        done();
      },
    });
    return new Promise<ExecResult>((resolve, reject) => {
      new Exec(config as KubeConfig)
        .exec(namespace, pod, container, command, collect, null, null, false, ({ status }) =>
          resolve({ ok: status === "Success", stdout }),
        )
        .then((socket) => {
          const timer = setTimeout(() => socket.terminate(), TIMEOUT);
          socket.on("close", () => {
            clearTimeout(timer);
            reject(new RerollError("The command did not end."));
          });
        }, reject);
    });
  };
