import { Hono } from "hono";
import { describeError } from "../errors.ts";
import { requireToken, type Tokens } from "./auth.ts";
import { Problem } from "./problem.ts";
import { type Handlers, type Observers, type Queue, receive } from "./receive.ts";

/** One of reroll's functions: its handlers for the events at `POST /`, and any routes of its own. */
export interface EventFunction {
  handlers?: Handlers;
  routes?: Hono;
}

export interface ServerOptions extends Observers, Partial<Queue> {
  /** Demanded on every POST. */
  tokens?: Tokens | undefined;
  /** What `/readyz` is waiting for. */
  notReady?: () => string | undefined;
  scrape?: () => Promise<Response>;
  /** Awaited at the end of every POST. */
  beforeAnswer?: (() => Promise<unknown>) | undefined;
}

/** Puts any number of functions behind one set of routes. */
export function serverApp(functions: EventFunction[], options: ServerOptions): Hono {
  const { log, tokens, notReady, scrape, beforeAnswer } = options;
  const app = new Hono();
  app.get("/healthz", (c) => c.text("ok\n"));
  app.get("/readyz", (c) => {
    const reason = notReady?.();
    if (reason) throw new Problem(503, reason);
    return c.text("ok\n");
  });
  if (scrape) app.get("/metrics", scrape);

  if (functions.length > 0) {
    if (tokens) app.post("*", requireToken(tokens));
    if (beforeAnswer)
      app.post("*", async (_c, next) => {
        await next();
        await beforeAnswer();
      });
    const tables = functions.map(({ handlers = {} }) => handlers);
    app.post("/", (c) => receive(c.req.raw, tables, options));
    for (const { routes } of functions) if (routes) app.route("/", routes);
    const paths = new Set(
      app.routes.filter(({ method, path }) => method === "POST" && path !== "/*").map(({ path }) => path),
    );
    for (const path of paths) {
      // The CloudEvents webhook handshake. It consents to deliveries, and authenticates nobody.
      app.options(path, (c) => {
        const origin = c.req.header("webhook-request-origin");
        const consent = origin
          ? { "webhook-allowed-origin": origin, "webhook-allowed-rate": "*" }
          : undefined;
        return c.body(null, 200, { allow: "POST, OPTIONS", ...consent });
      });
      app.on(["GET", "PUT", "PATCH", "DELETE"], path, () => new Problem(405, "Use POST.").toResponse());
    }
  }

  app.notFound(() => new Problem(404, "No such route, or its function does not run here.").toResponse());
  app.onError((error) => {
    if (!(error instanceof Problem)) log.error("Could not handle a request", { error: describeError(error) });
    else if (error.status === 401) log.warn("Refused a request that has no valid token or signature");
    return Problem.from(error).toResponse();
  });
  return app;
}
