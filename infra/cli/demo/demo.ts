import { stringify } from "yaml";
import { FUNCTIONS } from "../../../functions/index.js";
import { Engine } from "../../../shared/invocation/engine.js";
import { describe } from "../../../shared/kube/objects.js";
import { SettingsSource } from "../../../shared/rulesets/settings-source.js";
import { counted } from "../../../shared/support/display.js";
import { type Fields, isRecord } from "../../../shared/support/json.js";
import { silent } from "../../../shared/support/log.js";
import { Bridge } from "../../bridge/bridge.js";
import { embeddedSink } from "../../bridge/queue/sink.js";
import { coloursFor } from "../../hosts/logger.js";
import { waitFor } from "../../sandbox/waiting.js";
import { configMap, namespace, type Scene, type Stage } from "./scene.js";
import { SCENES, sharedNamespace } from "./scenes.js";
import { compare, type Field, holds, snapshot } from "./snapshot.js";

const { bold, dim, green, red, yellow } = coloursFor(process.stdout);

/** Plays every scene through the real pipeline, printing only what it reads back. Returns whether all was well. */
export async function playDemo(
  sandbox: Pick<Stage, "client" | "plane">,
  scenes = SCENES,
  patienceMs = 20_000,
): Promise<boolean> {
  const { client } = sandbox;
  const settings = new SettingsSource(client, FUNCTIONS);
  const stage = stageOn(sandbox);
  await stage.configure({});
  const sink = embeddedSink(new Engine(client, settings));
  const bridge = new Bridge({ client, settings, sink, log: silent, resyncMs: 600_000 });
  await bridge.start();
  const problems: string[] = [];
  try {
    for (const scene of scenes) problems.push(...(await play(scene, stage, patienceMs)));
    problems.push(...(await contrast(stage)));
  } finally {
    await bridge.stop();
  }
  console.log();
  for (const problem of problems) console.log(red(`FAILED: ${problem}`));
  if (problems.length === 0)
    console.log(green("Every wanted field changed, and every other field survived."));
  return problems.length === 0;
}

function stageOn({ client, plane }: Pick<Stage, "client" | "plane">): Stage {
  const sections: Fields = {};
  const apply: Stage["apply"] = async (fieldManager, object) =>
    (await client.apply(object, object, { fieldManager, fullAnswer: true })).object;
  return {
    client,
    plane,
    apply,
    async configure(more) {
      await apply(
        "platform-team",
        configMap("kubegraft-system", "kubegraft", stringify(Object.assign(sections, more))),
      );
    },
  };
}

async function play(scene: Scene, stage: Stage, patienceMs: number): Promise<string[]> {
  const { title, story, target } = scene;
  await scene.setUp(stage);
  const before = await snapshot(stage.client, target);
  const said = await scene.change(stage);
  const expected = scene.expected(stage);
  const arrived = async () => holds(await snapshot(stage.client, target), expected);
  // A change that never arrives is reported below, with what was found instead.
  await waitFor(title, arrived, patienceMs).catch(() => {});
  const after = await snapshot(stage.client, target);
  const { set, removed, survived } = compare(before, after);

  console.log(`\n${bold(title)} on ${describe(target)}\n  ${story}`);
  if (typeof said === "string") console.log(`    ${yellow(said)}`);
  const isOurs = ({ path }: Field) => !path.includes("kubegraft.dev/note.");
  for (const field of set.filter(isOurs)) show(green("changed "), field);
  for (const field of removed.filter(isOurs)) show(green("removed "), field);
  for (const field of survived) if (field.owners.length > 0) show("survived", field);
  const strays = [...set, ...removed].filter(isOurs).filter(({ path }) => !Object.hasOwn(expected, path));
  return [
    ...(holds(after, expected) ? [] : [`${title} did not bring ${describe(target)} to the wanted state`]),
    ...strays.map(({ path }) => `${title} touched ${path}`),
  ];
}

/** The fault that kubegraft exists to avoid. */
async function contrast(stage: Stage): Promise<string[]> {
  const twin = { apiVersion: "v1", kind: "Namespace", name: "ml-twin" };
  await sharedNamespace(stage, twin.name);
  const before = await snapshot(stage.client, twin);
  await stage.client.transport.call({
    doing: "replace the twin namespace",
    method: "PUT",
    path: `/api/v1/namespaces/${twin.name}`,
    query: { fieldManager: "careless-operator" },
    body: namespace(twin.name, { labels: { "cost-center": "4711" } }),
  });
  const { set, removed } = compare(before, await snapshot(stage.client, twin));
  const lost = removed.filter(({ path }) => path !== "metadata.labels.legacy");

  console.log(`\n${bold("For contrast")}, without kubegraft, on ${describe(twin)}`);
  console.log(
    `  The same label, set by a whole-object update, erases ${counted(lost.length, "field")} of others.`,
  );
  for (const field of set) show("changed ", field);
  for (const field of lost) show(red("LOST    "), field);
  return lost.length > 0 ? [] : ["the whole-object update lost nothing, so the contrast shows nothing"];
}

function show(verdict: string, { path, value, owners }: Field): void {
  // A list item's name is in its path already.
  const text = JSON.stringify(path.endsWith("]") && isRecord(value) ? { ...value, name: undefined } : value);
  const short = text.length > 44 ? `${text.slice(0, 41)}...` : text;
  console.log(
    `    ${verdict} ${path}: ${short} ${dim(owners.length > 0 ? `(${owners.join(", ")})` : "")}`.trimEnd(),
  );
}
