#!/usr/bin/env node

/** The `kubegraft` command. Each command's code loads only when it runs. */

import { Argument, Command, Option } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { flushTraces } from "../../shared/support/tracing/tracing.js";
import { runAndExit } from "./exit.js";
import { asInstaller } from "./installer-command.js";
import {
  collected,
  duration,
  refuseRepeats,
  wholeNumber,
  withBridge,
  withCluster,
  withFunctions,
  withGraftFiles,
  withOutput,
  withSandbox,
  withSettings,
} from "./options.js";

const examples = (...lines: string[]) => `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;

const program = new Command("kubegraft")
  .description("Keeps chosen fields of Kubernetes objects right, and touches nothing else.")
  .version(manifest.version)
  .exitOverride()
  .showHelpAfterError("(add --help for usage)")
  .addHelpText(
    "after",
    "\nExit codes: 0 on success, 1 if anything was rejected or failed, 2 on bad usage or invalid settings.",
  );

program
  .command("demo")
  .description("show four functions and a Graft on a throwaway cluster")
  .action(async () => (await import("./commands/sandbox.js")).demo());

program
  .command("sandbox")
  .description("start a throwaway real control plane, and print its KUBECONFIG")
  .option(
    "--simulate-rollouts",
    "report each Deployment as rolled out, or as failed if an image has the tag broken",
  )
  .action(async (options) => (await import("./commands/sandbox.js")).sandbox(options));

withOutput(withGraftFiles(withFunctions(program.command("check"))))
  .description("validate a settings file or Grafts, offline")
  .argument("[file]", "the settings, or - for standard input")
  .addHelpText("after", examples("kubegraft check settings.yaml", "kubegraft check -f grafts/"))
  .action(async (file, options) => (await import("./commands/check.js")).check(file, options));

withOutput(withFunctions(program.command("test")), "junit")
  .description("run each *.test.yaml on a throwaway API server")
  .argument("<path...>", "test files, or folders that hold them")
  .action(async (paths, options) => (await import("./commands/test.js")).test(paths, options));

withOutput(program.command("crd"))
  .description("print the Graft CRD")
  .addHelpText("after", examples("kubegraft crd | kubectl apply -f -"))
  .action(async (options) => (await import("./commands/schema.js")).crd(options));

withOutput(withSandbox(withBridge(program.command("run"))))
  .description("watch the cluster and run the functions, in one process")
  .option("--once", "sweep everything once, print the results and exit")
  .option("--approve", "with --once: let this sweep's removals go, whatever maxRemovals says")
  .hook("preAction", (command) => {
    const flag = ["approve", "filename", "namespace", "sandbox"].find((name) => command.opts()[name]);
    if (flag && !command.opts().once) command.error(`error: --${flag} goes with --once`);
  })
  .addHelpText("after", examples("kubegraft run --once --config settings.yaml", "kubegraft run --resync 5m"))
  .action(async (options) =>
    options.once
      ? (await import("./commands/sweep.js")).runOnce(options)
      : (await import("./commands/run.js")).run(options),
  );

withBridge(program.command("bridge"))
  .description("watch the cluster and send references to functions that run elsewhere")
  .requiredOption(
    "--sink <sink>",
    "pubsub://PROJECT/PREFIX, or an HTTP URL, in which {function} becomes the function's name",
  )
  .option("--token-file <file>", "a bearer token for the sink, read anew for each request")
  .option("--cluster-name <name>", "the events' source (default: the kubeconfig's name for the cluster)")
  .addHelpText(
    "after",
    examples(
      "kubegraft bridge --sink pubsub://my-project/kubegraft",
      "kubegraft bridge --sink 'http://{function}.kubegraft-system/'",
    ),
  )
  .action(async (options) => (await import("./commands/run.js")).bridge(options));

withOutput(
  withSandbox(
    withSettings(program.command("invoke")),
    "the namespace of KIND/NAME, and of a Graft in -f that names none",
  ),
)
  .description("run one function for one event")
  .argument("<function>", "such as namespace-metadata")
  .argument("<event>", "a payload file, - for standard input, or the KIND/NAME of what changed")

  .option("--dry-run", "report what would change, and write nothing")
  .option("--url <url>", "call the function deployed there, instead of running it here")
  .option("--token-file <file>", "an identity token for --url")
  .addHelpText(
    "after",
    examples(
      "kubegraft invoke namespace-metadata namespace/ml --dry-run",
      "kubegraft invoke workload-config configmap/nvcf-workload-config -n ml",
      "kubectl get podgangs -A -o json | kubegraft invoke podgang-annotations -",
    ),
  )
  .action(async (name, subject, options) =>
    (await import("./commands/invoke.js")).invoke(name, subject, options),
  );

withSettings(program.command("serve"))
  .description("serve one function over HTTP")
  .argument("<function>", "such as namespace-metadata")
  .option("--host <address>", "the address to listen on", "127.0.0.1")
  .option("--port <number>", "the port; 0 picks a free one", wholeNumber(0, 65_535), 8080)
  .option("--tls-cert <file>", "serve HTTPS with this certificate, reloaded when it changes")
  .option("--tls-key <file>", "the certificate's key")
  .option(
    "--token-file <file>",
    "answer only to this bearer token, or for a webhook only at the path /TOKEN; needed beyond loopback",
  )
  .action(async (name, options) => (await import("./commands/serve.js")).serve(name, options));

withOutput(
  withSandbox(
    withSettings(program.command("diff")),
    "the namespace of a Graft in -f that names none; with no -f, look only at its Grafts",
  ),
  "markdown",
)
  .description("show what a sweep would change, and write nothing")
  .option("--prune", "with -f: count each deployed Graft that the files lack as deleted; -n narrows that")
  .option("--server-dry-run", "also send each write as a dry run, to show what the server would refuse")
  .option("--all-targets", "name every target of a grouped change")
  .addHelpText(
    "after",
    examples("kubegraft diff --config settings.yaml", "kubegraft diff -f graft.yaml --sandbox cluster.yaml"),
  )
  .addHelpText("after", "\nExit codes, as for kubectl diff: 0 for no changes, 1 for some, 2 for any trouble.")
  .action(async (options) =>
    (await import("./commands/sweep.js")).diff({
      ...options,
      onlyIn: options.filename ? undefined : options.namespace,
    }),
  );

withOutput(withSettings(program.command("status")))
  .description("count each function's targets that are right, pending, rejected and held")
  .option("-n, --namespace <name>", "look only at the Grafts of this namespace")
  .option("--wait", "look again until all are right")
  .addOption(
    new Option("--timeout <duration>", "how long to wait").argParser(duration).default(300_000, "5m"),
  )
  .addHelpText("after", "\nExit codes: 0 if all are right, 1 if not, 2 for invalid settings.")
  .action(async (options) =>
    (await import("./commands/status.js")).status({ ...options, onlyIn: options.namespace }),
  );

withOutput(withSettings(program.command("approve")))
  .description("show the removals that a function's brake holds, and let them go")
  .argument("<function>", "such as namespace-metadata, or graft/NAME")
  .option("-n, --namespace <name>", "the Graft's namespace")
  .option("--dry-run", "show the removals, and approve nothing")
  .action(async (name, options) => (await import("./commands/approve.js")).approve(name, options));

withOutput(withSettings(program.command("explain")))
  .description(
    "say what each function and Graft has set on an object, why it does not match, or what it waits for",
  )
  .argument("<kind/name>", "such as deploy/web")
  .option("-n, --namespace <name>", "the object's namespace")
  .option("--field <path>", "only this field, written as reports print it")
  .addHelpText(
    "after",
    examples("kubegraft explain deploy/web -n shop --field spec.template.spec.tolerations"),
  )
  .action(async (subject, options) => (await import("./explain/explain.js")).explain(subject, options));

withOutput(withSettings(program.command("targets")), "csv")
  .description("list the targets of a Graft or a function, each with its state")
  .argument("<function>", "graft/NAME, or a function such as reflect")
  .option("-n, --namespace <name>", "the Graft's namespace")
  .action(async (name, options) => (await import("./explain/targets.js")).targets(name, options));

withOutput(withFunctions(withCluster(program.command("detach"))))
  .description(
    "pause kubegraft, give up its finalizers and fields, and list what is left to delete; no value changes",
  )
  .option("--dry-run", "only list")
  .action(async (options) => (await import("./commands/detach.js")).detach(options));

withFunctions(program.command("schema"))
  .description("print JSON Schema, for completion in an editor")
  .addArgument(
    new Argument("[what]", "the kind of file").choices(["graft", "settings", "test"]).default("graft"),
  )
  .addHelpText("after", examples("kubegraft schema > graft.schema.json"))
  .action(async (what, options) => (await import("./commands/schema.js")).schema(what, options));

const rollout = program
  .command("rollout")
  .description("follow, resume or undo the rollout of a Graft or a function");

const rolloutCommand = (verb: string) =>
  withSettings(rollout.command(verb))
    .argument(
      verb === "undo" ? "<graft>" : "<function>",
      verb === "undo" ? "graft/NAME" : "graft/NAME, or a function such as reload",
    )
    .option("-n, --namespace <name>", "the Graft's namespace");

withOutput(rolloutCommand("status"))
  .description("follow the rollout until it is done or halted")
  .option("--timeout <duration>", "give up after this long", duration)
  .addHelpText("after", examples("kubegraft rollout status graft/proxy -n platform"))
  .addHelpText("after", "\nExit codes: 0 when it is done, 1 on a halt or a timeout.")
  .action(async (name, options) => (await import("./commands/rollout.js")).status(name, options));

rolloutCommand("resume")
  .description("go on after a halt, or try an undone spec again")
  .action(async (name, options) => (await import("./commands/rollout.js")).resume(name, options));

rolloutCommand("undo")
  .description("take a Graft back to the last spec that finished its rollout")
  .action(async (name, options) => (await import("./commands/rollout.js")).undo(name, options));

withOutput(withCluster(program.command("owners")))
  .description("show who owns each field of an object; it needs no settings and no install")
  .argument("<kind[/name]>", "in any of kubectl's forms, such as deploy/web, or deploy for all of that kind")
  .option("-n, --namespace <name>", "the namespace")
  .addOption(new Option("-A, --all-namespaces", "a kind in every namespace").conflicts("namespace"))
  .option("-l, --selector <labels>", "only objects of the kind with these labels, such as team=ml")
  .option("-w, --watch", "print each change, and who made it")
  .option("--erased", "with --watch: only the writes that removed a field which another manager held")
  .addHelpText(
    "after",
    examples(
      "kubegraft owners namespace/ml",
      "kubegraft owners deploy/web -n shop --watch",
      "kubegraft owners deploy -A --watch --erased",
    ),
  )
  .action(async (subject, options) => (await import("./commands/owners.js")).owners(subject, options));

withOutput(withGraftFiles(withSettings(program.command("rbac"))))
  .description(
    "print the least roles that the settings or Grafts need; with --config or -f it needs no cluster",
  )
  .option("--all-in-one", "bind them to the one service account kubegraft, for `run`")
  .addOption(
    new Option(
      "--gcp-project <id>",
      "bind the functions to their Google service accounts in this project",
    ).conflicts("allInOne"),
  )
  .option("--own", "only the roles that the functions of --functions need, to stand beside the chart's")
  .option("--gcp-prefix <prefix>", "with --gcp-project: the Terraform module's name_prefix", "kubegraft")
  .addHelpText(
    "after",
    examples(
      "kubegraft rbac --config settings.yaml --all-in-one | kubectl apply -f -",
      "kubegraft rbac -f grafts/ | kubectl apply -f -",
    ),
  )
  .action(async (options) => (await import("./commands/rbac.js")).rbac(options));

withOutput(withCluster(program.command("import")))
  .description("print the settings that take over from Reloader, Reflector and trust-manager; it only reads")
  .addArgument(
    new Argument("[tool]", "kyverno prints a Graft for each mutate and generate rule").choices(["kyverno"]),
  )
  .option(
    "-f, --filename <path>",
    "with kyverno: read this file or folder, and no cluster (repeatable)",
    collected,
  )
  .option(
    "-n, --namespace <name>",
    "with kyverno: where a ClusterPolicy's Grafts go (default: kubegraft's namespace)",
  )
  .option(
    "--trust-namespace <name>",
    "where trust-manager reads its sources (default: its Deployment's flag, or cert-manager)",
  )
  .addHelpText(
    "after",
    examples("kubegraft import > settings.yaml", "kubegraft import kyverno > grafts.yaml"),
  )
  .addHelpText("after", "\nStandard error lists all on which kubegraft would behave otherwise.")
  .action(async (tool, options, command) => {
    if (tool) return (await import("./import/kyverno/command.js")).importKyverno(options);
    if (options.filename || options.namespace) command.error("error: -f and -n go with import kyverno");
    return (await import("./import/import.js")).importPeers(options);
  });

withOutput(withSettings(program.command("trust")))
  .description("list each trust bundle, and the namespaces whose copy is behind")
  .option("--bundle <name>", "only this named bundle")
  .action(async (options) => (await import("./commands/trust.js")).trust(options));

withOutput(withSettings(program.command("admission-policy")))
  .description("print the policy with which the API server gives pods the trust bundle")
  .option("--api-version <version>", "v1, v1beta1 or v1alpha1 (default: the newest that the cluster serves)")
  .addHelpText("after", examples("kubegraft admission-policy | kubectl apply -f -"))
  .action(async (options) => (await import("./commands/admission-policy.js")).admissionPolicy(options));

program
  .command("build")
  .description("bundle each function that a file exports into a deployable folder")
  .argument("<file>", "JavaScript or TypeScript")
  .option("--out <dir>", "where the folders go", "dist/functions")
  .addHelpText("after", examples("kubegraft build ray-maintenance.js --out functions"))
  .action(async (file, options) => (await import("./commands/build.js")).build(file, options));

program
  .command("types")
  .description("print TypeScript apply configurations for CRDs")
  .argument("<crd-file...>", "YAML or JSON, or - for standard input")
  .option("--out <file>", "write them to this file")
  .option("--check", "write nothing, and exit 1 if the --out file is stale")
  .addHelpText(
    "after",
    examples("kubectl get crd rayjobs.ray.io -o yaml | kubegraft types - --out rayjob.ts"),
  )
  .action(async (files, options) => (await import("./commands/types.js")).types(files, options));

withSettings(program.command("set-up", { hidden: true }))
  .description("the chart's Job: check the settings, and give each webhook its certificate and token")
  .option("--webhook <function>", "a webhook to set up (repeatable)", collected)
  .option("--make-certificate", "also make each webhook's certificate, if it is missing")
  .action(async (options) => (await import("./commands/set-up.js")).setUp(options));

asInstaller(program.command("install-trust-bundle"));

for (const command of [...program.commands, ...rollout.commands]) refuseRepeats(command);

await runAndExit("kubegraft", () => program.parseAsync().finally(flushTraces));
