import * as z from "zod/mini";
import type { Path } from "../merge/paths.js";

export const LABELS: Path = ["metadata", "labels"];
export const ANNOTATIONS: Path = ["metadata", "annotations"];
export const FINALIZERS: Path = ["metadata", "finalizers"];

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const KEY_NAME = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;

export function isDnsLabel(text: string): boolean {
  return text.length <= 63 && DNS_LABEL.test(text);
}

export function isDnsSubdomain(text: string): boolean {
  return text.length <= 253 && text.split(".").every((part) => DNS_LABEL.test(part));
}

function isQualifiedName(key: string): boolean {
  const slash = key.indexOf("/");
  return KEY_NAME.test(key.slice(slash + 1)) && (slash < 0 || isDnsSubdomain(key.slice(0, slash)));
}

function textThat(test: (text: string) => boolean, problem: string) {
  return z.string().check(z.refine(test, problem));
}

const KEY_FORM =
  "an optional DNS prefix and /, then up to 63 letters, digits, -, _ or . with a letter or digit at each end";

export const namespaceName = textThat(
  isDnsLabel,
  "is not a valid namespace name: use up to 63 lower-case letters, digits or -",
);
/** `*` stands for any run of characters. */
export const namespaceGlob = textThat(
  (glob) => isDnsLabel(glob.replaceAll("*", "x")),
  "is not a valid namespace name: use up to 63 lower-case letters, digits or -, with * for any run of them",
);
export const objectName = textThat(
  isDnsSubdomain,
  "is not a valid name: use up to 253 lower-case letters, digits, - or .",
);
export const labelKey = textThat(isQualifiedName, `is not a valid label key: use ${KEY_FORM}`);
export const annotationKey = textThat(
  (key) => isQualifiedName(key.toLowerCase()),
  `is not a valid annotation key: use ${KEY_FORM}`,
);
export const labelValue = textThat(
  (value) => value === "" || KEY_NAME.test(value),
  "is not a valid label value: use up to 63 letters, digits, -, _ or . with a letter or digit at each end",
);

export const labels = z.record(labelKey, labelValue);
export const annotations = z
  .record(annotationKey, z.string())
  .check(
    z.refine(
      (map) => Buffer.byteLength(Object.entries(map).flat().join("")) <= 256 * 1024,
      "are over the API server's limit of 256 KiB",
    ),
  );
