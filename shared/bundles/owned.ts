import type { V1OwnerReference } from "@kubernetes/client-node";
import { RerollError } from "../errors.ts";
import { hasStatus } from "../kube/api-error.ts";
import { controllerOf, type Metadata } from "../kube/metadata.ts";
import { type Intent, intentOf, specHash } from "./intent.ts";
import {
  InvalidObjectError,
  identityOf,
  type KubernetesObject,
  type ObjectClient,
  UnknownKindError,
} from "./object-client.ts";

/** What was last applied. Keep it in the owner's status, and pass it back as `last`. */
export interface Applied {
  uid: string;
  hash: string;
  /** The object's generation, or for a kind that has none its resource version. */
  version: string;
}

export interface ApplyOptions {
  fieldManager: string;
  /** Without it the object is applied, which changes nothing if it is as it should be. */
  last?: Applied | undefined;
  /** Take over an existing object, unless it has another controller. */
  adopt?: boolean | undefined;
  /** For `specHash`. */
  key?: Uint8Array | undefined;
  /** Say what would be done, and write nothing. */
  dryRun?: boolean | undefined;
}

export type ApplyResult =
  | { outcome: "Created" | "Updated" | "Adopted" | "Unchanged"; applied: Applied }
  /** `controller` is whose it is, such as `Certificate/tls`. */
  | { outcome: "NotOwned"; controller: string | undefined; applied?: undefined }
  /** It is being deleted, and can be made anew once it is gone. */
  | { outcome: "Terminating"; applied?: undefined };

export type DeleteOutcome = "Deleted" | "Absent" | "NotOwned";

const ATTEMPTS = 4;
/** No object has this version. An apply that names it can create one, and cannot overwrite one. */
const ONLY_IF_ABSENT = { resourceVersion: "1" };

function referenceTo(owner: KubernetesObject): V1OwnerReference {
  const { apiVersion, kind, name } = identityOf(owner);
  if (!owner.metadata?.uid)
    throw new RerollError("The owner has no metadata.uid. Pass it as it was read from the cluster.");
  return { apiVersion, kind, name, uid: owner.metadata.uid, controller: true };
}

function versionOf({ generation, resourceVersion }: Metadata): string {
  return generation > 0 ? `generation ${generation}` : `version ${resourceVersion}`;
}

/** Labels and annotations move no generation, and have no defaults, so they are compared as they are. */
function isAsApplied(live: Metadata, { metadata }: Intent, hash: string, last: Applied): boolean {
  const intact = (["labels", "annotations"] as const).every((map) =>
    Object.entries(metadata[map]).every(([key, value]) => live[map][key] === value),
  );
  return intact && last.uid === live.uid && last.hash === hash && last.version === versionOf(live);
}

/** Somebody else wrote between the read and the write. */
async function retryOnConflict<T>(work: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      if (!hasStatus(error, 409) || attempt === ATTEMPTS) throw error;
    }
  }
}

/**
 * Brings an object that `owner` controls into line with `desired`, or creates it, by server-side apply. It writes only
 * if the intent has changed or somebody else has written. Fields that `desired` does not state are left alone, and so
 * are the arguments.
 *
 * @example
 * const { applied } = await applyOwned(client, app, deployment, { fieldManager: "my-operator", last: app.status?.applied });
 */
export async function applyOwned(
  client: ObjectClient,
  owner: KubernetesObject,
  desired: KubernetesObject,
  options: ApplyOptions,
): Promise<ApplyResult> {
  const reference = referenceTo(owner);
  const target = await client.locate(identityOf(desired), owner.metadata?.namespace);
  const intent = intentOf(desired);
  const hash = specHash(desired, options.key);
  const others = (intent.metadata.ownerReferences ?? []).filter(({ uid }) => uid !== reference.uid);
  if (others.some(({ controller }) => controller))
    throw new InvalidObjectError("It names another controller in metadata.ownerReferences.");

  return retryOnConflict(async () => {
    const live = await client.get(target);
    const controller = live && controllerOf(live);
    const owned = controller?.uid === reference.uid;
    if (live && !owned && (controller || !options.adopt))
      return { outcome: "NotOwned", controller: controller && `${controller.kind}/${controller.name}` };
    if (live?.deletionTimestamp) return { outcome: "Terminating" };
    if (live && owned && options.last && isAsApplied(live, intent, hash, options.last))
      return { outcome: "Unchanged", applied: options.last };

    // A test of the version would starve behind status updates, so only an adoption has one.
    const precondition = live
      ? { uid: live.uid, ...(!owned && { resourceVersion: live.resourceVersion }) }
      : ONLY_IF_ABSENT;
    const metadata = { ...intent.metadata, ...precondition, ownerReferences: [...others, reference] };
    const written = options.dryRun
      ? live
      : await client.apply(target, { ...intent, metadata }, options.fieldManager);
    const applied = { uid: written?.uid ?? "", hash, version: written ? versionOf(written) : "" };
    if (!live || !owned) return { outcome: live ? "Adopted" : "Created", applied };
    return {
      outcome: !options.dryRun && written?.resourceVersion === live.resourceVersion ? "Unchanged" : "Updated",
      applied,
    };
  });
}

/** Deletes an object if `owner` controls it. One that takes its name meanwhile is safe, by a test of the UID. */
export async function deleteOwned(
  client: ObjectClient,
  owner: KubernetesObject,
  object: KubernetesObject,
  { dryRun }: Pick<ApplyOptions, "dryRun"> = {},
): Promise<DeleteOutcome> {
  const { uid } = referenceTo(owner);
  const target = await client
    .locate(identityOf(object), owner.metadata?.namespace)
    .catch((error: unknown) => {
      if (error instanceof UnknownKindError) return undefined;
      throw error;
    });
  if (!target) return "Absent";
  return retryOnConflict(async () => {
    const live = await client.get(target);
    if (!live) return "Absent";
    if (controllerOf(live)?.uid !== uid) return "NotOwned";
    if (live.deletionTimestamp) return "Absent";
    if (!dryRun) await client.delete(target, live.uid);
    return "Deleted";
  });
}
