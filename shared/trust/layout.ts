/** Where trust lives in a worker pod. NVCA uses the same paths. */

export const BUNDLE_FOLDER = "/nvcf/trust";
export const MERGED_FOLDER = "/merged-certs";
export const DEFAULT_MOUNT_PATH = "/etc/ssl/certs";
export const CA_FILE = "ca-certificates.crt";
export const DEFAULT_BUNDLE_KEY = "nvcf-ca-bundle.pem";
export const FINGERPRINT_KEY = "fingerprint";

/** Whether `path` is `folder` or lies under it. */
export function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}
