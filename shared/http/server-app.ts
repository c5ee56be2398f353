import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { describeError } from "../errors.ts";
import type { Logger } from "../log.ts";
import type { FunctionApp, FunctionEnv } from "./event-function.ts";
import { Problem } from "./problem.ts";

const MAX_BODY = 1024 * 1024;

/** Puts any number of functions behind one set of routes. `notReady` says what `/readyz` waits for. */
export function serverApp(
  functions: FunctionApp[],
  log: Logger,
  notReady: () => string | undefined,
): FunctionApp {
  const app = new Hono<FunctionEnv>();
  app.get("/healthz", (c) => c.text("ok\n"));
  app.get("/readyz", (c) => {
    const reason = notReady();
    if (reason) throw new Problem(503, reason);
    return c.text("ok\n");
  });
  if (functions.length > 0) {
    const onError = (): Response => new Problem(413, "The body is over the limit of 1 MiB.").toResponse();
    app.post("/", bodyLimit({ maxSize: MAX_BODY, onError }));
    for (const fn of functions) app.route("/", fn);
    app.post("/", (c) => {
      log.debug("No function here takes this event", { type: c.get("event")?.type.slice(0, 100) });
      return c.body(null, 204);
    });
  }
  app.notFound(() => new Problem(404, "No such route.").toResponse());
  app.onError((error) => {
    if (error instanceof Problem) return error.toResponse();
    log.error("Could not handle an event", { error: describeError(error) });
    return new Problem(503, describeError(error)).toResponse();
  });
  return app;
}
