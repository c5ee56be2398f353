import http from "node:http";
import https from "node:https";
import { errorCode } from "../../shared/errors.ts";

/** Sends one request. `options.timeout` limits silence, also in the middle of the answer's body. */
export function httpRequest(
  url: URL,
  options: https.RequestOptions,
  body?: string,
): Promise<http.IncomingMessage> {
  return new Promise((resolve, reject) => {
    let response: http.IncomingMessage | undefined;
    // Go, and so Kubernetes, trusts each certificate that it is given. Node by itself trusts only a root.
    const trusting = { ...options, allowPartialTrustChain: Boolean(options.ca) };
    const request = (url.protocol === "https:" ? https : http).request(url, trusting, (answer) => {
      response = answer;
      resolve(answer);
    });
    request.on("timeout", () =>
      (response ?? request).destroy(Object.assign(new Error("timeout"), { code: "ETIMEDOUT" })),
    );
    request.on("error", (error) => {
      // The server may have closed a kept-alive connection just as we took it.
      const stale = !response && request.reusedSocket && errorCode(error) === "ECONNRESET";
      if (stale && options.method === "GET") resolve(httpRequest(url, options, body));
      else reject(error);
    });
    // Node leaves the length out for some methods, DELETE among them.
    if (body !== undefined) request.setHeader("content-length", Buffer.byteLength(body));
    request.end(body);
  });
}
