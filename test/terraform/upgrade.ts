/**
 * Compares whole plans, made against the mock provider in the folder that `.ci/check-terraform` prepares.
 * A resource that keeps its address, and every value but those that the provider updates in place, is not destroyed.
 */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { VERSION_1, VERSION_2, VERSION_3 } from "../support/released.js";

const work = process.argv[2];
const today = join(work, "infra/terraform");
const tofu = (cwd, ...args) => execFileSync(process.env.TOFU, args, { cwd, maxBuffer: 1 << 30 }).toString();

function moduleOf({ version, commit }) {
  const folder = join(work, `version-${version}/terraform`);
  mkdirSync(folder, { recursive: true });
  execFileSync("tar", ["-x", "-C", folder], {
    input: execFileSync("git", ["archive", `${commit}:infra/terraform`]),
  });
  tofu(folder, "init", "-backend=false", `-plugin-dir=${join(work, "mirror")}`);
  return folder;
}

const [mocks] = readFileSync(join(today, "tests/module.tftest.hcl"), "utf8").split(/^run /m);

/** For each set of variables, the planned values by address. */
function plans(module, ...runs) {
  const blocks = runs.map(
    (variables, index) => `run "r${index}" {\ncommand = plan\nvariables {\n${variables}\n}\n}`,
  );
  writeFileSync(join(module, "plans.tftest.hcl"), [mocks, ...blocks].join("\n"));
  return tofu(module, "test", "-json", "-verbose", "-filter=plans.tftest.hcl")
    .trim()
    .split("\n")
    .flatMap((line) => JSON.parse(line).test_plan ?? [])
    .map(
      ({ resource_changes }) =>
        new Map(resource_changes.map(({ address, change }) => [address, change.after])),
    );
}

/** What differs for the resources of the first plan. */
const changes = (before, after) =>
  [...before].flatMap(([address, values]) =>
    after.has(address)
      ? Object.keys(values)
          .filter((key) => !isDeepStrictEqual(values[key], after.get(address)[key]))
          .map((key) => `${address.replace(/\[.*/, "")}.${key}`)
      : `${address} is destroyed`,
  );
const only = (allowed, found) =>
  assert.deepEqual(
    found.filter((each) => !allowed.includes(each)),
    [],
  );

const secrets = '{ namespace-metadata = "first", tls-config = "second" }';
const byKubeconfig = `gke_dns_endpoint = null\nkubeconfig_secrets = ${secrets}\ntopic_prefix = "events"`;
const fleetOf = (...names) =>
  `clusters = {\n${names.map((name) => `${name} = { kubeconfig_secrets = ${secrets.replaceAll('= "', `= "${name}-`)}, bridge_member = "principal://${name}" }`).join("\n")}\n}`;

const before = plans(moduleOf(VERSION_1), "", byKubeconfig);
const [gke, other, withOne, withTwo] = plans(today, "", byKubeconfig, fleetOf("b"), fleetOf("a", "b"));
assert.ok(before[0].size > 30);

const ALERT_TEXT = "google_monitoring_alert_policy.dead_letters.documentation";
const UPDATED_IN_PLACE = [
  ALERT_TEXT,
  "google_pubsub_subscription.push.push_config",
  "google_project_iam_custom_role.connect.permissions",
  "google_monitoring_alert_policy.dead_letters.conditions",
];
only(UPDATED_IN_PLACE, [...changes(before[0], gke), ...changes(before[1], other)]);
for (const release of [VERSION_2, VERSION_3]) {
  const [one, two, fleet] = plans(moduleOf(release), "", byKubeconfig, fleetOf("a", "b"));
  only([ALERT_TEXT], [...changes(one, gke), ...changes(two, other), ...changes(fleet, withTwo)]);
}
// Read backwards, these are also the removal of a cluster.
only(
  [
    "google_cloudfunctions2_function.this.service_config",
    "google_monitoring_alert_policy.dead_letters.conditions",
  ],
  [...changes(gke, withOne), ...changes(withOne, withTwo)],
);
assert.ok(withTwo.has('google_pubsub_topic.events["a/tls-config"]'));
console.log("The upgrade destroys nothing, and a cluster comes and goes with no change to another's queue.");
