import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import * as z from "zod";
import { RerollError } from "../../shared/errors.ts";
import { ApiError, hasStatus } from "../../shared/kube/api-error.ts";
import { metadataSchema, stringMap } from "../../shared/kube/metadata.ts";
import { type PatchOperation, pointer } from "../../shared/kube/patch.ts";
import { SECRETS, type Target } from "../../shared/kube/resources.ts";
import type { Context } from "../../shared/reconcile/context.ts";
import { HOUR, SECOND } from "../../shared/time.ts";
import { readText } from "./files.ts";

/** In PEM. */
export interface Identity {
  cert: string;
  key: string;
}

/** Where a server gets its certificate. It asks again after each `interval`. */
export interface Certificates {
  interval: number;
  read(): Promise<Identity>;
}

const INTERVAL = 30 * SECOND;
const ATTEMPTS = 5;
const WEBHOOKS = { apiVersion: "admissionregistration.k8s.io/v1", plural: "mutatingwebhookconfigurations" };

const configurationSchema = z.object({
  metadata: metadataSchema,
  webhooks: z
    .array(
      z.object({
        clientConfig: z.object({
          url: z.url().optional(),
          service: z.object({ name: z.string(), namespace: z.string() }).optional(),
          caBundle: z.string().optional(),
        }),
      }),
    )
    .default([]),
});
type Configuration = z.infer<typeof configurationSchema>;

const secretSchema = z.object({ metadata: metadataSchema, data: stringMap });

/** As cert-manager keeps them in a mounted Secret. */
export function certificatesIn(folder: string): Certificates {
  const read = async (): Promise<Identity> => ({
    cert: await readText(join(folder, "tls.crt"), "the certificate"),
    key: await readText(join(folder, "tls.key"), "the certificate's key"),
  });
  return { interval: INTERVAL, read };
}

async function generate({ webhooks }: Configuration, now: number, lifetime: number): Promise<Identity> {
  // Only this process needs the library, so no other loads it.
  const { selfSigned } = await import("./self-signed.ts");
  const hosts = webhooks.map(({ clientConfig: { service, url = "" } }) =>
    service ? `${service.name}.${service.namespace}.svc` : new URL(url).hostname.replace(/[[\]]/g, ""),
  );
  return selfSigned(hosts, `reroll pin ${now}`, now - HOUR, now + lifetime);
}

/**
 * Self-signed certificates, which all replicas share through a Secret, and which the webhook's `caBundle` names. The next
 * one is made after a third of the lifetime. It is trusted for a tenth of the lifetime before anybody serves it, and the
 * last one stays trusted until it expires. So no call meets a certificate that the API server does not know.
 */
export function ownCertificates({ api, options }: Context, webhook: string, lifetime: number): Certificates {
  const secrets = { resource: SECRETS, namespace: options.keyNamespace };
  const [secret, configuration]: [Target, Target] = [
    { ...secrets, name: `${webhook}-tls` },
    { resource: WEBHOOKS, name: webhook },
  ];
  const ageOf = ({ cert }: Identity): number =>
    api.now() + lifetime - Date.parse(new X509Certificate(cert).validTo);
  const unchanged = ({ resourceVersion }: { resourceVersion: string }): PatchOperation => ({
    op: "test",
    path: "/metadata/resourceVersion",
    value: resourceVersion,
  });

  /** The valid ones, oldest first. */
  async function keep(found: Configuration): Promise<Identity[]> {
    const stored = await api.get(secret, secretSchema);
    const data = stored?.data ?? {};
    const valid = Object.keys(data)
      .flatMap((name) => /^(\d+)\.crt$/.exec(name)?.[1] ?? [])
      .sort()
      .map((index) => ({ cert: atob(data[`${index}.crt`] ?? ""), key: atob(data[`${index}.key`] ?? "") }))
      .filter((each) => ageOf(each) < lifetime);
    if (valid.some((each) => ageOf(each) < lifetime / 3)) return valid;
    const all = [...valid, await generate(found, api.now(), lifetime)];
    const value = Object.fromEntries(
      all.flatMap(({ cert, key }, i) => [
        [`${i}.crt`, btoa(cert)],
        [`${i}.key`, btoa(key)],
      ]),
    );
    if (stored)
      await api.patch(secret, [unchanged(stored.metadata), { op: "add", path: "/data", value }], z.unknown());
    else await api.create(secrets, { metadata: { name: secret.name }, data: value }, z.unknown());
    return all;
  }

  async function read(attempt = 1): Promise<Identity> {
    try {
      const found = await api.get(configuration, configurationSchema);
      if (!found?.webhooks.length)
        throw new RerollError(
          `There is no MutatingWebhookConfiguration ${webhook} with a webhook. Check --webhook.`,
        );
      const identities = await keep(found);
      const value = btoa(identities.map(({ cert }) => `${cert.trim()}\n`).join(""));
      const patch = found.webhooks.flatMap(({ clientConfig }, i): PatchOperation[] =>
        clientConfig.caBundle === value
          ? []
          : [{ op: "add", path: pointer("webhooks", i, "clientConfig", "caBundle"), value }],
      );
      if (patch.length > 0)
        await api.patch(configuration, [unchanged(found.metadata), ...patch], z.unknown());
      const known = identities.filter((each) => ageOf(each) >= lifetime / 10);
      return known.at(-1) ?? (identities[0] as Identity);
    } catch (error) {
      // Another replica was first.
      const lost = error instanceof ApiError && (error.lostRace || hasStatus(error, 409));
      if (lost && attempt < ATTEMPTS) return read(attempt + 1);
      throw error;
    }
  }
  return { interval: Math.min(INTERVAL, lifetime / 20), read: () => read() };
}
