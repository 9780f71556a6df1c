/** `image(text)`: a container image's name in its parts, as a container runtime reads it. */

import { charge } from "./budget.js";
import { Refusal } from "./values.js";

export class Image {
  constructor(
    readonly registry: string,
    readonly repository: string,
    /** Empty if the name has none. */
    readonly tag: string,
    readonly digest: string,
  ) {}
}

const DOCKER_HUB = "docker.io";
const HUB_HOSTS = ["index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"];
const LONGEST = 1000;
const HOST = /^([A-Za-z\d][A-Za-z\d.-]*|\[[\da-fA-F:]+\])(:\d+)?$/;
const PATH = /^[a-z\d]+(([._/]|__|-+)[a-z\d]+)*$/;
const NAME = /^(?<name>[^@]+?)(:(?<tag>\w[\w.-]{0,127}))?(@(?<digest>[\w+.-]+:[\da-fA-F]{32,}))?$/;

/** A runtime takes any other first part of a name for a user of Docker Hub. */
export function readsAsHost(part: string): boolean {
  return /[.:A-Z]|^localhost$/.test(part);
}

function parsed(text: string): Image | undefined {
  charge(text.length / 4);
  const { name = "", tag = "", digest = "" } = (text.length <= LONGEST && NAME.exec(text)?.groups) || {};
  const [first = "", ...rest] = name.split("/");
  const hasHost = rest.length > 0 && readsAsHost(first);
  const registry = !hasHost || HUB_HOSTS.includes(first) ? DOCKER_HUB : first;
  const path = hasHost ? rest.join("/") : name;
  if (!HOST.test(registry) || !PATH.test(path)) return undefined;
  return new Image(
    registry,
    registry === DOCKER_HUB && !path.includes("/") ? `library/${path}` : path,
    tag,
    digest,
  );
}

function image(text: string): Image {
  const found = parsed(text);
  if (!found) throw new Refusal("this is not an image's name, such as nginx:1.27; isImage() tells");
  return found;
}

/** The `registry` may have a path, such as `mirror.example.com/hub`. */
function withRegistry({ repository, tag, digest }: Image, registry: string): string {
  const [host = "", ...path] = registry.split("/");
  if (!HOST.test(host) || !readsAsHost(host) || (path.length > 0 && !PATH.test(path.join("/"))))
    throw new Refusal("this is not a registry, such as mirror.example.com or mirror.example.com/hub");
  return `${registry}/${repository}${tag && `:${tag}`}${digest && `@${digest}`}`;
}

const tagOf = ({ tag, digest }: Image) => tag || (digest ? "" : "latest");

export const IMAGE_FUNCTIONS = {
  "image(string): Image": image,
  "isImage(string): bool": (text: string) => parsed(text) !== undefined,
  "Image.registry(): string": ({ registry }: Image) => registry,
  "Image.repository(): string": ({ repository }: Image) => repository,
  "Image.tag(): string": tagOf,
  "Image.digest(): string": ({ digest }: Image) => digest,
  "Image.identifier(): string": (each: Image) => each.digest || tagOf(each),
  "Image.containsDigest(): bool": ({ digest }: Image) => digest !== "",
  "Image.withRegistry(string): string": withRegistry,
};
