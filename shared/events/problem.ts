import { utf8 } from "../bytes.ts";
import { describeError, RerollError } from "../errors.ts";

const STATUSES = {
  400: { title: "Bad Request", headers: {} },
  401: { title: "Unauthorized", headers: { "www-authenticate": "Bearer" } },
  404: { title: "Not Found", headers: {} },
  405: { title: "Method Not Allowed", headers: { allow: "POST, OPTIONS" } },
  413: { title: "Content Too Large", headers: {} },
  415: { title: "Unsupported Media Type", headers: {} },
  503: { title: "Service Unavailable", headers: { "retry-after": "1" } },
} as const;

/** Knative copies an error body into a 1 KiB attribute, as base64, and may not survive a longer one. */
const LONGEST_BODY = 768;

/** A failure with an HTTP status. 503 asks the sender to try again; the rest are final. */
export class Problem extends RerollError {
  readonly status: keyof typeof STATUSES;

  constructor(status: keyof typeof STATUSES, detail: string) {
    super(detail);
    this.status = status;
  }

  /** Any other error is taken for one that may pass. Knative's ApiServerSource does not retry a 500. */
  static from(error: unknown): Problem {
    return error instanceof Problem ? error : new Problem(503, describeError(error));
  }

  /** Gives a refusal as a value, so that one bad member does not fail its batch. */
  static caught<T>(work: () => T): T | Problem {
    try {
      return work();
    } catch (error) {
      if (error instanceof Problem) return error;
      throw error;
    }
  }

  /** `extra` members go beyond the limit on the body, so they are only for a sender that asks for them. */
  toResponse(extra: object = {}): Response {
    const { status } = this;
    const { title, headers } = STATUSES[status];
    let detail = this.message.slice(0, LONGEST_BODY);
    while (utf8(JSON.stringify({ title, status, detail })).length > LONGEST_BODY)
      detail = detail.slice(0, -32);
    return new Response(JSON.stringify({ title, status, detail, ...extra }), {
      status,
      headers: { "content-type": "application/problem+json", ...headers },
    });
  }
}
