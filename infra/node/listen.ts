import { createServer } from "node:http";
import { isIPv4 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Hono } from "hono";
import { errorCode, RerollError } from "../../shared/errors.ts";
import { SECOND } from "../../shared/time.ts";

export interface Listener {
  url: string;
  /** Takes no more requests, and resolves when those in hand are answered. */
  close(): Promise<void>;
}

/** A host name other than `localhost` could resolve to anything, so it does not count. */
export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || (isIPv4(host) && host.startsWith("127."));
}

export async function listen(app: Hono, host: string, port: number): Promise<Listener> {
  const server = createServer(getRequestListener(app.fetch));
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
    url: `http://${host.includes(":") ? `[${host}]` : host}:${typeof address === "object" ? address?.port : port}`,
    close: () => new Promise((resolve) => server.close(() => resolve())),
  };
}
