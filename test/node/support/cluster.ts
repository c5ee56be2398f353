import { text } from "node:stream/consumers";
import { findConnection } from "../../../infra/node/connection.ts";
import { nodeTransport } from "../../../infra/node/transport.ts";
import { sleep } from "../../../shared/time.ts";
import { waitFor } from "../../local/processes.ts";
import { pathOf } from "../../support/plane.ts";
import { runTool } from "../../support/tool.ts";
import type { Target } from "../harness/target.ts";

if (!process.env.REROLL_TEST_TARGET) throw new Error("Run these tests with `npm run test:node`.");

export const target: Target = JSON.parse(process.env.REROLL_TEST_TARGET);

const transport = await nodeTransport(await findConnection({ kubeconfig: target.kubeconfig }, {}));

/** As `waitFor`, at the pace of real pods. */
export function until(what, check) {
  return waitFor(what, async () => (await check()) || sleep(400).then(() => false), 150_000);
}

/** The cluster under test, as its administrator sees it. Writes go under the field manager `tester`. */
export const cluster = {
  /** Resolves to the answer's JSON, or to its text if it is a log. */
  async request(method, path, body, { manager = "tester", type = "application/merge-patch+json" } = {}) {
    const headers = { "user-agent": manager, "content-type": method === "PATCH" ? type : "application/json" };
    const request = { method, path, headers, body: body && JSON.stringify(body), timeout: 60_000 };
    const response = await transport.send(request);
    const answer = await text(response.body);
    if (response.status >= 300) {
      throw Object.assign(new Error(`${method} ${path}: ${answer}`), { code: response.status });
    }
    return /\/log(\?|$)/.test(path) ? answer : JSON.parse(answer);
  },

  create: (object) => cluster.request("POST", pathOf(object), object),

  /** Runs kubectl or helm. */
  tool(program, args, input = "") {
    const caches = { KUBECACHEDIR: `${target.folder}/kubectl`, HELM_CACHE_HOME: `${target.folder}/helm` };
    const env = { ...process.env, ...caches, KUBECONFIG: target.kubeconfig };
    return runTool(target[program], args, env, input);
  },
};
