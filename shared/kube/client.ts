import { JSONParser } from "@streamparser/json";
import getStream from "get-stream";
import pThrottle from "p-throttle";
import * as z from "zod";
import { FairShare } from "../fair-share.ts";
import { tryJson } from "../json.ts";
import { type Metrics, NO_METRICS } from "../metrics.ts";
import { FIELD_MANAGER } from "../names.ts";
import { RetryAfter } from "../retry-after.ts";
import { MINUTE, SECOND } from "../time.ts";
import { ApiError, describeCall, hasStatus, refusal, unless, unreachable, type Verb } from "./api-error.ts";
import type { PatchOperation } from "./patch.ts";
import { PODS, pathOf, type Target } from "./resources.ts";
import type { ApiRequest, ApiResponse, ExecRequest, ExecResult, PodRequest, Transport } from "./transport.ts";

export interface CallOptions {
  query?: Record<string, string | number | undefined>;
  /** Ask for metadata without content. */
  metadataOnly?: boolean;
  /** Do not wait out a 429, which is also how a disruption budget says no. */
  once?: boolean;
  /** Go on where a list was when its token expires. Its later pages then show a later moment. */
  resumable?: boolean;
  /** Reject where the cluster does not serve the kind, in place of finding no object. */
  needsKind?: boolean;
  /** The namespace whose share of the connections it takes, if that is not the target's. */
  lane?: string;
  /** Act as this user. */
  as?: string | undefined;
}

export interface Page<T> {
  items: T[];
  resourceVersion: string;
  /** The `continue` token of the next page, if there is one. */
  next: string | undefined;
}

const METHODS: Record<Verb, string> = {
  get: "GET",
  list: "GET",
  watch: "GET",
  create: "POST",
  patch: "PATCH",
  delete: "DELETE",
};
const REQUEST_TIMEOUT = 15 * SECOND;
const THROTTLE_RETRIES = 3;
const LONGEST_REPLY = 64 * 1024;
const PAGE_SIZE = 50;
const MOST_CALLS = 32;
/** An answer that is longer than this is read and parsed only while it has one of a few places. */
const LARGE_ANSWER = 256 * 1024;
const MOST_LARGE_ANSWERS = 4;

const listSchema = z.object({
  metadata: z.object({ resourceVersion: z.string(), continue: z.string().optional() }),
  items: z.array(z.unknown()).nullable(),
});

/** The few calls that reroll makes, over any transport. Every answer is parsed with a schema. */
export class ApiClient {
  readonly #transport: Transport;
  readonly #metrics: Metrics;
  readonly #turn: (() => unknown) | undefined;
  readonly #calls = new FairShare(MOST_CALLS);
  readonly #largeAnswers = new FairShare(MOST_LARGE_ANSWERS);
  #clockOffset = 0;
  /** A 429 is about the client, and not about one request, so all of them wait. */
  readonly #retryAfter = new RetryAfter(MINUTE);

  /** `qps` limits the requests in each second. 0 is no limit. */
  constructor(transport: Transport, metrics: Metrics = NO_METRICS, qps = 0) {
    // Evenly spaced: a burst at the start of each second is what the limit is meant to prevent.
    this.#turn =
      qps > 0 ? pThrottle({ limit: 1, interval: SECOND / qps, strict: true })(() => undefined) : undefined;
    this.#metrics = metrics;
    this.#transport = transport;
  }

  /** The time by the API server's clock, which wrote the timestamps that it is compared with. */
  now(): number {
    return Date.now() + this.#clockOffset;
  }

  /** Resolves to `undefined` when there is no such object. */
  get<T>(target: Target, schema: z.ZodType<T>, options: CallOptions = {}): Promise<T | undefined> {
    return this.#call("get", target, schema, options).catch((error: unknown) => {
      if (hasStatus(error, 404) && !(options.needsKind && error.noSuchKind)) return undefined;
      throw error;
    });
  }

  /** The first page of a list, or the one that `query.continue` names. */
  async page<T>(target: Target, schema: z.ZodType<T>, options: CallOptions = {}): Promise<Page<T>> {
    const from = (token: string | number | undefined): Promise<z.infer<typeof listSchema>> =>
      this.#call("list", target, listSchema, {
        ...options,
        query: { limit: PAGE_SIZE, ...options.query, continue: token },
      });
    const { metadata, items } = await from(options.query?.continue).catch((error: unknown) => {
      if (options.resumable && hasStatus(error, 410) && error.resumeAt) return from(error.resumeAt);
      throw error;
    });
    const parsed = (items ?? []).map((item) => this.#parse("list", target, schema, item));
    return { items: parsed, resourceVersion: metadata.resourceVersion, next: metadata.continue || undefined };
  }

  async *pages<T>(
    target: Target,
    schema: z.ZodType<T>,
    options: CallOptions = {},
  ): AsyncGenerator<Page<T>, void> {
    let next: string | undefined;
    do {
      const page = await this.page(target, schema, {
        ...options,
        query: { ...options.query, continue: next },
      });
      yield page;
      next = page.next;
    } while (next);
  }

  async list<T>(target: Target, schema: z.ZodType<T>, options: CallOptions = {}): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages(target, schema, options)) items.push(...page.items);
    return items;
  }

  create<T>(target: Target, object: object, schema: z.ZodType<T>, options: CallOptions = {}): Promise<T> {
    return this.#call(
      "create",
      target,
      schema,
      { ...options, query: { fieldManager: FIELD_MANAGER, ...options.query } },
      object,
    );
  }

  patch<T>(
    target: Target,
    patch: PatchOperation[],
    schema: z.ZodType<T>,
    options: CallOptions = {},
  ): Promise<T> {
    const query = { fieldManager: FIELD_MANAGER, ...options.query };
    return this.#call("patch", target, schema, { ...options, query }, patch);
  }

  /** Server-side apply. It takes the fields that the object states from whoever has them. */
  apply<T>(target: Target, object: object, schema: z.ZodType<T>, options: CallOptions): Promise<T> {
    return this.#call(
      "patch",
      target,
      schema,
      { ...options, query: { force: "true", ...options.query } },
      object,
    );
  }

  async delete(target: Target, deleteOptions: object = {}, options: CallOptions = {}): Promise<void> {
    await unless([404], this.#call("delete", target, z.unknown(), options, deleteOptions));
  }

  /**
   * Posts to a pod through the API server, and resolves to the status, or 0 if there was no answer. The answer is the app's,
   * so its body is dropped, and its `Date` or 429 says nothing about the API server.
   */
  async postToPod(call: PodRequest): Promise<number> {
    await this.#turn?.();
    const sentAt = Date.now();
    const { namespace, pod, port, path, tls } = call;
    // The pod proxy drops the header with a login.
    if (call.authorization) {
      const status = (await this.#transport.forward?.(call).catch(() => undefined)) ?? 0;
      this.#metrics.apiCall("create", "pods/portforward", status ? 101 : 0, Date.now() - sentAt);
      return status;
    }
    const proxy = pathOf({
      resource: PODS,
      namespace,
      name: `${tls ? "https:" : ""}${pod}:${port}`,
      subresource: "proxy",
    });
    const request = {
      method: "POST",
      path: proxy + path,
      headers: { "user-agent": FIELD_MANAGER },
      body: "",
      timeout: REQUEST_TIMEOUT,
    };
    const response = await this.#transport.send(request).catch(() => undefined);
    if (response) await getStream(response.body, { maxBuffer: LONGEST_REPLY }).catch(() => undefined);
    this.#metrics.apiCall("create", "pods/proxy", response?.status ?? 0, Date.now() - sentAt);
    return response?.status ?? 0;
  }

  get canExec(): boolean {
    return this.#transport.exec !== undefined;
  }

  /** Resolves to `undefined` if the container cannot be reached. */
  async exec(request: ExecRequest): Promise<ExecResult | undefined> {
    await this.#turn?.();
    const sentAt = Date.now();
    const result = await this.#transport.exec?.(request).catch(() => undefined);
    this.#metrics.apiCall("create", "pods/exec", result ? 101 : 0, Date.now() - sentAt);
    return result;
  }

  /** Resolves once the server has accepted the watch, to its events. */
  async watch<T>(
    target: Target,
    schema: z.ZodType<T>,
    options: CallOptions & { timeout?: number; signal: AbortSignal },
  ): Promise<AsyncIterable<T>> {
    const query = { ...options.query, watch: "true" };
    const response = await this.#send("watch", target, { ...options, query });
    return this.#events(target, schema, response);
  }

  async #call<T>(
    verb: Verb,
    target: Target,
    schema: z.ZodType<T>,
    options: CallOptions,
    body?: object,
  ): Promise<T> {
    const lane = options.lane ?? target.namespace ?? "";
    const leave = await this.#calls.enter(lane);
    try {
      const response = await this.#send(verb, target, options, body);
      return this.#parse(verb, target, schema, await this.#json(response, lane));
    } finally {
      leave();
    }
  }

  #parse<T>(verb: Verb, target: Target, schema: z.ZodType<T>, value: unknown): T {
    const result = schema.safeParse(value);
    if (result.success) return result.data;
    const where = result.error.issues[0]?.path.join(".") || "the top level";
    const fix = `Check that ${this.#transport.server} is a Kubernetes API server.`;
    throw new ApiError(`Could not ${describeCall(verb, target)}: unexpected answer at ${where}. ${fix}`, 0);
  }

  async #send(
    verb: Verb,
    target: Target,
    options: CallOptions & Partial<Pick<ApiRequest, "timeout" | "signal">>,
    body?: object,
  ): Promise<ApiResponse> {
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(options.query ?? {})) {
      if (value !== undefined) query.set(name, String(value));
    }
    const view = `;as=PartialObjectMetadata${verb === "list" ? "List" : ""};g=meta.k8s.io;v=v1`;
    const patchType = Array.isArray(body) ? "application/json-patch+json" : "application/apply-patch+yaml";
    const request: ApiRequest = {
      method: METHODS[verb],
      path: pathOf(target) + (query.size > 0 ? `?${query}` : ""),
      headers: {
        accept: `application/json${options.metadataOnly ? view : ""}`,
        "user-agent": FIELD_MANAGER,
        ...(body && { "content-type": verb === "patch" ? patchType : "application/json" }),
        ...(options.as && { "impersonate-user": options.as }),
      },
      body: body && JSON.stringify(body),
      timeout: options.timeout ?? REQUEST_TIMEOUT,
      signal: options.signal,
    };
    for (let attempt = 0; ; attempt++) {
      do {
        await this.#retryAfter.wait(options.signal);
        if (this.#turn) await this.#turn();
      } while (this.#retryAfter.remaining > 0 && !options.signal?.aborted);
      const sentAt = Date.now();
      const count = (status: number): void =>
        this.#metrics.apiCall(verb, target.resource.plural || "discovery", status, Date.now() - sentAt);
      const response = await this.#transport.send(request).catch((error: unknown) => {
        count(0);
        throw unreachable(this.#transport.server, error);
      });
      count(response.status);
      this.#adjustClock(response, sentAt);
      if (response.status < 300) return response;
      const error = refusal(verb, target, response.status, await this.#json(response, ""));
      // One namespace's webhook must not pause the calls of all.
      if (response.status !== 429 || options.once || error.fromWebhook) throw error;
      this.#retryAfter.note(response.header("retry-after"));
      if (attempt === THROTTLE_RETRIES) throw error;
    }
  }

  /** Moves the offset only as far as the `Date` header demands, so clocks in step keep it at zero. */
  #adjustClock(response: ApiResponse, sentAt: number): void {
    const date = Date.parse(response.header("date") ?? "");
    if (Number.isNaN(date)) return;
    this.#clockOffset = Math.min(Math.max(this.#clockOffset, date - Date.now()), date + SECOND - sentAt);
  }

  async #json({ body }: ApiResponse, lane: string): Promise<unknown> {
    const decoder = new TextDecoder();
    let leave: (() => void) | undefined;
    let text = "";
    try {
      for await (const chunk of body) {
        text += decoder.decode(chunk, { stream: true });
        if (text.length > LARGE_ANSWER) leave ??= await this.#largeAnswers.enter(lane);
      }
      return tryJson(text);
    } catch (error) {
      throw unreachable(this.#transport.server, error);
    } finally {
      leave?.();
    }
  }

  async *#events<T>(target: Target, schema: z.ZodType<T>, { body }: ApiResponse): AsyncGenerator<T> {
    const values: unknown[] = [];
    const parser = new JSONParser({ paths: ["$"], separator: "" });
    parser.onValue = ({ value }) => values.push(value);
    // The parser's error would quote the text. The schema refuses this in its place.
    parser.onError = () => values.push(undefined);
    try {
      for await (const chunk of body) {
        parser.write(chunk);
        for (const value of values.splice(0)) yield this.#parse("watch", target, schema, value);
      }
    } catch (error) {
      throw unreachable(this.#transport.server, error);
    }
  }
}
