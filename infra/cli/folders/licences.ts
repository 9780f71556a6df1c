import { readdir, readFile, writeFile } from "node:fs/promises";

export const LICENCES = "THIRD_PARTY_LICENSES";

/** The licences of the packages whose files went into a bundle, but for those that `written` has. */
export async function licencesOf(inputs: string[], written = ""): Promise<string> {
  const folders = new Set(
    inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const sections = [...folders].sort().map(async (folder) => {
    const { name, version, license } = JSON.parse(await readFile(`${folder}/package.json`, "utf8"));
    const file = (await readdir(folder)).find((entry) => /^licen[cs]e/i.test(entry));
    const title = `${name} ${version} (${license})\n`;
    if (written.includes(title)) return "";
    return `${title}\n${file ? await readFile(`${folder}/${file}`, "utf8") : ""}\n${"-".repeat(80)}\n`;
  });
  return (await Promise.all(sections)).join("");
}

/** They must travel with the bundle. */
export async function writeLicences(outdir: string, inputs: string[]): Promise<void> {
  await writeFile(`${outdir}/${LICENCES}`, await licencesOf(inputs));
}
