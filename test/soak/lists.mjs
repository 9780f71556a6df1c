/** The soak's own function. In the ML team's namespaces it writes a keyed list inside another's item, and an atomic list. */
import * as z from "zod";

const NAMESPACE = { apiVersion: "v1", kind: "Namespace" };
const POD = ["spec", "template", "spec"];

export default {
  name: "lists",
  settings: z.object({ value: z.string() }),
  rules: ({ value }) => [
    {
      target: { apiVersion: "apps/v1", kind: "Deployment", name: "lists" },
      sources: [{ ...NAMESPACE, of: ({ metadata }) => ({ name: metadata.namespace }) }],
      covers: [
        [...POD, "containers", "*", "env"],
        [...POD, "tolerations"],
      ],
      async want(workload, read) {
        if ((await read(NAMESPACE)).metadata.labels.team !== "ml") return { fields: {} };
        const env = [{ name: "OURS", value }];
        const containers = workload.spec.template.spec.containers.map(({ name }) => ({ name, env }));
        return {
          fields: { spec: { template: { spec: { containers } } } },
          add: { spec: { template: { spec: { tolerations: [{ key: "ours", value }] } } } },
        };
      },
    },
  ],
};
