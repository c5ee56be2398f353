import * as z from "zod";
import { unless } from "./api-error.ts";
import type { ApiClient } from "./client.ts";
import { API_GROUPS, groupOf } from "./resources.ts";

const groupsSchema = z
  .object({ groups: z.array(z.object({ versions: z.array(z.object({ groupVersion: z.string() })) })) })
  .transform(
    ({ groups }) => new Set(groups.flatMap(({ versions }) => versions.map((each) => each.groupVersion))),
  );

const resourcesSchema = z
  .object({ resources: z.array(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })) })
  .transform(({ resources }) => resources.filter(({ name }) => !name.includes("/")));

export interface Served {
  plural: string;
  namespaced: boolean;
}

/**
 * What a cluster serves, as of one moment. A kind whose group is absent costs no call of its own. A kind that was
 * found before is remembered in `known`, since its plural cannot change.
 */
export class Discovery {
  readonly #api: ApiClient;
  readonly #known: Map<string, Served>;
  readonly #resources = new Map<string, Promise<z.infer<typeof resourcesSchema> | undefined>>();
  #groups: Promise<Set<string> | undefined> | undefined;

  constructor(api: ApiClient, known = new Map<string, Served>()) {
    this.#api = api;
    this.#known = known;
  }

  async find(apiVersion: string, kind: string): Promise<Served | undefined> {
    if (groupOf({ apiVersion })) {
      this.#groups ??= unless([403], this.#api.get({ resource: API_GROUPS }, groupsSchema));
      if (!(await this.#groups)?.has(apiVersion)) return undefined;
    }
    const id = `${apiVersion}/${kind}`;
    if (this.#known.has(id)) return this.#known.get(id);
    // An aggregated API that is down must not stop the rest.
    const resources =
      this.#resources.get(apiVersion) ??
      unless([503], this.#api.get({ resource: { apiVersion, plural: "" } }, resourcesSchema));
    this.#resources.set(apiVersion, resources);
    const found = (await resources)?.find((resource) => resource.kind === kind);
    if (found) this.#known.set(id, { plural: found.name, namespaced: found.namespaced });
    return this.#known.get(id);
  }
}
