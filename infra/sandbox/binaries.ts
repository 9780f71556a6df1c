import { accessSync, constants, rmSync } from "node:fs";
import { mkdir, mkdtemp, rename, symlink } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { onExit } from "signal-exit";
import { messageOf } from "../../shared/support/errors.js";
import { Child } from "./child.js";
import { type Archive, installArchive, pinnedArchive } from "./envtest.js";

export type BinaryOptions = { progress?(line: string): void; env?: NodeJS.ProcessEnv; archive?: Archive };

/** Each installs into an empty folder, and returns where the binaries are. */
type Installer = { name: string; install(folder: string): Promise<string> };

const NEEDED = ["etcd", "kube-apiserver"];
const CONDA_PACKAGES = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];

/** The folder that holds etcd and kube-apiserver. It installs them into the cache if they are nowhere. */
export async function findBinaries(options: BinaryOptions = {}): Promise<string> {
  const { progress = () => {}, env = process.env } = options;
  const assets = env.KUBEBUILDER_ASSETS;
  if (assets && holdsBinaries(assets)) return assets;
  if (assets) progress(`KUBEBUILDER_ASSETS (${assets}) lacks etcd or kube-apiserver, so it is not used`);
  const cache = resolve(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "kubegraft");
  const cached = join(cache, "kubernetes-1.34");
  if (holdsBinaries(cached)) return cached;

  await mkdir(cache, { recursive: true });
  const problems: string[] = [];
  for (const installer of installers({ ...options, progress, env })) {
    progress(`Installing etcd and kube-apiserver with ${installer.name}, once, into ${cache}`);
    try {
      await installAt(cached, installer);
      return cached;
    } catch (error) {
      const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : "";
      problems.push(`${installer.name}: ${messageOf(error)}${cause}`);
    }
  }
  throw new Error(
    [
      "cannot get etcd and kube-apiserver.",
      ...problems.map((problem) => `  ${problem}`),
      "Install micromamba and try again, or put both programs in a folder and name it in KUBEBUILDER_ASSETS.",
    ].join("\n"),
  );
}

function* installers({
  progress,
  env,
  archive = pinnedArchive(),
}: BinaryOptions & Required<Omit<BinaryOptions, "archive">>): Generator<Installer> {
  for (const name of ["micromamba", "mamba", "conda"]) {
    const program = env.PATH?.split(delimiter)
      .map((folder) => join(folder, name))
      .find(isExecutable);
    if (!program) continue;
    yield {
      name,
      async install(folder) {
        const prefix = join(folder, "env");
        const args = [
          "create",
          "-y",
          "-p",
          prefix,
          "--override-channels",
          "-c",
          "conda-forge",
          ...CONDA_PACKAGES,
        ];
        const started = Date.now();
        const ticker = setInterval(
          () => progress(`Still installing, after ${Math.round((Date.now() - started) / 1000)} s`),
          10_000,
        );
        const child = new Child(program, args);
        const code = await child.exited.finally(() => clearInterval(ticker));
        if (code !== 0) throw new Error(child.lastOutput(3));
        return join(prefix, "bin");
      },
    };
  }
  if (archive)
    yield { name: "the envtest archive", install: (folder) => installArchive(archive, folder, progress) };
}

/** The link appears only once an install is whole, so an interrupted or a concurrent one does no harm. */
async function installAt(link: string, installer: Installer): Promise<void> {
  const folder = await mkdtemp(`${link}-`);
  const discard = () => rmSync(folder, { recursive: true, force: true });
  const keep = onExit(discard, { alwaysLast: true });
  try {
    const binaries = await installer.install(folder);
    if (!holdsBinaries(binaries)) throw new Error("it did not bring both programs");
    await symlink(binaries, join(folder, "link"));
    await rename(join(folder, "link"), link);
  } catch (error) {
    discard();
    throw error;
  } finally {
    keep();
  }
}

function holdsBinaries(folder: string): boolean {
  return NEEDED.every((name) => isExecutable(join(folder, name)));
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
