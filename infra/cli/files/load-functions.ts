import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { FUNCTIONS, withFunctions } from "../../../functions/index.js";
import { definitionsIn, type FunctionDefinition } from "../../../shared/rules/definition.js";
import { InputError, messageOf } from "../../../shared/support/errors.js";
import { isRecord } from "../../../shared/support/json.js";

export type FunctionsOption = { functions?: string[] };

/** The built-in functions, and every one that the `--functions` files export. */
export async function loadFunctions({
  functions: files,
}: FunctionsOption): Promise<readonly FunctionDefinition[]> {
  return files ? withFunctions((await Promise.all(files.map(exportedBy))).flat()) : FUNCTIONS;
}

async function exportedBy(file: string): Promise<FunctionDefinition[]> {
  if (!existsSync(file)) throw new InputError(`cannot load the functions in ${file}: no such file`);
  const exported = await importOnce(resolve(file)).catch((cause: unknown) => {
    throw new InputError(`cannot load the functions in ${file}: ${messageOf(cause).split("\n")[0]}`, {
      cause,
    });
  });
  const definitions = definitionsIn(isRecord(exported) ? exported : {});
  if (definitions.length === 0)
    throw new InputError(`${file} exports no function; export what defineFunction returns`);
  return definitions;
}

/** One command may ask twice, and a file must run once. */
const imported = new Map<string, Promise<unknown>>();

function importOnce(path: string): Promise<unknown> {
  const module = imported.get(path) ?? importFile(path);
  imported.set(path, module);
  return module;
}

/** Node 20 cannot read TypeScript by itself. */
async function importFile(path: string): Promise<unknown> {
  if (!/\.[cm]?ts$/.test(path)) return import(pathToFileURL(path).href);
  return (await import("jiti")).createJiti(path, { fsCache: false, interopDefault: false }).import(path);
}
