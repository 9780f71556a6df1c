import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { SANDBOX_CRDS } from "../../infra/sandbox/crds.js";

/** A folder of the real CRDs and samples from Grove, NVCF and KubeRay. CONTRIBUTING.md lists its files. */
export const UPSTREAM = process.env.KUBEGRAFT_TEST_UPSTREAM;

export function upstreamObject(path) {
  return parseAllDocuments(readFileSync(join(UPSTREAM, path), "utf8"))[0].toJS();
}

/** The real CRD if there is one at hand, else our stand-in. */
export function crdFor(standIn) {
  return UPSTREAM ? upstreamObject(`crds/${standIn.spec.group}_${standIn.spec.names.plural}.yaml`) : standIn;
}

export function builtInCrds(...kinds) {
  return SANDBOX_CRDS.filter(({ spec }) => kinds.length === 0 || kinds.includes(spec.names.kind)).map(crdFor);
}
