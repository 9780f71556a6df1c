/** How another tool is set up, as the containers that run it show. */

import { isGoTrue } from "../../../functions/reload/annotations.js";
import type { KubeObject } from "../../../shared/kube/objects.js";
import { TEMPLATE } from "../../../shared/merge/note/rollbacks.js";
import { valueAt, valuesAt } from "../../../shared/merge/paths.js";
import { fieldOf } from "../../../shared/support/json.js";
import { listIn } from "../../../shared/support/name-patterns.js";

export type Install = {
  workload: KubeObject;
  /** Each value of the flag, with lists split at their commas. A flag with no value has `true`. */
  flag(name: string): string[];
  variable(name: string): string | undefined;
};

export function installsAmong(workloads: KubeObject[]): Install[] {
  return workloads.flatMap((workload) =>
    valuesAt(workload, [...TEMPLATE, "spec", "containers", "*"]).map((container) => {
      const words = ["command", "args"].flatMap((key) => valuesAt(container, [key, "*"])).map(String);
      return {
        workload,
        flag: (name) =>
          words.flatMap((word, index) => {
            const [, given, value] = /^--?([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
            const next = words[index + 1]?.startsWith("-") ? undefined : words[index + 1];
            return given === name ? listIn((value ?? next ?? "true").replaceAll('"', "")) : [];
          }),
        variable(name) {
          const found = valuesAt(container, ["env", "*"]).findLast((each) => fieldOf(each, "name") === name);
          if (valueAt(found, ["valueFrom", "fieldRef", "fieldPath"]) === "metadata.namespace")
            return workload.metadata.namespace;
          return String(fieldOf(found, "value") ?? "") || undefined;
        },
      };
    }),
  );
}

export function runsImage({ workload }: Install, name: string): boolean {
  const images = valuesAt(workload, [...TEMPLATE, "spec", "containers", "*", "image"]);
  return images.some((image) => String(image).split("/").at(-1)?.split(/[:@]/)[0] === name);
}

/** Whether a flag that takes true or false is on. */
export function isOn(installs: Install[], name: string): boolean {
  return installs.some(({ flag }) => flag(name).some(isGoTrue));
}
