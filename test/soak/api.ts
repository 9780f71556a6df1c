/** The soak's own way to the API server. Like the model, it shares no code with the product. */
import { readFileSync } from "node:fs";
import { Agent, request } from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const RESOURCES = {
  Namespace: ["api/v1", "namespaces"],
  ConfigMap: ["api/v1", "configmaps"],
  Secret: ["api/v1", "secrets"],
  Deployment: ["apis/apps/v1", "deployments"],
  MiniService: ["apis/nvca.nvcf.nvidia.io/v1alpha1", "miniservices"],
  PodCliqueSet: ["apis/grove.io/v1alpha1", "podcliquesets"],
  PodGang: ["apis/scheduler.grove.io/v1alpha1", "podgangs"],
  Graft: ["apis/kubegraft.dev/v1alpha1", "grafts"],
  ClusterRoleBinding: ["apis/rbac.authorization.k8s.io/v1", "clusterrolebindings"],
};

export const idOf = ({ kind, metadata }) => `${kind} ${metadata.namespace ?? ""}/${metadata.name}`;

export function apiOf({ server, token, caFile }) {
  const agent = new Agent({ keepAlive: true, ca: readFileSync(caFile) });

  /** Outlasts a restart of the server. Absent objects give `undefined`. */
  async function call(method, path, body, type = "application/json") {
    const text = body && JSON.stringify(body);
    const headers = {
      authorization: `Bearer ${token}`,
      "content-type": type,
      ...(text && { "content-length": Buffer.byteLength(text) }),
    };
    for (let tries = 0; tries < 600; tries++) {
      const answer = await new Promise((resolve, reject) =>
        request(`${server}/${path}`, { method, headers, agent }, resolve).on("error", reject).end(text),
      )
        .then(async (response) => ({ status: response.statusCode, body: await json(response) }))
        .catch(() => ({ status: 503 }));
      if (answer.status < 300) return answer.body;
      if (answer.status === 404 && answer.body.details?.name) return undefined;
      if ([400, 422].includes(answer.status)) throw new Error(`${method} ${path}: ${answer.body.message}`);
      await sleep(100);
    }
    throw new Error(`${method} ${path} kept failing`);
  }

  function pathOf({ kind, metadata: { namespace, name } }) {
    const [root, plural] = RESOURCES[kind];
    return `${root}/${namespace ? `namespaces/${namespace}/` : ""}${plural}/${name}`;
  }

  return {
    apply: (object, manager) =>
      call(
        "PATCH",
        `${pathOf(object)}?force=true&fieldManager=${manager}`,
        object,
        "application/apply-patch+yaml",
      ),
    patch: (object, patch, manager) =>
      call("PATCH", `${pathOf(object)}?fieldManager=${manager}`, patch, "application/merge-patch+json"),
    get: (object) => call("GET", pathOf(object)),
    delete: (object) => call("DELETE", pathOf(object)),
    /** Every object but the Secrets and the bindings, by id. */
    async everything() {
      const kinds = Object.keys(RESOURCES).filter((kind) => !/Secret|Binding/.test(kind));
      const lists = await Promise.all(
        kinds.map(async (kind) =>
          (await call("GET", RESOURCES[kind].join("/"))).items.map((item) => ({ ...item, kind })),
        ),
      );
      return new Map(lists.flat().map((object) => [idOf(object), object]));
    },
  };
}
