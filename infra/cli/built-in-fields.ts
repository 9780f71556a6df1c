/** The fields of Kubernetes' own kinds, from client-node's models, so that a Graft's types can be judged with no cluster. */
import * as models from "@kubernetes/client-node/dist/gen/models/all.js";
import type { Expectation, Type } from "../../functions/graft/fit.js";
import { groupOf, type Kind } from "../../shared/kube/objects.js";

type Model = { attributeTypeMap?: { baseName: string; type: string }[] };

const MODELS = new Map<string, Model>(Object.entries(models));
const PLAIN: Record<string, Type> = { string: "text", number: "a number", boolean: "true or false" };

/** The models call a quantity text, though the server takes a number too. */
const QUANTITY =
  /^(limits|requests|hard|max|min|default|defaultRequest|maxLimitRequestRatio|capacity|overhead|podFixed|sizeLimit|divisor|averageValue)$/;

export function builtInFields({ apiVersion, kind }: Kind): Expectation | undefined {
  const group = groupOf(apiVersion);
  if (!/^(\w*|.*\.k8s\.io)$/.test(group)) return undefined;
  return expectationFor(`V${apiVersion.slice(group ? group.length + 2 : 1)}${kind}`, false);
}

function expectationFor(type: string, isQuantity: boolean): Expectation | undefined {
  const plain = PLAIN[type];
  if (plain) return { types: isQuantity ? ["text", "a number"] : [plain] };
  const item = /^Array<(.*)>$/.exec(type)?.[1];
  if (item) return { types: ["a list"], item: expectationFor(item, isQuantity) };
  const value = /^\{ \[key: string\]: (.*); \}$/.exec(type)?.[1];
  if (value) return { types: ["a map"], under: () => expectationFor(value, isQuantity) };
  const fields = MODELS.get(type)?.attributeTypeMap;
  const under = (key: string) => {
    const field = fields?.find(({ baseName }) => baseName === key);
    return field && expectationFor(field.type, QUANTITY.test(key) || type.endsWith("MetricTarget"));
  };
  return fields && { types: ["a map"], keys: fields.map(({ baseName }) => baseName), under };
}
