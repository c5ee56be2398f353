import * as z from "zod";
import { errorCode, RerollError } from "../errors.ts";
import { SECRETS, type Target } from "./resources.ts";

export type Verb = "get" | "list" | "watch" | "create" | "patch" | "delete";

/** A call to the API server that failed. */
export class ApiError extends RerollError {
  /** The HTTP status, or 0 when there was no usable answer. */
  readonly status: number;
  /** A `test` in a JSON Patch failed: somebody else wrote first. */
  readonly lostRace: boolean;
  /** A 403 from authorization, and not from admission. */
  readonly lacksPermission: boolean;
  /** Why validation refused an object: it is `malformed`, or a write would change an `immutable` field. */
  readonly invalid: "malformed" | "immutable" | undefined;
  /** Where a list can go on whose `continue` token has expired. */
  readonly resumeAt: string | undefined;
  /** A 404 about the kind itself, and not about one object. */
  readonly noSuchKind: boolean;
  /** An admission webhook chose the status. */
  readonly fromWebhook: boolean;
  /** An admission webhook could not be called, so nothing was written. */
  readonly webhookDown: boolean;

  constructor(
    message: string,
    status: number,
    {
      lostRace = false,
      lacksPermission = false,
      invalid,
      resumeAt,
      noSuchKind = false,
      fromWebhook = false,
      webhookDown = false,
    }: Partial<Omit<ApiError, keyof Error | "status">> = {},
  ) {
    super(message);
    this.status = status;
    this.lostRace = lostRace;
    this.invalid = invalid;
    this.resumeAt = resumeAt;
    this.noSuchKind = noSuchKind;
    this.fromWebhook = fromWebhook;
    this.webhookDown = webhookDown;
    this.lacksPermission = lacksPermission;
  }
}

/** Somebody else wrote first, so what was read no longer holds. */
export function lostRace(): ApiError {
  return new ApiError("Lost a race", 409, { lostRace: true });
}

export function isLostRace(error: unknown): boolean {
  return error instanceof ApiError && error.lostRace;
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Turns the given statuses into `undefined`. */
export async function unless<T>(statuses: number[], call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  }
}

const statusSchema = z
  .object({
    message: z.string().default(""),
    metadata: z.object({ continue: z.string().optional() }).optional(),
    details: z
      .object({
        name: z.string().optional(),
        causes: z.array(z.object({ field: z.string().default("") })).optional(),
      })
      .optional(),
  })
  .catch({ message: "" });

export function describeCall(verb: Verb, { resource, namespace, name, subresource }: Target): string {
  const what = [resource.plural, name, subresource].filter(Boolean).join("/") || "the kinds";
  if (namespace) return `${verb} ${what} in namespace ${namespace}`;
  return name ? `${verb} ${what}` : `${verb} ${what} across the cluster`;
}

/** The API server has no code for an immutable field, only these wordings. An apply of a wrong type is a 500. */
function invalidity(status: number, message: string): ApiError["invalid"] {
  if (
    status === 422 &&
    /immutable|may not change|cannot change|may not be changed|updates to .* are forbidden/.test(message)
  )
    return "immutable";
  return status === 400 ||
    status === 422 ||
    /^failed to (create typed patch|convert (new|merged)) object/.test(message)
    ? "malformed"
    : undefined;
}

/** The error for an answer that is not a success. `body` is the server's Status object, if any. */
export function refusal(verb: Verb, target: Target, status: number, body: unknown): ApiError {
  const { message, details, metadata } = statusSchema.parse(body);
  const call = describeCall(verb, target);
  if (status === 401) {
    const fix = "Log in again, or check the token or certificate in the kubeconfig.";
    return new ApiError(`The API server rejected the credentials. ${fix}`, status);
  }
  const user = status === 403 ? /User "([^"]*)" cannot/.exec(message)?.[1] : undefined;
  if (user !== undefined) {
    const role = target.namespace || target.name ? "Role" : "ClusterRole";
    const narrow =
      role === "ClusterRole" && verb !== "create"
        ? ", or keep to some namespaces, with --namespaces for an installation and -n for a look-up"
        : "";
    const resource = [target.resource.plural, target.subresource].filter(Boolean).join("/");
    const fix = `Grant "${verb}" on "${resource}" in a ${role}${narrow}.`;
    return new ApiError(`Forbidden: ${user} has no permission to ${call}. ${fix}`, status, {
      lacksPermission: true,
    });
  }
  // An admission webhook may quote the Secret that it refuses.
  const quotable = !(target.resource.plural === SECRETS.plural && (verb === "create" || verb === "patch"));
  const fields = [...new Set(details?.causes?.map(({ field }) => field))].filter((field) =>
    /^[\w.[\]/-]+$/.test(field),
  );
  const said = quotable ? message.replace(/\s+/g, " ") : fields.length > 0 && `see ${fields.join(", ")}`;
  const detail = said ? `: ${said.slice(0, 400)}` : "";
  const fromWebhook = message.includes("admission webhook");
  // A failed `test` is a 422 too, but lists no causes, as validation does, and names no webhook.
  const failedTest = status === 422 && !details?.causes?.length && !fromWebhook;
  const lostRace = verb === "patch" && (status === 409 || failedTest);
  return new ApiError(`Could not ${call} (HTTP ${status})${detail}`, status, {
    lostRace,
    fromWebhook,
    webhookDown: message.includes("failed calling webhook"),
    invalid: invalidity(status, message),
    resumeAt: metadata?.continue,
    noSuchKind: status === 404 && !details?.name,
  });
}

/** The error for a request that got no answer, or only part of one. A bug stays as it is, with its stack. */
export function unreachable(server: string, error: unknown): Error {
  if (error instanceof RerollError) return error;
  // `fetch` reports a failure of the network as a TypeError too, but with a cause.
  for (const bug of [TypeError, RangeError, ReferenceError, SyntaxError])
    if (error instanceof bug && !error.cause) return error;
  const code = errorCode(error) ?? (error instanceof Error ? error.name : "unknown error");
  const fix = /CERT|SSL|TLS|SIGNATURE|EPROTO/.test(code)
    ? "Check the certificate authority, client certificate and server name in the kubeconfig."
    : "Check that the cluster is up, and that --kubeconfig and --context name the right one.";
  return new ApiError(`Cannot reach the API server at ${server} (${code}). ${fix}`, 0);
}
