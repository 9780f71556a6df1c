import type { KubeObject } from "../../shared/kube/objects.js";
import miniServices from "./crds/miniservices.json" with { type: "json" };
import podCliqueSets from "./crds/podcliquesets.json" with { type: "json" };
import podGangs from "./crds/podgangs.json" with { type: "json" };

/** Small stand-ins for the CRDs that the built-in functions use. Those functions' types are generated from them. */
export const SANDBOX_CRDS: KubeObject[] = [miniServices, podCliqueSets, podGangs];
