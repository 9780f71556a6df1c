/** Today's build beside each released one: what that stored, sent, granted and promised all still holds. */
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, describe, expect, it } from "vitest";
import { kubeconfigOf } from "../support/accounts.js";
import { useCluster } from "../support/cluster.js";
import { configMap, namespace } from "../support/objects.js";
import { run, start } from "../support/process.js";
import { buildRelease, hasReleases, RELEASES } from "../support/released.js";
import { everyFunctionWorks, FULL_SETTINGS, inMode, workForEveryFunction } from "../support/scenario.js";
import { CLI } from "../support/spawn.js";
import { available } from "../support/tools.js";

/** The reports of versions 1 and 2 lack a result's `code`. */
const withoutCodes = (text) =>
  JSON.parse(text, function (key, value) {
    return key === "code" && "outcome" in this ? undefined : value;
  });

/** What the released builds did by default. A rollout and the brake each need a ledger, and so more requests and rights. */
const unpaced = (settings) =>
  Object.fromEntries(
    Object.entries(settings).map(([key, section]) => [
      key,
      { ...section, rollout: false, maxRemovals: "unlimited" },
    ]),
  );

const forEachRelease = describe.runIf(available("The released commits", hasReleases())).each(RELEASES);

forEachRelease("after an upgrade from version $version", (release) => {
  const BUILDS = { released: release.folder, today: resolve(".") };
  beforeAll(() => buildRelease(release), 600_000);

  describe("the cluster", () => {
    const cluster = useCluster();
    const startOf = (build, args, env) =>
      start(process.execPath, [join(BUILDS[build], "dist/cli.js"), ...args], {
        env: { KUBECONFIG: cluster.kubeconfig, ...env },
      });
    const released = (...args) => startOf("released", args).exited;

    async function grantReleasedRoles(...flags) {
      await cluster.applyAll(JSON.parse((await released("rbac", "-o", "json", ...flags)).stdout).items);
    }

    it("gets no write for what the released build stored, and can be released", async () => {
      await cluster.configure(FULL_SETTINGS);
      const { state, done, undone } = await workForEveryFunction(cluster);
      expect(await released("run", "--once")).toMatchObject({ code: 0 });
      expect(await state()).toEqual(done);
      const settled = JSON.parse((await released("diff", "-o", "json")).stdout);

      cluster.proxy.reset();
      const { code, stdout } = await cluster.cli(["run", "--once", "-o", "json"]);
      expect([code, cluster.proxy.writes]).toEqual([0, []]);
      expect(withoutCodes(stdout)).toEqual(
        withoutCodes(JSON.stringify(settled)).map(({ dryRun: _, ...report }) => report),
      );

      await cluster.configure(inMode("release"));
      expect(await cluster.cli(["run", "--once"])).toMatchObject({ code: 0 });
      expect(await state()).toEqual({ ...undone, labels: { team: "ml" } });
      expect(await cluster.get(configMap("kubegraft-system", "kubegraft-transport-tls"))).toBeUndefined();
      expect(await released("diff")).toMatchObject({ code: 0 });
    });

    it("gets no more requests than the released build sent, and none for OpenAPI", async () => {
      await cluster.configure(FULL_SETTINGS);
      const { state, done } = await workForEveryFunction(cluster);
      for (let count = 0; count < 40; count++) await cluster.namespace({ labels: { team: "ml" } });
      const sweepsOf = async (build) => {
        await cluster.configure(inMode("release"));
        await released("run", "--once");
        const counts = [];
        for (const settings of [FULL_SETTINGS, FULL_SETTINGS, inMode("release")]) {
          await cluster.configure(build === "today" ? unpaced(settings) : settings);
          cluster.proxy.reset();
          await startOf(build, ["run", "--once"]).exited;
          expect(cluster.proxy.requests.filter(({ path }) => path.includes("openapi"))).toEqual([]);
          if (settings === FULL_SETTINGS) expect(await state()).toEqual(done);
          // Only today's build keeps the names of its former copies, in a ledger.
          counts.push(
            cluster.proxy.requests.filter(({ path }) => !path.includes("/kubegraft-targets-")).length,
          );
        }
        return counts;
      };
      await released("run", "--once");
      const [before, now] = [await sweepsOf("released"), await sweepsOf("today")];
      for (const [sweep, count] of now.entries()) expect(count).toBeLessThanOrEqual(before[sweep]);
    });

    it("is served under the released roles, with the released metrics", async () => {
      await cluster.configure(FULL_SETTINGS);
      await grantReleasedRoles("--all-in-one");
      const flags = ["run", "--port", "0", "--kubeconfig", await kubeconfigOf(cluster, "kubegraft")];
      const metricsOf = async (running) => {
        const [, url] = await running.prints(/"url":"([^"]+)"/);
        return (await (await fetch(`${url}/metrics`)).text()).match(/^# TYPE kubegraft_.*/gm);
      };
      const old = startOf("released", flags);
      const promised = await metricsOf(old);
      await old.kill();
      await cluster.configure(unpaced(FULL_SETTINGS));
      const running = startOf("today", flags);
      await everyFunctionWorks(cluster);
      expect(await metricsOf(running)).toEqual(expect.arrayContaining(promised));
    });

    it("gives the released report for each of the released payloads", async () => {
      await cluster.apply(namespace("ml"));
      const folder = join(release.folder, "test/payloads");
      for (const file of readdirSync(folder).filter((name) => name.endsWith(".json"))) {
        const args = ["invoke", file.split(".")[0], join(folder, file), "--dry-run", "-o", "json"];
        const [before, now] = await Promise.all(
          Object.keys(BUILDS).map(
            (build) => startOf(build, [...args, "--config", join(folder, "settings.yaml")]).exited,
          ),
        );
        expect([now.code, withoutCodes(now.stdout)], file).toEqual([
          before.code,
          withoutCodes(before.stdout),
        ]);
      }
    });
  });

  it("keeps every command and flag", async () => {
    const help = async (program, ...command) =>
      (await run(process.execPath, [program, ...command, "--help"])).stdout;
    const flagsIn = (text) => text.match(/^ {2}(-\w, )?--[\w-]+( <)?/gm);
    const commands = (await help(release.cli)).split("Commands:")[1].match(/(?<=^ {2})(?!help)[a-z-]+/gm);
    expect(commands).toContain("install-trust-bundle");
    for (const command of commands) {
      const [before, now] = await Promise.all([help(release.cli, command), help(CLI, command)]);
      expect(flagsIn(now), command).toEqual(expect.arrayContaining(flagsIn(before)));
    }
  });

  it("keeps every export, program and deployable folder", async () => {
    const surfaceOf = async (build) => {
      const manifest = JSON.parse(readFileSync(join(build, "package.json"), "utf8"));
      const exported = await import(pathToFileURL(join(build, manifest.exports["."].default)).href);
      return [
        ...Object.entries(exported).map(([name, value]) => `export ${name}: ${typeof value}`),
        ...Object.entries(manifest.bin).map((entry) => `program ${entry}`),
        ...readdirSync(join(build, "dist/functions")).map((name) => `folder ${name}`),
      ];
    };
    expect(await surfaceOf(BUILDS.today)).toEqual(expect.arrayContaining(await surfaceOf(release.folder)));
  });
});
