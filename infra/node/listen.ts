import { createServer, type RequestListener, type Server } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { isIPv4 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Hono } from "hono";
import { describeError, errorCode, RerollError } from "../../shared/errors.ts";
import type { Logger } from "../../shared/log.ts";
import { SECOND } from "../../shared/time.ts";
import type { Certificates } from "./certificates.ts";

export interface Listener {
  url: string;
  /** Takes no more requests, and resolves when those in hand are answered. */
  close(): Promise<void>;
}

/** A host name other than `localhost` could resolve to anything, so it does not count. */
export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || (isIPv4(host) && host.startsWith("127."));
}

/** Each new connection gets the latest certificate. One that cannot be read leaves the last in place. */
async function secureServer(
  listener: RequestListener,
  certificates: Certificates,
  log: Logger,
): Promise<Server> {
  const server = createSecureServer(await certificates.read(), listener);
  const renew = (): Promise<void> =>
    certificates
      .read()
      .then((identity) => server.setSecureContext(identity))
      .catch((error: unknown) =>
        log.warn("Could not renew the certificate", { error: describeError(error) }),
      );
  const timer = setInterval(renew, certificates.interval);
  return server.on("close", () => clearInterval(timer));
}

export async function listen(
  app: Hono,
  host: string,
  port: number,
  log: Logger,
  certificates?: Certificates,
): Promise<Listener> {
  const listener = getRequestListener(app.fetch);
  const server = certificates ? await secureServer(listener, certificates, log) : createServer(listener);
  // Longer than senders keep an idle connection, so that they close it and none is cut as it is reused.
  server.keepAliveTimeout = 95 * SECOND;
  server.on("request", (_request, response) =>
    response.on("close", () => server.listening || server.closeIdleConnections()),
  );
  await new Promise<void>((resolve, reject) => {
    server.once("error", (error) => {
      const cause = errorCode(error) === "EADDRINUSE" ? "the port is in use" : errorCode(error);
      reject(
        new RerollError(`Cannot listen on ${host}:${port} (${cause}). Choose another --port or --host.`),
      );
    });
    server.listen(port, host, resolve);
  });
  const address = server.address();
  return {
    url: `${certificates ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${typeof address === "object" ? address?.port : port}`,
    close: () => new Promise((resolve) => server.close(() => resolve())),
  };
}
