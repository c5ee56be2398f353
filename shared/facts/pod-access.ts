import type { V1SelfSubjectAccessReview } from "@kubernetes/client-node";
import * as z from "zod";
import type { ApiClient } from "../kube/client.ts";
import type { Reload } from "../policy/reload-setting.ts";
import { once } from "./once.ts";

const REVIEWS = { apiVersion: "authorization.k8s.io/v1", plural: "selfsubjectaccessreviews" };
const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

/** What reroll may do to pods. It is asked beforehand, since an app's own 403 looks like the API server's. */
export class PodAccess {
  readonly #api: ApiClient;
  readonly #answers = new Map<string, Promise<boolean>>();

  constructor(api: ApiClient) {
    this.#api = api;
  }

  mayExec(namespace: string): Promise<boolean> {
    return this.#mayOpen(namespace, "exec");
  }

  /** What a reload of this kind lacks, in words, or `null`. */
  async lacking(namespace: string, reload: Reload): Promise<string | null> {
    const logsIn = reload.how === "http" && reload.login !== undefined;
    if (!this.#api.canExec && (logsIn || reload.how === "signal"))
      return logsIn ? "this host cannot log in to a pod" : "this host cannot send signals";
    const socket = logsIn ? "portforward" : reload.how === "signal" && "exec";
    const [patches, calls] = await Promise.all([
      this.#may(namespace, "patch"),
      socket
        ? this.#mayOpen(namespace, socket)
        : reload.how === "watch" || this.#may(namespace, "create", "proxy"),
    ]);
    if (patches && calls) return null;
    if (!socket)
      return "reroll may not patch pods and use their proxy, which the chart's reload.enabled grants";
    return logsIn
      ? "reroll may not patch pods and forward their ports, which the chart's reload.enabled and reload.logins grant"
      : "reroll may not patch pods and exec in them, which the chart's reload.enabled and reload.signals grant";
  }

  /** A WebSocket is opened with a GET. From Kubernetes 1.35 it takes `create` too. */
  async #mayOpen(namespace: string, subresource: string): Promise<boolean> {
    const verbs = this.#api.canExec ? ["get", "create"] : [];
    const answers = await Promise.all(verbs.map((verb) => this.#may(namespace, verb, subresource)));
    return answers.length > 0 && !answers.includes(false);
  }

  #may(namespace: string, verb: string, subresource?: string): Promise<boolean> {
    const review: V1SelfSubjectAccessReview = {
      spec: { resourceAttributes: { namespace, verb, resource: "pods", subresource } },
    };
    return once(this.#answers, JSON.stringify(review), () =>
      this.#api.create({ resource: REVIEWS }, review, reviewSchema).then(({ status }) => status.allowed),
    );
  }
}
