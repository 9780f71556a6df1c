/**
 * What a Graft may say about each field, and what an object must then hold. A clause has:
 *
 * - `name`, which is unique, and `unit`, the path that no other clause of the same Graft may overlap;
 * - `spec(n)`, its part of the Graft, and `model(object, n)`, which changes the owner's object to match;
 * - `holds`, if it holds a value against the owner, who may then get a conflict there.
 *
 * All that a clause adds starts with "ours".
 */
import { fits, isMap, memberNamed, valueAt } from "./fields.js";

/** The template that has `value` at `path`. */
function templateAt([step, ...rest], value) {
  if (step === undefined) return value;
  const inner = templateAt(rest, value);
  return typeof step === "string" ? { [step]: inner } : [{ ...step.item, ...inner }];
}

const itemText = (item) =>
  isMap(item) ? Object.entries(item).map(([key, value]) => `${key}=${value}`) : `=${JSON.stringify(item)}`;

const pathText = (path) =>
  path
    .map((step) =>
      step === "*" ? "[*]" : typeof step === "string" ? `.${step}` : `[${itemText(step.item)}]`,
    )
    .join("")
    .slice(1);

function expressionFor(path) {
  const stepOf = (step) => {
    if (typeof step === "string") return `['${step}']`;
    const [[key, value]] = Object.entries(step.item);
    return `.filter(i, i.${key} == '${value}')[0]`;
  };
  return `object${path.map(stepOf).join("")}`;
}

export function setAt(object, path, value) {
  valueAt(object, path.slice(0, -1))[path.at(-1)] = value;
}

function removeAll(holder, [step, ...rest]) {
  if (typeof holder !== "object") return;
  const keys = Array.isArray(holder)
    ? [...holder.keys()].filter((index) => step === "*" || fits(holder[index], step.item)).reverse()
    : [step];
  for (const key of keys) {
    if (rest.length > 0) removeAll(holder[key], rest);
    else if (Array.isArray(holder)) holder.splice(key, 1);
    else delete holder[key];
  }
}

/** `valueFor` gives the value from the owner's. Inside an atomic map, `set` replaces that whole map, unless it is a map of text. */
function setting(field, verb, path, { text, valueFor = (_theirs, n) => text(n), holds = true }) {
  const unit = field.root ?? path;
  return {
    name: `${verb} ${pathText(path)}`,
    unit,
    holds,
    spec: (n) => ({ set: templateAt(path, text(n)) }),
    model(object, n) {
      const replaced = /^(nodeSelector|options)$/.test(unit.at(-1)) ? path : unit;
      setAt(object, replaced, templateAt(path.slice(replaced.length), valueFor(valueAt(object, path), n)));
    },
  };
}

function prefixing(field, expression, prefixed) {
  return setting(field, "prefix", field.path, {
    text: (n) => `\${${expression(expressionFor(field.path), `'ours${n}-'`)}}`,
    valueFor: (theirs, n) => prefixed(theirs, `ours${n}-`),
  });
}

/** `add`, or `defaults`, which leaves an atomic value that the owner has. */
function joining(field, verb, path, oursFor, join) {
  return {
    name: `${verb} ${pathText(path)}`,
    unit: field.root ?? path,
    spec: (n) => ({ [verb]: templateAt(path, oursFor(n)) }),
    model: (object, n) => (verb === "defaults" && field.root) || join(object, n),
  };
}

function* onScalar(field) {
  const { path, value, root } = field;
  if (typeof path.at(-1) !== "string" || field.isKey) return;
  if (typeof value === "number") {
    yield setting(field, "set", path, { text: (n) => n });
    yield setting(field, "double", path, {
      text: () => `\${${expressionFor(path)} * 2}`,
      valueFor: (theirs) => theirs * 2,
    });
    return;
  }
  yield setting(field, "set", path, { text: (n) => `ours${n}` });
  yield prefixing(
    field,
    (read, prefix) => `${prefix} + ${read}`,
    (theirs, prefix) => prefix + theirs,
  );
  yield {
    ...joining(
      field,
      "defaults",
      path,
      (n) => `ours${n}`,
      () => {},
    ),
    name: `defaults, in vain, ${pathText(path)}`,
  };
  if (root) {
    yield {
      ...joining(
        field,
        "add",
        path,
        (n) => `ours${n}`,
        (object, n) => setAt(object, path, `ours${n}`),
      ),
    };
    return;
  }
  const agreeing = { text: () => `\${${expressionFor(path)}}`, valueFor: (theirs) => theirs, holds: false };
  yield setting(field, "agree with", path, agreeing);
}

function* onOpenMap(field) {
  const path = [...field.path, "ours"];
  const text = (n) => `v${n}`;
  yield setting(field, "set", path, { text, holds: Boolean(field.root) });
  for (const verb of ["add", "defaults"])
    yield joining(field, verb, path, text, (object, n) => setAt(object, path, text(n)));
  yield prefixing(
    field,
    (read, prefix) => `${read}.transformMap(k, v, ${prefix} + v)`,
    (theirs, prefix) =>
      Object.fromEntries(Object.entries(theirs).map(([key, value]) => [key, prefix + value])),
  );
}

function* onList(field) {
  const { path, root, value } = field;
  const ours = (n) => [memberNamed(field, `ours${n}`)];
  for (const verb of ["add", "defaults"])
    yield joining(field, verb, path, ours, (object, n) => valueAt(object, path).push(...ours(n)));
  if (!root) return;
  yield setting(field, "set", path, { text: ours });
  const key = isMap(value[0]) && ("key" in value[0] ? "key" : "name");
  yield prefixing(
    field,
    (read, prefix) =>
      `${read}.map(m, ${key ? `m.transformMap(k, v, k == '${key}' ? ${prefix} + v : v)` : `${prefix} + m`})`,
    (theirs, prefix) => theirs.map((each) => (key ? { ...each, [key]: prefix + each[key] } : prefix + each)),
  );
}

/** The field's own path, that with `*` for its last item, and those that name its last item by another field. */
function* removals({ path, root }, stored) {
  const last = path.findLastIndex((step) => typeof step === "object");
  const item = last < 0 ? undefined : valueAt(stored, path.slice(0, last + 1));
  const others = Object.entries(isMap(item) ? item : {})
    .filter(
      ([key, value]) => typeof value === "string" && !(key in path[last].item) && key !== path[last + 1],
    )
    .slice(0, 1)
    .map(([key, value]) => ({ item: { [key]: value } }));
  const patterns = [path, ...(last < 0 ? [] : ["*", ...others].map((step) => path.with(last, step)))];
  for (const pattern of patterns) {
    const isList = last >= 0 && (pattern !== path || last === path.length - 1);
    yield {
      name: `remove ${pathText(pattern)}`,
      unit: [root ?? path, isList ? path.slice(0, last) : path].sort((a, b) => a.length - b.length)[0],
      spec: () => ({ remove: [pathText(pattern)] }),
      model: (object) => removeAll(object, pattern),
    };
  }
}

export function clausesFor(fields, stored) {
  const all = fields.flatMap((field) => {
    const { value, inMember, isOpen, isNeeded, isKey, path } = field;
    const writing = Array.isArray(value) ? onList : isOpen ? onOpenMap : !isMap(value) && onScalar;
    // A new container would need defaults that only the server knows.
    const isWritable = writing && !inMember && path.at(-1) !== "containers";
    return [...(isWritable ? writing(field) : []), ...(isNeeded || isKey ? [] : removals(field, stored))];
  });
  return [...new Map(all.map((clause) => [clause.name, clause])).values()];
}

/** Lists are joined, and in them the items of one name. */
export function mergedSpecs(a, b) {
  if (Array.isArray(a) && Array.isArray(b)) {
    const twinOf = (item, list) =>
      list.find(
        (other) =>
          isMap(item) &&
          ["name", "mountPath"].some((key) => key in item) &&
          item.name === other.name &&
          item.mountPath === other.mountPath,
      );
    return [...a.map((item) => mergedSpecs(item, twinOf(item, b))), ...b.filter((item) => !twinOf(item, a))];
  }
  if (!isMap(a) || !isMap(b)) return b ?? a;
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((key) => [key, mergedSpecs(a[key], b[key])]));
}
