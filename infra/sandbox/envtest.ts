import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { open, rm } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { MIB } from "../../shared/support/files.js";

export type Archive = { url: string; sha512: string };

const VERSION = "v1.34.1";
const RELEASES = "https://github.com/kubernetes-sigs/controller-tools/releases/download";
const SHA512: Record<string, string> = {
  "darwin-amd64":
    "d9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0",
  "darwin-arm64":
    "43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809",
  "linux-amd64":
    "c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd",
  "linux-arm64":
    "bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903",
};

/** The pinned archive for this machine, if one is published. */
export function pinnedArchive(): Archive | undefined {
  const platform = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;
  const sha512 = SHA512[platform];
  return sha512
    ? { url: `${RELEASES}/envtest-${VERSION}/envtest-${VERSION}-${platform}.tar.gz`, sha512 }
    : undefined;
}

/** Unpacks the archive into `folder` only once its hash matches, and returns where the binaries are. */
export async function installArchive(
  { url, sha512 }: Archive,
  folder: string,
  progress: (line: string) => void,
) {
  const response = await fetch(url, { signal: AbortSignal.timeout(15 * 60_000) });
  if (!response.ok || !response.body) throw new Error(`${url} answered HTTP ${response.status}`);
  const path = join(folder, "envtest.tar.gz");
  const hash = createHash("sha512");
  const file = await open(path, "w");
  try {
    let [bytes, shown] = [0, 0];
    for await (const chunk of response.body) {
      hash.update(chunk);
      await file.appendFile(chunk);
      bytes += chunk.length;
      if (bytes - shown < 10 * MIB) continue;
      shown = bytes;
      progress(`Downloaded ${Math.round(bytes / MIB)} MiB`);
    }
  } finally {
    await file.close();
  }
  if (hash.digest("hex") !== sha512)
    throw new Error(`the download from ${url} does not match its pinned SHA-512`);
  await promisify(execFile)("tar", ["-xzf", path, "-C", folder]);
  await rm(path);
  return join(folder, "controller-tools", "envtest");
}
