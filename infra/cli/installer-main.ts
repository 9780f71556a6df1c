#!/usr/bin/env node
/** `nvcf-trust-bundle-install`, built as one file so that it can be copied into any image that has Node. */
import { Command } from "commander";
import { runAndExit } from "./exit.js";
import { asInstaller } from "./installer-command.js";
import { refuseRepeats } from "./options.js";

const program = refuseRepeats(asInstaller(new Command("nvcf-trust-bundle-install"))).exitOverride();
void runAndExit(program.name(), () => program.parseAsync());
