/** Templates, expressions and paths, with no cluster. */
import fc from "fast-check";
import { expect, it } from "vitest";
import { expectationOf } from "../../functions/graft/fit.js";
import { readProgram } from "../../functions/graft/program.js";
import { readTemplate, renderFields } from "../../functions/graft/template.js";
import { renderText, TextReader } from "../../functions/graft/text.js";
import { withBudget } from "../../shared/cel/budget.js";
import { compileExpression } from "../../shared/cel/expression.js";
import { parsePath } from "../../shared/merge/parse-path.js";
import { formatPath, itemWithKeys, itemWithValue } from "../../shared/merge/paths.js";
import { SpecError } from "../../shared/support/errors.js";

const object = {
  kind: "Pod",
  metadata: { name: "web", labels: { app: "web", constructor: "c", "app.kubernetes.io/instance": "argo" } },
  spec: { replicas: 2, ratio: 0.5, containers: [{ name: "a" }, { name: "b", tty: true }] },
};
const scope = { variables: { object }, secret: false };
const reader = () => new TextReader(["object"]);
const rendered = (text) => withBudget(100_000, () => renderText(reader().text(text, ["at"]), scope));
const anyText = fc.string({ unit: "binary", maxLength: 20 });

it.each([
  ["${object.spec.replicas + 1}", 3],
  ["${object.spec.ratio * 2.0}x", "1x"],
  ["${object.spec.replicas}\n", 2],
  ["a-${object.metadata.name}-${true}", "a-web-true"],
  ["$${HOME} $$ $ {}", "${HOME} $$ $ {}"],
  ["${{'a': '}'}.a}}", "}}"],
  ["${'\\'}' + r'\\d'}", "'}\\d"],
  ["a${object.?none}", undefined],
  ["${[object.?none, 1, {'k': object.?none}]}", [1, {}]],
  ["${[?object.?none, ?object.?kind].size()}", 1],
  ["${object.metadata.labels.constructor + {'constructor': 'd'}.constructor}", "cd"],
  ["${has(object.spec.containers[1].tty) ? 'tty' : null}", "tty"],
  ["${pick(object.metadata.labels, ['app*'])}", { app: "web" }],
  ["${object.metadata.labels.transformMap(k, v, k == 'app', v + '!')}", { app: "web!" }],
  ["${sha256({'a': 1, 'b': [2]}) == sha256({'b': [2], 'a': 1})}", true],
  ["${sha256('abc')}", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"],
  ["${string(base64.decode(base64.encode('żółw')))}", "żółw"],
  [
    "${quantity('1Gi').isGreaterThan(quantity('1000M')) && quantity(2).compareTo(quantity('2000m')) == 0}",
    true,
  ],
  ["${[[3, 1], [3]].flatten().distinct().sort() + [[1, 2].sum(), ['a', 'b'].max()]}", [1, 3, 3, "b"]],
  ["${fromYaml('a: [1, x]').a}", [1, "x"]],
  [`\${'${"a".repeat(60)}!'.matches('^(a+)+$')}`, false],
  [
    "${secretsOf({'volumes': [{'projected': {'sources': [{'secret': {'name': 'b'}}]}}], 'initContainers': [{'envFrom': [{'secretRef': {'name': 'a'}}]}]})}",
    ["a", "b"],
  ],
])("renders %j", (text, value) => {
  expect(rendered(text)).toEqual(value);
});

const doubled = (step) =>
  `\${cel.bind(x, ['aaaaaaaa'], ${`cel.bind(x, ${step}, `.repeat(24)}x == x${")".repeat(25)}}`;
it.each([
  ["a list that doubles", doubled("x + x")],
  ["a value that holds another twice", doubled("[x, x]")],
  [
    "many verbs",
    `\${cel.bind(l, '${"x".repeat(99)}'.split('').map(x, 0.5), l.map(x, '${"%f".repeat(99)}'.format(l)))}`,
  ],
  ["text that doubles", doubled("[x[0] + x[0]]")],
  ["text that squares", doubled("[x[0].replace('a', x[0])]")],
  [
    "errors that a macro forgives",
    `\${cel.bind(l, '${"x".repeat(99)}'.split(''), l.exists(a, l.exists(b, l.exists(c, l.exists(d, false)))))}`,
  ],
])("stops %s", (_what, text) => {
  expect(() => rendered(text)).toThrow("over the limit of 100000 steps");
});

it.each([
  ["object.metadata.labels[?'a'].orValue(object.spec.x)", ["object.metadata.labels.a", "object.spec.x"]],
  ["has(object.spec.a) && object.data[object.kind] == 1", ["object.spec.a", "object.kind", "object.data"]],
  ["object.items.map(object, object.inner)", ["object.items"]],
  ["object.all.filter(s, s.status.ready).size()", ["object.all.status.ready", "object.all.kind"]],
  ["cel.bind(m, object.metadata, m.name)", ["object.metadata.name"]],
  [
    "object.all.filter(s, s.metadata.name != '').map(s, s.metadata.uid)",
    ["object.all.metadata.name", "object.all.metadata.uid"],
  ],
])("finds what %s reads", (text, paths) => {
  const reads = withBudget(1000, () => compileExpression(text, ["object"])).reads(
    (path) => path.join() === "object,all",
  );
  expect(reads.map(({ path }) => path.join("."))).toEqual(paths);
});

it("gives back any text that is escaped, and any that an expression quotes", () => {
  const piece = fc.oneof(anyText, fc.constantFrom("${", "}", "{", "'", '"', "\\", "//"));
  const text = fc.array(piece, { maxLength: 6 }).map((pieces) => pieces.join(""));
  fc.assert(
    fc.property(text, text, (outside, inside) => {
      fc.pre(!/\$$|\$\$\{/.test(outside));
      const literal = outside.replaceAll("${", () => "$${");
      expect(rendered(`<${literal}\${${JSON.stringify(inside)}}>`)).toBe(`<${outside}${inside}>`);
    }),
    { numRuns: 1000 },
  );
});

it("meets any template with fields, or with an error that has a place", () => {
  const word = fc.constantFrom(
    ..."${ ${ } } $ { ( ) [ ] [? .? . , : ? ' \" \\ // + == ! in 1 1.5 1u null b'a' object object.spec sources .map(x, x has( cel.bind( .optMap( .transformMap(k,v, .matches( pick( fromYaml( optional.none() type(1) \n é".split(
      " ",
    ),
  );
  const text = fc
    .array(word, { maxLength: 10 })
    .chain((words) => fc.constantFrom(words.join(""), `\${${words.join("")}}`));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      text,
      fc.jsonValue({ maxDepth: 1 }),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(
        fc.oneof(text, fc.constantFrom("name", "metadata", "labels", "__proto__")),
        tie("value"),
        { maxKeys: 2 },
      ),
    ),
  }));
  const seen = { fields: 0, errors: 0 };
  fc.assert(
    fc.property(value, (given) => {
      try {
        readProgram({ match: { kinds: [{ apiVersion: "v1", kind: "Pod" }] }, set: { spec: given } });
        const template = withBudget(10_000, () =>
          readTemplate({ spec: given }, ["set"], new TextReader(["object", "sources"])),
        );
        JSON.stringify(withBudget(10_000, () => renderFields(template, expectationOf(), scope, object)));
        seen.fields++;
      } catch (error) {
        expect(error).toBeInstanceOf(SpecError);
        expect(error.message).toMatch(/^(spec\.)?set\.spec/);
        seen.errors++;
      }
    }),
    { numRuns: 5000 },
  );
  expect(Math.min(seen.fields, seen.errors)).toBeGreaterThan(500);
});

it("reads back every path that a report prints", () => {
  const name = fc.stringMatching(/^[\w./-]{1,8}$/);
  const step = fc.oneof(
    anyText,
    name.map((text) => itemWithKeys({ name: text })),
    fc.nat(65_535).map((containerPort) => itemWithKeys({ containerPort, protocol: "TCP" })),
    anyText.map(itemWithValue),
  );
  fc.assert(
    fc.property(anyText, fc.array(step, { maxLength: 5 }), (first, rest) => {
      expect(parsePath(formatPath([first, ...rest]))).toEqual([first, ...rest]);
    }),
    { numRuns: 1000 },
  );
});
