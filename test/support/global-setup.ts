import { findBinaries } from "../../infra/sandbox/binaries.js";

/** Installs the control plane's binaries once, before the test files race to. */
export async function setup() {
  process.env.KUBEBUILDER_ASSETS = await findBinaries({ progress: console.error });
}
