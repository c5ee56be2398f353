/** The Bundle `shop`. Each entry is a manifest, or else has one as its `object`. */
export const bundle = (entries) => ({
  apiVersion: "reroll.dev/v1alpha1",
  kind: "Bundle",
  metadata: { name: "shop" },
  spec: {
    serviceAccountName: "deployer",
    resources: entries.map((entry) => (entry.object ? entry : { object: entry })),
  },
});

/** Gives the account `deployer` its rights in a namespace. */
export function deployer(space, { resources = ["*"], verbs = ["*"] } = {}) {
  const [apiVersion, metadata] = ["rbac.authorization.k8s.io/v1", { name: "deployer" }];
  return space.create(
    { apiVersion, kind: "Role", metadata, rules: [{ apiGroups: ["", "apps"], resources, verbs }] },
    {
      apiVersion,
      kind: "RoleBinding",
      metadata,
      roleRef: { kind: "Role", name: "deployer" },
      subjects: [{ kind: "ServiceAccount", name: "deployer", namespace: space.name }],
    },
  );
}
