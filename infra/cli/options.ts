import { type Command, InvalidArgumentError, Option } from "commander";
import { durationIn } from "../../shared/support/duration.js";

export type OutputOptions = { output: "text" | "json" };

/** `namespace` is where a Graft in a file is if it names none. */
export type GraftOptions = { filename?: string[]; sandbox?: string[]; namespace?: string; prune?: boolean };

export const collected = (value: string, earlier: string[] = []) => [...earlier, value];

export function withGraftFiles(
  command: Command,
  namespaceHelp = "the namespace of a Graft in -f that names none (default: that of the settings)",
): Command {
  return command
    .option(
      "-f, --filename <path>",
      "take the Grafts in this file or folder, in place of the cluster's (repeatable)",
      collected,
    )
    .option("-n, --namespace <name>", namespaceHelp);
}

export function withSandbox(command: Command, namespaceHelp?: string): Command {
  const help = "use a throwaway API server that holds the manifests in this file or folder (repeatable)";
  return withGraftFiles(command, namespaceHelp).addOption(
    new Option("--sandbox <path>", help).argParser(collected).conflicts(["kubeconfig", "context", "url"]),
  );
}

const ONE_CLUSTER = ["kubeconfig", "context", "sandbox"];

export function withCluster(command: Command): Command {
  return command
    .option(
      "--kubeconfig <file>",
      "the kubeconfig (default: KUBECONFIG, ~/.kube/config, or the pod's account)",
    )
    .option("--context <name>", "the kubeconfig's context")
    .addOption(
      new Option("--clusters <file>", "the clusters of a fleet (default: KUBEGRAFT_CLUSTERS)").conflicts(
        ONE_CLUSTER,
      ),
    )
    .addOption(new Option("--cluster <name>", "one of the fleet's clusters").conflicts(ONE_CLUSTER))
    .hook("preAction", async () => {
      const { clusters } = command.opts();
      if (clusters)
        command.setOptionValue("fleet", await (await import("./clusters.js")).readFleet(clusters));
    });
}

export function withFunctions(command: Command): Command {
  return command.option(
    "--functions <file>",
    "also load the functions that this JavaScript or TypeScript file exports (repeatable)",
    collected,
  );
}

export function withSettings(command: Command): Command {
  return withFunctions(withCluster(command)).option(
    "--config <file>",
    "read the settings from this file (default: the ConfigMap kubegraft-system/kubegraft)",
  );
}

export function withOutput(command: Command, ...more: string[]): Command {
  return command.addOption(
    new Option("-o, --output <format>", "how to print results")
      .choices(["text", "json", ...more])
      .default("text"),
  );
}

export function withBridge(command: Command): Command {
  return withSettings(command)
    .option("--port <number>", "serve /healthz, /readyz and /metrics on this port", wholeNumber(0, 65_535))
    .option("--host <address>", "the address for that port", "127.0.0.1")
    .addOption(
      new Option("--resync <duration>", "how often to sweep everything")
        .argParser(duration)
        .default(600_000, "10m"),
    )
    .option(
      "--concurrency <count>",
      "how many batches of a sweep each function has in flight",
      wholeNumber(1, 256),
      2,
    )
    .addOption(
      new Option("--watch-timeout <duration>", "how long a dead watch can go unnoticed")
        .argParser(duration)
        .default(60_000, "1m"),
    );
}

const DAY_MS = 86_400_000;

export function duration(text: string): number {
  const total = durationIn(text) ?? 0;
  if (total >= 1000 && total <= 7 * DAY_MS) return total;
  throw new InvalidArgumentError("Give a duration from 1s to 168h, such as 30s or 10m.");
}

export function wholeNumber(least: number, most: number) {
  return (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

/** Commander would take the last of two values for one flag, and drop the other in silence. */
export function refuseRepeats(command: Command): Command {
  for (const option of command.options.filter(
    (each) => each.required && !each.description.endsWith("(repeatable)"),
  )) {
    let first: string | undefined;
    command.on(`option:${option.name()}`, (value: string) => {
      first ??= value;
      if (value !== first) command.error(`error: option '${option.long}' takes one value, and was given two`);
    });
  }
  return command;
}
