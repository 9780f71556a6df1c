import { type Command, InvalidArgumentError } from "commander";
import {
  BUNDLE_FOLDER,
  CA_FILE,
  DEFAULT_BUNDLE_KEY,
  DEFAULT_MOUNT_PATH,
  MERGED_FOLDER,
} from "../../shared/trust/layout.js";

function notEmpty(text: string): string {
  if (text.trim() === "") throw new InvalidArgumentError("It may not be empty.");
  return text;
}

/** The installer is both a subcommand and a program of its own. */
export function asInstaller(command: Command): Command {
  return command
    .description("check a trust bundle, and write it after the system's CA file")
    .option(
      "--system-bundle <file>",
      "the system's CA file; it may be missing",
      `${DEFAULT_MOUNT_PATH}/${CA_FILE}`,
    )
    .option("--trust-bundle <file>", "the bundle to add", `${BUNDLE_FOLDER}/${DEFAULT_BUNDLE_KEY}`)
    .option("--output-bundle <file>", "the file to write", `${MERGED_FOLDER}/${CA_FILE}`)
    .requiredOption("--expected-fingerprint <sha256:hex>", "the bundle's fingerprint", notEmpty)
    .action(async (options) =>
      (await import("./commands/install-trust-bundle.js")).installTrustBundle(options),
    );
}
