import * as z from "zod";
import { POLICY, type Values } from "../../infra/settings-table.ts";
import { readVariables, variableName } from "../../infra/variables.ts";
import { unless } from "../../shared/kube/api-error.ts";
import type { ApiClient } from "../../shared/kube/client.ts";
import { metadataSchema } from "../../shared/kube/metadata.ts";
import { DEPLOYMENTS } from "../../shared/kube/resources.ts";
import { environmentOf, environmentSchema } from "./environment.ts";
import { type Translation, translate } from "./reloader-flags.ts";
import { ReloaderSettings } from "./reloader-settings.ts";

/** A Reloader in the cluster, and how to have reroll's chart do the same. */
export interface Reloader extends Translation {
  namespace: string;
  name: string;
}

const IMAGE = /(^|\/)reloader(-enterprise)?([:@]|$)/;

const words = z.array(z.string()).default([]);
const containers = z.array(
  environmentSchema.extend({ image: z.string().default(""), command: words, args: words }),
);
const reloadersSchema = z
  .object({
    metadata: metadataSchema,
    spec: z.object({ template: z.object({ spec: z.object({ containers }) }) }),
  })
  .transform(({ metadata: { namespace, name }, spec }) =>
    spec.template.spec.containers
      .filter(({ image }) => IMAGE.test(image))
      .map((container) => ({ namespace, name, container })),
  );

/** It goes by the image's name. `undefined` if the user may not list Deployments across the cluster. */
export async function findReloaders(api: ApiClient): Promise<Reloader[] | undefined> {
  const found = await unless(
    [403],
    api.list({ resource: DEPLOYMENTS }, reloadersSchema, { query: { limit: 250 } }),
  );
  if (!found) return undefined;
  const reloaders = found.flat().map(async ({ namespace, name, container }) => {
    const { image, command, args } = container;
    const environment = await environmentOf(api, namespace, container);
    const { values, notes } = translate(new ReloaderSettings(image, [...command, ...args], environment));
    const unread = environment.unread.map(
      (source) =>
        `${source}: Reloader takes variables from it, but it cannot be read. Its settings, such as alerts, are not carried over.`,
    );
    return { namespace, name, values, notes: [...unread, ...notes] };
  });
  return Promise.all(reloaders);
}

/** The settings that the chart would make of a Reloader's values. */
export function settingsFor({ values }: Reloader): Partial<Values<typeof POLICY>> & { all?: boolean } {
  const flat = { ...values, ...Object(values.renamedAnnotations) };
  const env = Object.entries(flat).map(([key, value]) => [variableName(key, POLICY.kinds), value]);
  const settings = Object.entries(readVariables(Object.fromEntries(env), POLICY)).filter(
    ([, value]) => value,
  );
  return { ...Object.fromEntries(settings), ...(values.all === true && { all: true }) };
}
