import { randomBytes } from "node:crypto";
import type { V1Secret } from "@kubernetes/client-node";
import * as z from "zod";
import { fromBase64, toBase64 } from "../bytes.ts";
import { RerollError } from "../errors.ts";
import { hasStatus, unless } from "../kube/api-error.ts";
import type { ApiClient } from "../kube/client.ts";
import { metadataSchema, stringMap } from "../kube/metadata.ts";
import { NAMESPACES, SECRETS } from "../kube/resources.ts";
import { KEY_SECRET } from "../names.ts";

export interface DigestKey {
  bytes: Uint8Array;
  createdAt: number;
}

const KEY_BYTES = 32;
const MIN_KEY_BYTES = 16;

const keySchema = z.object({ metadata: metadataSchema, data: stringMap }).transform(
  ({ metadata, data }): DigestKey => ({
    bytes: fromBase64(data.key ?? ""),
    createdAt: metadata.creationTimestamp,
  }),
);

/** The digest key, from the Secret `reroll-key`, which is made when it is missing. */
export class KeyStore {
  readonly #api: ApiClient;
  readonly #namespace: string;
  readonly #dryRun: boolean;
  #last: DigestKey | undefined;

  /** With `dryRun`, a missing key is made in memory only. */
  constructor(api: ApiClient, namespace: string, dryRun: boolean) {
    this.#api = api;
    this.#namespace = namespace;
    this.#dryRun = dryRun;
  }

  /** The key as last read. Good for baselines made under it; any other calls for `read`. */
  async cached(): Promise<DigestKey> {
    return this.#last ?? this.read();
  }

  async read(): Promise<DigestKey> {
    const key = (await this.find()) ?? (await this.#create());
    if (key.bytes.length < MIN_KEY_BYTES) {
      throw new RerollError(
        `The Secret ${this.#namespace}/${KEY_SECRET} needs an entry "key" of at least ${MIN_KEY_BYTES} bytes. ` +
          "Delete it and reroll makes a new one, which restarts nothing.",
      );
    }
    this.#last = key;
    return key;
  }

  /** The key if there is one, without making it. */
  find(): Promise<DigestKey | undefined> {
    return this.#api.get({ resource: SECRETS, namespace: this.#namespace, name: KEY_SECRET }, keySchema);
  }

  async #create(): Promise<DigestKey> {
    const bytes = randomBytes(KEY_BYTES);
    if (this.#dryRun) return this.#last ?? { bytes, createdAt: this.#api.now() };
    const secret: V1Secret = {
      metadata: { name: KEY_SECRET },
      immutable: true,
      data: { key: toBase64(bytes) },
    };
    const create = (): Promise<DigestKey | undefined> =>
      unless([409], this.#api.create({ resource: SECRETS, namespace: this.#namespace }, secret, keySchema));
    const created = await create().catch(async (error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
      await this.#createNamespace();
      return create();
    });
    // On a conflict another instance was first, and its key stands.
    return created ?? this.read();
  }

  async #createNamespace(): Promise<void> {
    const name = this.#namespace;
    try {
      await unless([409], this.#api.create({ resource: NAMESPACES }, { metadata: { name } }, z.unknown()));
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      throw new RerollError(
        `The namespace ${name}, for the Secret ${KEY_SECRET}, does not exist. Create it, or name another with --key-namespace.`,
      );
    }
  }
}
