const rule = (group, resources, verbs) => ({ apiGroups: [group], resources, verbs });

/** The permissions that docs/reference.md lists for `reroll run`. */
export const RULES = [
  rule("", ["secrets", "configmaps", "namespaces"], ["get", "list", "watch"]),
  rule("apps", ["deployments", "statefulsets", "daemonsets"], ["get", "list", "watch", "patch"]),
  rule("apps", ["replicasets", "controllerrevisions"], ["list"]),
  rule("", ["pods"], ["list"]),
  rule("", ["events"], ["create"]),
  rule("reroll.dev", ["workloadrecords"], ["get", "list", "watch", "create", "patch", "delete"]),
];

export const KEY_RULES = [
  rule("", ["secrets"], ["create"]),
  { ...rule("", ["secrets"], ["get"]), resourceNames: ["reroll-key"] },
];
