import { RerollError } from "../errors.ts";

const TITLES = {
  400: "Bad Request",
  404: "Not Found",
  413: "Content Too Large",
  415: "Unsupported Media Type",
  503: "Service Unavailable",
} as const;

/** Knative copies an error body into a 1 KiB attribute, as base64. */
const LONGEST_DETAIL = 400;

/** A failure with an HTTP status. 503 asks the sender to try again; the rest are final. */
export class Problem extends RerollError {
  readonly status: keyof typeof TITLES;

  constructor(status: keyof typeof TITLES, detail: string) {
    super(detail);
    this.status = status;
  }

  toResponse(): Response {
    const { status } = this;
    const body = { title: TITLES[status], status, detail: this.message.slice(0, LONGEST_DETAIL) };
    const headers = {
      "content-type": "application/problem+json",
      ...(status === 503 && { "retry-after": "1" }),
    };
    return new Response(JSON.stringify(body), { status, headers });
  }
}
