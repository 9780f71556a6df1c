import { expect, it } from "vitest";
import { doubtsAbout } from "../../functions/graft/language/doubts.js";
import { readProgram } from "../../functions/graft/language/program.js";

function doubtsOf(value) {
  const set = { metadata: { annotations: { a: value } } };
  const program = readProgram({ at: "admission", match: { workloads: ["Pod"] }, set });
  return doubtsAbout(program, () => undefined).map(({ message }) => message);
}

it.each([
  ["${image('a').withRegistry('harbor')}", "is no registry"],
  ["${image('a').withRegistry('harbor/hub')}", "is no registry"],
  ["${regex.replace(object.metadata.name, '(a)', 'b$1')}", "$1 is only those characters"],
  ["${request.namespace}", "request has only operation and userInfo"],
  ["${request.operation == 'DELETE' ? 'a' : 'b'}", "never DELETE"],
  ["${request.operation in ['CREATE', 'CONNECT'] ? 'a' : 'b'}", "never CONNECT"],
  ["{{ request.object.metadata.name }}", "stays as those characters"],
])("warns of %s", (value, words) => {
  expect(doubtsOf(value)).toEqual([expect.stringContaining(words)]);
});

it.each([
  "${image('a').withRegistry('harbor.example.com/hub')}",
  "${image('a').withRegistry('harbor:5000')}",
  "${regex.replace(object.metadata.name, '(a)$', 'b\\\\1')}",
  "${request.operation in ['CREATE', 'UPDATE'] ? request.userInfo.username : 'b'}",
])("has no doubt about %s", (value) => {
  expect(doubtsOf(value)).toEqual([]);
});
