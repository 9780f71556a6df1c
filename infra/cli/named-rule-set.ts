/** The rule set that a command's argument names: a function, or graft/NAME. */

import type { Engine } from "../../shared/invocation/engine.js";
import { describe, GRAFT, type KubeObject, refTo } from "../../shared/kube/objects.js";
import { camelCase } from "../../shared/rules/definition.js";
import { type Parent, runsGrafts } from "../../shared/rulesets/grafts.js";
import { withUndo } from "../../shared/rulesets/history.js";
import type { RuleSet } from "../../shared/rulesets/rule-set.js";
import { sectionIn } from "../../shared/rulesets/settings.js";
import { InputError, SpecError } from "../../shared/support/errors.js";
import { type ConnectOptions, connectAndLoad, functionNamed } from "./connect.js";
import { loadFunctions } from "./files/load-functions.js";

export type NamedOptions = ConnectOptions;

export class AbsentGraftError extends InputError {}

/** `current` reads it afresh, with the object that it is written in if it is a Graft. */
export async function ruleSetNamed(typed: string, command: string, options: NamedOptions) {
  const [, ofFunction = "", ofGraft] = /^([^/]*)(?:\/(.*))?$/s.exec(typed) ?? [];
  const { name, compileGraft } = functionNamed(
    ofFunction.replace(/^[Gg]rafts?(\.kubegraft\.dev)?$/, "graft"),
    await loadFunctions(options),
  );
  if (Boolean(compileGraft) !== Boolean(ofGraft))
    throw new InputError(
      `give it as: kubegraft ${command} ${name}${compileGraft ? "/NAME -n NAMESPACE" : ""}`,
    );
  const { engine, loaded } = await connectAndLoad({ ...options, forGrafts: Boolean(ofGraft) }, (all) =>
    sectionIn(all, name),
  );
  const section = sectionIn(loaded, name);
  if (!section) throw new InputError(`${name} is off: the settings have no ${camelCase(name)} section`);
  const current = async (): Promise<{ ruleSet: RuleSet; object?: KubeObject }> =>
    runsGrafts(section)
      ? graftNamed(engine, section, ofGraft ?? "", options.namespace)
      : { ruleSet: section };
  return { engine, current, areSettingsPaused: loaded.paused, ...(await current()) };
}

async function graftNamed({ client, grafts }: Engine, parent: Parent, name: string, namespace?: string) {
  const ref = refTo(GRAFT, {
    name,
    namespace: namespace ?? (await client.credentials.get()).namespace,
  });
  const object = await grafts.get(ref);
  if (!object)
    throw new AbsentGraftError(
      `${describe(ref)} does not exist${namespace ? "" : "; give its namespace with -n"}`,
    );
  const compiled = await grafts.compile(parent, object);
  if (!(compiled instanceof SpecError)) return { ruleSet: compiled, object };
  // A team may not read the spec that its Graft is undone to, and must still be able to resume.
  const present = await grafts.compile(parent, withUndo(object, false));
  if (present instanceof SpecError) throw present;
  return {
    ruleSet: { ...present, history: present.history && { ...present.history, isUndone: true } },
    object,
  };
}
