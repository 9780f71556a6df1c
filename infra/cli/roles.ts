import { BRIDGE, type Grant } from "../../shared/rules/grants.js";

export type Subjects = {
  /** Where the service accounts live. */
  namespace: string;
  /** Bind the functions to the Google service accounts that the Terraform module makes in this project. */
  gcpProject?: string;
  /** Bind the bridge and the functions to one service account, for `kubegraft run`. */
  allInOne?: boolean;
  /** The identities that run in the cluster whatever the above say. */
  webhooks: readonly string[];
};

const API_GROUP = "rbac.authorization.k8s.io";
const apiVersion = `${API_GROUP}/v1`;

/** Service accounts, and for each identity a role and a binding in each place where it needs any. */
export function rbacManifests(grants: Map<string, Grant[]>, subjects: Subjects): object[] {
  const accounts = new Set<string>();
  const roles = [...grants].flatMap(([identity, needed]) => {
    const subject = subjectOf(identity, subjects);
    if (subject.kind === "ServiceAccount") accounts.add(subject.name);
    // In a role, an empty list of names would mean every name.
    const real = needed.filter(({ names }) => names?.length !== 0);
    return [...new Set(real.map(({ namespace }) => namespace))].flatMap((namespace) => {
      const kind = namespace ? "Role" : "ClusterRole";
      const metadata = { name: `kubegraft-${identity}`, namespace };
      const roleRef = { apiGroup: API_GROUP, kind, name: metadata.name };
      return [
        { apiVersion, kind, metadata, rules: rulesOf(real.filter((each) => each.namespace === namespace)) },
        { apiVersion, kind: `${kind}Binding`, metadata, roleRef, subjects: [subject] },
      ];
    });
  });
  const { namespace } = subjects;
  return [
    ...[...accounts].map((name) => ({
      apiVersion: "v1",
      kind: "ServiceAccount",
      metadata: { name, namespace },
    })),
    ...roles,
  ];
}

function subjectOf(identity: string, { namespace, gcpProject, allInOne, webhooks }: Subjects) {
  const name = `kubegraft-${identity}`;
  const account = { kind: "ServiceAccount", name, namespace };
  if (webhooks.includes(identity)) return account;
  if (allInOne) return { ...account, name: "kubegraft" };
  if (!gcpProject || identity === BRIDGE) return account;
  return { kind: "User", apiGroup: API_GROUP, name: `${name}@${gcpProject}.iam.gserviceaccount.com` };
}

function rulesOf(grants: Grant[]) {
  const rules = new Map<
    string,
    { apiGroups: string[]; resources: string[]; resourceNames?: string[]; verbs: string[] }
  >();
  for (const { group, resource, names, verbs } of grants) {
    const key = `${group} ${resource} ${names}`;
    const merged = [...new Set([...(rules.get(key)?.verbs ?? []), ...verbs])];
    rules.set(key, {
      apiGroups: [group],
      resources: [resource],
      resourceNames: names && [...new Set(names)],
      verbs: merged,
    });
  }
  return [...rules.values()];
}
