import * as z from "zod/mini";
import { isDnsLabel } from "../../shared/kube/metadata-keys.js";
import { CONFIG_MAP, describe, type Kind, type Live, refTo } from "../../shared/kube/objects.js";
import { defineFunction } from "../../shared/rules/definition.js";
import { defineRule, type Want } from "../../shared/rules/rule.js";
import { flagsReader } from "./flags.js";
import type { MiniServiceV1Alpha1 } from "./kinds.generated.js";

const MINI_SERVICE: Kind<MiniServiceV1Alpha1> = {
  apiVersion: "nvca.nvcf.nvidia.io/v1alpha1",
  kind: "MiniService",
  resource: "miniservices",
  namespaced: false,
};

const NAME = "nvcf-workload-config";
const KEY = "config.yaml";

const configMap = {
  ...CONFIG_MAP,
  name: NAME,
  reads: [
    ["data", KEY],
    ["binaryData", KEY],
  ],
  of({ spec }: Live<MiniServiceV1Alpha1>) {
    const namespace = spec?.namespace;
    return typeof namespace === "string" && isDnsLabel(namespace) ? { namespace, name: NAME } : undefined;
  },
};

const flagName = z.string().check(z.regex(/^[A-Za-z][\w.-]*$/, "is not a valid flag name"));
const flagPath = (flag: string) => ["spec", "workloadConfig", "featureFlags", flag];
const NOTHING: Want = { fields: {} };

/** Saves a namespace's feature flags in the MiniServices that run there, and no other field of their spec. */
export const workloadConfig = defineFunction({
  name: "workload-config",
  settings: z.object({ flags: z._default(z.array(flagName), ["StatusByWorkerReadiness"]) }),
  rules({ flags: known }, { fieldManager }) {
    // Under a name that NVCA uses too, a value with no ConfigMap behind it may be NVCA's own.
    const ourOwnName = fieldManager === "kubegraft-workload-config";
    const withNoConfigMap = ourOwnName ? NOTHING : { keep: `its namespace has no ConfigMap ${NAME}` };
    const flagsIn = flagsReader(known);
    return [
      defineRule({
        target: { ...MINI_SERVICE, reads: [["spec", "namespace"]] },
        sources: [configMap],
        covers: [["spec", "workloadConfig"]],
        retires: known.map(flagPath),
        async want(_, read) {
          const source = await read(configMap);
          if (!source) return withNoConfigMap;
          const where = `${describe(refTo(source, source.metadata))}, ${KEY}`;
          if (source.binaryData?.[KEY] !== undefined)
            return { reject: `${where} is not UTF-8 text; save it as UTF-8` };
          const config = flagsIn(source.data?.[KEY] ?? "", where);
          if (!config) return NOTHING;
          return {
            fields: { spec: { workloadConfig: { featureFlags: config.flags } } },
            retire: known.filter((flag) => !Object.hasOwn(config.flags, flag)).map(flagPath),
            warnings: config.warnings,
          };
        },
        release: async (_, read) => ((await read(configMap)) ? NOTHING : withNoConfigMap),
      }),
    ];
  },
});
