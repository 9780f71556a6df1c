/** A paced Graft: a bad value reaches one canary, and is undone. */

import { EVENT, GRAFT } from "../../../shared/kube/objects.js";
import { statusIn } from "../../../shared/rulesets/graft-status.js";
import { BROKEN_TAG, hasBrokenImage, rollOutOnce } from "../../sandbox/simulated-rollouts.js";
import { waitFor } from "../../sandbox/waiting.js";
import { grant } from "./graft-scene.js";
import { deployment, namespace, type Scene, type Stage } from "./scene.js";

const target = { apiVersion: "apps/v1", kind: "Deployment", namespace: "team-api", name: "canary" };
const NAMES = [target.name, "api-1", "api-2", "api-3"];
const [GOOD, BAD] = ["log-shipper:1", `log-shipper${BROKEN_TAG}`];

const shipperGraft = (image: string) => ({
  apiVersion: GRAFT.apiVersion,
  kind: GRAFT.kind,
  metadata: { namespace: target.namespace, name: "log-shipper" },
  spec: {
    match: { workloads: ["Deployment"] },
    pod: { add: { spec: { containers: [{ name: "log-shipper", image }] } } },
    rollout: { first: { matchLabels: { app: target.name } }, soak: "0", onFailure: "undo" },
  },
});

/** No pod runs in the demo, so this writes each Deployment's status. It returns the names of those with the bad value. */
async function playController({ client }: Stage): Promise<string[]> {
  return (await rollOutOnce(client, target.namespace))
    .filter(hasBrokenImage)
    .map(({ metadata }) => metadata.name);
}

const storedGraft = ({ client }: Stage) => client.get(GRAFT, shipperGraft("").metadata);

export const rolloutScene: Scene = {
  title: "a rollout",
  story: `A Graft over ${NAMES.length} Deployments is edited to an image with which no pod turns ready.`,
  target,
  async setUp(stage) {
    await stage.apply("platform-team", namespace(target.namespace));
    for (const name of NAMES)
      await stage.apply("helm", deployment({ ...target, name }, { name: "api", image: "api:1" }));
    await playController(stage);
    await grant(stage.apply, shipperGraft(GOOD));
    await stage.apply("platform-team", shipperGraft(GOOD));
    await waitFor("the first rollout", async () => {
      await playController(stage);
      return statusIn(await storedGraft(stage)).finished;
    });
  },
  async change(stage) {
    await stage.apply("platform-team", shipperGraft(BAD));
    const reached = new Set<string>();
    await waitFor("the undo", async () => {
      for (const name of await playController(stage)) reached.add(name);
      const { rollout } = statusIn(await storedGraft(stage));
      return rollout?.undone && rollout.inFlight === 0 && rollout.failed?.length === 0;
    });
    if ([...reached].join() !== target.name)
      throw new Error(`the bad value reached ${[...reached]}, and not just the canary`);
    const { items } = await stage.client.page({ ...EVENT, namespace: target.namespace }, 100);
    const event = items.find(({ reason }) => reason === "RolloutHalted");
    return `The bad value reached only ${[...reached]}, and was taken back. RolloutHalted: ${event?.message}`;
  },
  expected: () => ({}),
};
