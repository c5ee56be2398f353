import { createHash, timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { Problem } from "./problem.ts";

/** Hashing first makes the lengths equal, so the comparison tells nothing of the token's either. */
function sameToken(a: string, b: string): boolean {
  const hash = (text: string): Uint8Array => createHash("sha256").update(text).digest();
  return timingSafeEqual(hash(a), hash(b));
}

/** Demands the token as a bearer header or, for senders that can set no header, as `?access_token=`. */
export function requireToken(token: string): MiddlewareHandler {
  return async (c, next) => {
    const inHeader = /^bearer +(\S+)$/i.exec(c.req.header("authorization")?.trim() ?? "")?.[1];
    const given = [inHeader, c.req.query("access_token")];
    if (given.some((each) => each && sameToken(each, token))) return next();
    throw new Problem(401, "Send this server's REROLL_AUTH_TOKEN as a bearer token.");
  };
}
