/** What a reviewer and an operator are shown. */

import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { deploymentWith, tolerating } from "../support/admitting.js";
import { graftOf, labelled, useGraftCluster, v1 } from "../support/grafts.js";
import { configMap, reflecting, unique } from "../support/objects.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

const cluster = useGraftCluster();
beforeAll(() => cluster.configure({ graft: {} }));

const file = (graft) => scratchFile("graft.json", graft);

async function shop(count = 5) {
  const ns = await cluster.namespace();
  const pod = (name) => ({ containers: [{ name, image: "web:1" }], nodeSelector: { pool: "a" } });
  const webs = await cluster.applyAll(
    Array.from({ length: count }, (_, index) => deploymentWith(ns, `web-${index}`, pod(`c${index}`))),
    "helm",
  );
  return {
    ns,
    webs,
    graft: (spec, name = "rule") => graftOf(ns, { match: { workloads: ["Deployment"] }, ...spec }, name),
  };
}

const MIRRORING = { pod: { each: [{ in: "spec.containers", set: { image: "mirror/${item.image}" } }] } };

describe("diff", () => {
  it("opens with totals, groups identical changes, and lists every target on request", async () => {
    const { ns, graft } = await shop();
    const { namespace: _, ...metadata } = graft().metadata;
    const args = ["diff", "-n", ns, "-f", file({ ...graft({ ...MIRRORING, at: "reconcile" }), metadata })];
    const { code, stdout } = await cluster.cli(args);
    expect([code, ...stdout.split("\n").slice(0, 5)]).toEqual([
      1,
      "5 workloads will restart, 5 owners' next apply will conflict.",
      `graft ${ns}/rule (dry run): 5 patched`,
      "  5 Deployments patched",
      expect.stringContaining("and 2 more"),
      expect.stringContaining('~ spec.template.spec.containers[*].image: "web:1" -> "mirror/web:1"'),
    ]);
    expect((await cluster.cli([...args, "--all-targets"])).stdout).toContain(`${ns}/web-4`);
    expect(JSON.parse((await cluster.cli([...args, "-o", "json"])).stdout)[0].results).toHaveLength(5);
  });

  it("keeps users' text inside a code block in markdown", async () => {
    const { graft } = await shop(1);
    const note = "```\n# @everyone <img src=x>";
    const { stdout } = await cluster.cli([
      "diff",
      "-o",
      "markdown",
      "-f",
      file(graft({ set: { metadata: { annotations: { note } } } })),
    ]);
    expect(stdout).toMatch(
      /^### kubegraft: 1 object will change\.\n\n````diff\n(.*\n){2}\+ .*@everyone.*\n````\n$/,
    );
  });

  it("with --prune, counts a deployed Graft that the files lack as deleted", async () => {
    const { ns, graft } = await shop(2);
    await cluster.settled(
      graft(
        { create: [{ template: { ...v1("Secret"), metadata: { name: "${object.metadata.name}" } } }] },
        "secrets",
      ),
    );
    const args = ["diff", "-n", ns, "-f", file(graft({ match: { workloads: ["DaemonSet"] }, ...MIRRORING }))];
    expect(await cluster.cli(args)).toMatchObject({ code: 0 });
    for (const given of [args, args.with(-1, scratchFolder())])
      expect(await cluster.cli([...given, "--prune"])).toMatchObject({
        code: 1,
        stdout: expect.stringMatching(/^2 Secrets will be deleted\./),
      });
  });

  it("with --server-dry-run, shows what the server would refuse, and stores nothing", async () => {
    const { graft, webs } = await shop(1);
    const args = (replicas) => [
      "diff",
      "--server-dry-run",
      "-f",
      file(graft({ set: { spec: { replicas } } })),
    ];
    expect(await cluster.cli(args(-1))).toMatchObject({
      code: 2,
      stdout: expect.stringContaining("must be greater than or equal to 0"),
    });
    expect(await cluster.cli(args(3))).toMatchObject({ code: 1 });
    expect(await cluster.get(webs[0])).toEqual(webs[0]);
  });
});

it("explain names what was set and displaced, and the clause that does not match", async () => {
  const { ns, graft } = await shop(1);
  await cluster.settled(graft({ pod: { ...MIRRORING.pod, ...tolerating("spot") } }));
  const unmatched = {
    "match.selector needs tier in (gold), and it has no such label": {
      selector: { matchLabels: { tier: "gold" } },
    },
    "match.exclude has web-*": { exclude: ["web-*"] },
    "match.workloads lacks Deployment": { workloads: ["Job"] },
    "match.namespaces.selector needs team in (ml), and its namespace has no such label": {
      namespaces: { selector: { matchLabels: { team: "ml" } } },
    },
    "match.when is false: object.spec.replicas > 3": { when: "object.spec.replicas > 3" },
  };
  for (const match of Object.values(unmatched))
    await cluster.apply(
      graft({ match: { workloads: ["Deployment"], ...match }, set: labelled({ a: "b" }) }, unique("other")),
    );
  const explain = async (...flags) =>
    (await cluster.cli(["explain", "deploy/web-0", "-n", ns, ...flags])).stdout;
  const said = await explain();
  expect(said).toContain(
    'set spec.template.spec.containers[name=c0].image: "mirror/web:1", in place of "web:1" from helm',
  );
  for (const clause of Object.keys(unmatched)) expect(said).toContain(`does not match: ${clause}`);
  expect(await explain("--field", "spec.template.spec.tolerations")).toMatch(
    /^(?!.*image).*set spec.template.spec.tolerations.*spot/s,
  );
  expect((await cluster.cli(["owners", "deploy/web-0", "-n", ns])).stdout).toMatch(
    new RegExp(`spot.*Graft ${ns}/rule \\(note\\)`),
  );
});

it("targets lists each with its state, and approve --dry-run approves nothing", async () => {
  const { ns, graft } = await shop(2);
  const states = async (name) =>
    JSON.parse((await cluster.cli(["targets", `graft/${name}`, "-n", ns, "-o", "json"])).stdout).map(
      ({ state }) => state,
    );
  await cluster.sweepGraft(
    await cluster.install(graft({ ...MIRRORING, rollout: { maxInFlight: 1 } }, "paced")),
  );
  expect(await states("paced")).toEqual(["in-flight", "waiting"]);

  await cluster.settled(graft({ set: labelled({ a: "b" }), maxRemovals: 0 }));
  const held = await cluster.install(graft({ set: labelled({ c: "d" }), maxRemovals: 0 }));
  await cluster.sweepGraft(held);
  expect(await cluster.cli(["approve", "graft/rule", "-n", ns, "--dry-run"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("- metadata.labels.a"),
  });
  await cluster.sweepGraft(held);
  expect(await states("rule")).toEqual(["held", "held"]);
});

it("test prints JUnit, and can expect a list exactly and in order", async () => {
  const withFinalizers = (...finalizers) => configMap("default", "a", {}, { finalizers });
  const folder = scratchFolder();
  const steps = [
    { apply: withFinalizers("a.io/x", "a.io/y") },
    { expect: withFinalizers("a.io/y") },
    { expect: withFinalizers("a.io/y", "a.io/x"), exact: true },
  ];
  scratchFile("a&b.test.yaml", stringify({ steps }), folder);
  const { code, stdout } = await cluster.cli(["test", folder, "-o", "junit"]);
  expect([code, stdout.match(/finalizers\[\d\]: expected/g).length]).toEqual([1, 2]);
  expect(stdout).toMatch(/tests="1" failures="1" errors="0".*a&#38;b.test.yaml/s);
});

it("says in the totals that a source is missing, and warns that a source in the files is not used", async () => {
  const { ns, graft } = await shop(2);
  const reading = graft({
    sources: { s: { ...v1("ConfigMap"), name: "region" } },
    set: labelled({ a: "${sources.s.data.v}" }),
  });
  const { stdout, stderr } = await cluster.cli([
    "diff",
    "-f",
    file(reading),
    "-f",
    file(configMap(ns, "region", { v: "1" })),
  ]);
  expect(stdout).toMatch(/^2 targets will not be right, /);
  expect(stderr).toContain(`the cluster's ConfigMap ${ns}/region`);
});

it("explains a default that its owner has set, and a target that has stopped matching", async () => {
  const { ns, graft } = await shop(1);
  const spec = { pod: { defaults: { spec: { nodeSelector: { pool: "b" }, priorityClassName: "low" } } } };
  await cluster.settled(graft(spec));
  const explain = async (...flags) =>
    (await cluster.cli(["explain", "deploy/web-0", "-n", ns, ...flags])).stdout;
  expect(await explain("--field", "spec.template.spec.nodeSelector")).toContain(
    `Graft ${ns}/rule: overridden: its owner has set spec.template.spec.nodeSelector`,
  );
  expect(await explain("--field", "spec.replicas")).not.toContain(`Graft ${ns}/rule`);
  await cluster.apply(
    graft({ ...spec, match: { workloads: ["Deployment"], selector: { matchLabels: { no: "such" } } } }),
  );
  expect(await explain()).toMatch(/pending: it no longer matches, since match.selector needs no in/);
});

it("explains where a source is copied to, and warns of a copy that the settings leave out", async () => {
  const [home, away] = [await cluster.namespace(), await cluster.namespace()];
  await cluster.configure({ reflect: { from: {} } });
  onTestFinished(() => cluster.configure({ graft: {} }));
  async function explained(pattern) {
    const annotations = reflecting({
      allowed: "true",
      "auto-enabled": "true",
      "allowed-namespaces": pattern,
    });
    await cluster.apply({ ...v1("ConfigMap"), metadata: { namespace: home, name: "shared", annotations } });
    return (await cluster.cli(["explain", "cm/shared", "-n", home])).stdout;
  }
  expect(await explained("web-*")).toContain("no namespace matches");
  expect(await explained(away)).toContain(`for copies in 1 namespace: ${away}`);
  await cluster.cli(["run", "--once"]);
  await cluster.configure({ reflect: { from: {}, to: { exclude: [away] } } });
  expect((await cluster.cli(["diff"])).stdout).toMatch(/^1 target will not be right.*is no longer updated/s);
});
