import { LABELS } from "../../shared/kube/metadata-keys.js";
import {
  describe,
  type Kind,
  type KubeObject,
  keyOf,
  NAMESPACE,
  type Name,
  type ObjectMeta,
  refTo,
} from "../../shared/kube/objects.js";
import { hasTrace } from "../../shared/merge/note/note.js";
import { isChosenNamespace, mayBeChosen, type NamespaceChoice } from "../../shared/rules/namespace-choice.js";
import {
  defineRule,
  type Read,
  type Reads,
  type Rule,
  type Source,
  type Spread,
  type Want,
} from "../../shared/rules/rule.js";
import {
  COPY_PATHS,
  forbiddenSort,
  isAutomatic,
  isCopy,
  originOf,
  permissionOf,
  REFLECTOR,
  SOURCE_PATHS,
} from "./annotations.js";
import { applierOf, copyWish, DATA_PATHS } from "./copy.js";

const NOTHING = { fields: {}, unmatched: true };
const LEFT_OUT = {
  keep: "the settings leave out its namespace, or that of its source",
  warnings: [
    "it keeps its data, and is no longer updated; delete it if its namespace must not have that data",
  ],
};

/** To release a copy's fields would empty it, so a copy that we no longer look after is always kept as it is. */
export function reflectRule(
  kind: Kind,
  { from, mayReceive }: { from: NamespaceChoice; mayReceive: Spread["into"] },
  manager: string,
): Rule {
  const mayBeSource = (object: KubeObject) => mayBeChosen(from, object.metadata.namespace) && !isCopy(object);

  function spreadOf(source: KubeObject): Spread | undefined {
    const permission = mayBeSource(source) ? permissionOf(source) : undefined;
    const fills = permission?.fault === undefined ? permission?.fills : undefined;
    return (
      fills && {
        name: source.metadata.name,
        into: (namespace) => mayReceive(namespace) && fills(namespace),
      }
    );
  }

  // The bridge watches only versions, so it holds no data.
  const watched: Source = {
    ...kind,
    reads: [["metadata", "resourceVersion"]],
    of: originOf,
    spreads: spreadOf,
  };
  const namesakes: Source = {
    ...kind,
    reads: [],
    selector: {},
    nameOf: ({ metadata }) => metadata.name,
    immutable: true,
  };
  const whole: Source = { ...kind, of: originOf, immutable: true };
  const namespaces: Source = {
    ...NAMESPACE,
    reads: [LABELS],
    of: (copy) => [{ name: copy.metadata.namespace }, { name: from.selector && originOf(copy)?.namespace }],
  };

  async function isFromChosen({ namespace: name = "" }: Name, read: Read): Promise<boolean> {
    const labels = from.selector && (await read(namespaces, { name }))?.metadata.labels;
    return isChosenNamespace(from, { name, labels });
  }

  /** Of several sources that would each fill the name, the oldest does. */
  async function sourceFilling(home: ObjectMeta, read: Reads): Promise<KubeObject | undefined> {
    const rivals = (await read.all(namesakes)).filter((each) => spreadOf(each)?.into(home));
    const age = ({ metadata }: KubeObject) => Date.parse(metadata.creationTimestamp ?? "");
    for (const { metadata } of rivals.sort((a, b) => age(a) - age(b))) {
      const source = (await isFromChosen(metadata, read)) ? await read(whole, metadata) : undefined;
      if (source && !forbiddenSort(source) && spreadOf(source)?.into(home)) return source;
    }
    return undefined;
  }

  async function wantOfCopy(copy: KubeObject, home: ObjectMeta, read: Reads): Promise<Want> {
    const origin = originOf(copy);
    if (!origin) return { reject: `its annotation ${REFLECTOR}reflects must be namespace/name` };
    const applier = applierOf(copy, manager);
    if (applier)
      return {
        reject: `${applier} has applied data of its own to it, so it is left alone; to keep it as yours, remove its annotation ${REFLECTOR}reflects`,
      };
    const isChosen = mayReceive(home) && (await isFromChosen(origin, read));
    if (!isChosen && !hasTrace(copy, manager)) return LEFT_OUT;
    const source = await read(whole, origin);
    const permission = source && permissionOf(source);
    const left = (why: string) => ({
      keep: `its source ${keyOf(origin)} ${why}`,
      warnings: ["it is left as it is"],
    });
    if (source && isCopy(source)) return left("is a copy itself");
    if (source && forbiddenSort(source)) return left(`is ${forbiddenSort(source)}`);
    if (permission?.fault !== undefined) return left("has an annotation that cannot be read");
    const automatic = isAutomatic(copy);
    if (source && (automatic ? permission?.fills : permission?.allows)?.(home))
      return isChosen ? copyWish(copy, source, { isAutomatic: automatic, manager }) : LEFT_OUT;
    return automatic
      ? { fields: {}, unwanted: true, causes: [describe(refTo(kind, origin))] }
      : left(source ? "does not allow its namespace" : "does not exist");
  }

  async function want(object: KubeObject, read: Reads): Promise<Want> {
    const home = (await read(namespaces, { name: object.metadata.namespace ?? "" }))?.metadata;
    if (!home || home.deletionTimestamp)
      return read.isNew ? NOTHING : { keep: "its namespace is terminating" };
    if (isCopy(object)) return wantOfCopy(object, home, read);

    const fault = mayBeSource(object) && permissionOf(object)?.fault;
    if (fault) return { reject: `${fault}. No copy of it is made, changed or deleted until that is fixed` };
    const source = await sourceFilling(home, read);
    if (!source) return hasTrace(object, manager) ? { keep: "it is no longer marked as a copy" } : NOTHING;
    return read.isNew
      ? copyWish(object, source, { isAutomatic: true, manager })
      : {
          reject: `it has the name of a copy that ${describe(refTo(kind, source.metadata))} asks for, and is no copy, so it is left alone`,
        };
  }

  return defineRule({
    target: { ...kind, reads: [...COPY_PATHS.slice(0, 2), ...SOURCE_PATHS] },
    sources: [watched, namesakes, whole, namespaces],
    covers: [...COPY_PATHS, ...DATA_PATHS, ["type"]],
    retires: DATA_PATHS,
    deleteCreated: true,
    // It must not write to an object that has stopped being a copy since it was read.
    guarded: true,
    concerns: (object) =>
      isCopy(object) || (mayBeSource(object) && permissionOf(object)?.fault !== undefined),
    want,
    release: () => ({ keep: "a copy stays for the pods that use it" }),
  });
}
