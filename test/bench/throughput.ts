import { Agent, request as forward } from "node:http";
import pLimit from "p-limit";
import { listen } from "../../infra/hosts/listen.js";
import { apiRoot } from "../../shared/kube/discovery.js";
import { connect } from "./peers/bare.mjs";
import {
  alternate,
  converged,
  IN_FLIGHT,
  MANY_ROUNDS,
  median,
  quantile,
  range,
  ratiosOf,
  row,
  timed,
  times,
} from "./rig.js";
import { prepare, WORKLOADS } from "./workloads.js";

export const TARGETS = 2000;
export const rate = (runs) => `${Math.round(TARGETS / (median(runs) / 1000))}/s`;

/** The baseline, which also leaves every target wrong for the product's turn. */
export const bareApplies = (cluster, name) =>
  applyBarely(cluster, range(TARGETS).map(WORKLOADS[name].wrong), `kubegraft-${name}`);

export async function applyBarely(cluster, objects, manager, inFlight = IN_FLIGHT) {
  const { resource } = await cluster.client.discovery.resolve(objects[0]);
  const pathOf = ({ apiVersion, metadata }) =>
    `${apiRoot(apiVersion)}/${metadata.namespace ? `namespaces/${metadata.namespace}/` : ""}${resource}/${metadata.name}`;
  cluster.bare ??= connect(cluster.plane);
  return timed(() =>
    pLimit(inFlight).map(objects, (object) => cluster.bare.apply(pathOf(object), object, manager)),
  );
}

/** Turns the function on in a running bridge, and times it from its list until it is idle. Then it is off again. */
export async function fix(cluster, name, bridge, writers) {
  const took = await timed(async () => {
    await cluster.configure(WORKLOADS[name].settings);
    await converged(bridge, TARGETS, writers);
  });
  await cluster.configure({});
  await bridge.prints(/no function is on/);
  return took;
}

/** A bridge with no function on, which costs the baseline's turn nothing. */
export async function resting(cluster, args, env) {
  await cluster.configure({});
  return cluster.bridge(args, env);
}

export async function converge(cluster, names) {
  for (const name of names) {
    await prepare(cluster, name, TARGETS);
    const bridge = await resting(cluster);
    const [bare, ours] = await alternate(
      [() => bareApplies(cluster, name), () => fix(cluster, name, bridge)],
      MANY_ROUNDS,
    );
    await bridge.kill();
    const ratios = ratiosOf(bare, ours);
    row(
      `converge, ${name}`,
      rate(ours),
      `bare applies ${rate(bare)}`,
      times(median(ratios)),
      `quartiles ${times(quantile(ratios, 0.25))} to ${times(quantile(ratios, 0.75))}`,
      `a fresh process ${times(ratios[0])}`,
    );
  }
}

export async function httpSink(cluster, names) {
  const agent = new Agent({ keepAlive: true });
  for (const name of names) {
    await prepare(cluster, name, TARGETS);
    const servers = await Promise.all([1, 2].map(() => cluster.serving(["serve", name])));
    const through = (count) => async () => {
      let turn = 0;
      const balancer = await listen(
        (request, response) => {
          const options = { method: "POST", agent };
          request.pipe(
            forward(servers[turn++ % count].url, options, (answer) =>
              answer.pipe(response.writeHead(answer.statusCode)),
            ),
          );
        },
        { host: "127.0.0.1", port: 0 },
      );
      const bridge = await resting(cluster, ["bridge", "--sink", `${balancer.url}/{function}`]);
      const bare = await bareApplies(cluster, name);
      const took = await fix(cluster, name, bridge, servers);
      await bridge.kill();
      await balancer.close();
      return { took, ratio: bare / took };
    };
    const cell = (runs) =>
      `${rate(runs.map(({ took }) => took))} (${times(median(runs.map(({ ratio }) => ratio)))} bare)`;
    const [one, two] = await alternate([through(1), through(2)]);
    row(`HTTP sink, ${name}`, `one process ${cell(one)}`, `two ${cell(two)}`);
    await Promise.all(servers.map((server) => server.kill()));
  }
}
