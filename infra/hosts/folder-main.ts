/**
 * A deployable folder's `index.cjs`. It runs the bundle beside it, from V8's compiled form of that if there is one, which
 * shortens a cold start. That form fits only one Node, so the folder's `npm ci` makes it, by running this file as a program.
 */
import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Script } from "node:vm";

const filename = join(__dirname, "function.cjs");
const source = `(function (exports, require, module, __filename, __dirname) {${readFileSync(filename, "utf8")}\n})`;
const folder = join(__dirname, ".compiled");
// V8 checks its own version and flags, but not Node's patches to it, and of the source only the length.
const compiled = join(folder, `${process.version}-${process.arch}-${hash("sha256", source)}`);

if (require.main === module) {
  const { setFlagsFromString } = process.getBuiltinModule("node:v8");
  // V8 would leave each function uncompiled until its first call.
  setFlagsFromString("--no-lazy");
  const script = new Script(source, { filename });
  setFlagsFromString("--lazy");
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  writeFileSync(compiled, script.createCachedData());
} else {
  const cachedData = existsSync(compiled) ? readFileSync(compiled) : undefined;
  new Script(source, { filename, cachedData }).runInThisContext()(
    module.exports,
    require,
    module,
    filename,
    __dirname,
  );
}
