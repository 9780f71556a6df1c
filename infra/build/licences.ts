import { readdir, readFile, writeFile } from "node:fs/promises";

/** Puts the licences of the packages whose files went into a bundle beside it, since they must travel with it. */
export async function writeLicences(outdir: string, inputs: string[]): Promise<void> {
  const folders = new Set(
    inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const sections = [...folders].sort().map(async (folder) => {
    const { name, version, license } = JSON.parse(await readFile(`${folder}/package.json`, "utf8"));
    const file = (await readdir(folder)).find((entry) => /^licen[cs]e/i.test(entry));
    return `${name} ${version} (${license})\n\n${file ? await readFile(`${folder}/${file}`, "utf8") : ""}`;
  });
  const text = (await Promise.all(sections)).join(`\n${"-".repeat(80)}\n`);
  await writeFile(`${outdir}/THIRD_PARTY_LICENSES`, text);
}
