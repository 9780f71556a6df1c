/** Stands in for `prettier` in the bundle. The type generator needs one language, and no search for config files. */
import type { Options } from "prettier";
import * as estree from "prettier/plugins/estree";
import * as typescript from "prettier/plugins/typescript";
import { format as formatWith } from "prettier/standalone";

export function format(code: string, options: Options): Promise<string> {
  return formatWith(code, { ...options, plugins: [estree, typescript] });
}
