/** What the manual promises, worked out from the ledger. It shares no code with the product. */
import { createHash, X509Certificate } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { idOf } from "./api.js";
import { infoOf } from "./grafts.js";
import { copyOf, FLAGS, TAMPERER } from "./world.js";

const sha256 = (data) => createHash("sha256").update(data).digest("hex");
const at = (value, path) => path.reduce((inner, key) => inner?.[key], value);

function tampered(object, path) {
  return object.metadata.managedFields.some(
    ({ manager, fieldsV1 }) =>
      manager === TAMPERER &&
      at(
        fieldsV1,
        path.map((key) => `f:${key}`),
      ),
  );
}

function bundleOf(cas) {
  const sorted = cas.map(({ pem }) => [sha256(new X509Certificate(pem).raw), pem]).sort();
  const fingerprint = `sha256:${sha256(`nvcf-trust-bundle-v1\n${sorted.map(([digest]) => `${digest}\n`).join("")}`)}`;
  return { "nvcf-ca-bundle.pem": sorted.map(([, pem]) => pem).join(""), fingerprint };
}

/** The foreign fields that are lost, and the targets that are wrong. */
export function judge(world, cluster) {
  const lost = [];
  const wrong = [];
  for (const [id, fields] of world.foreign) {
    for (const { path, value } of fields.values()) {
      if (!isDeepStrictEqual(at(cluster.get(id), path), value))
        lost.push(`${id} ${path.join(".")}: wrote ${JSON.stringify(value)}`);
    }
  }

  /** A map holds the wanted keys. Any other is a foreign one, or the tamperer's own unless it is retired. */
  function holds(id, path, wanted, retired = []) {
    const object = cluster.get(id);
    const entries = Object.entries(at(object, path) ?? {}).filter(
      ([key]) => !/^(theirs-|team$|kubernetes\.io\/)/.test(key),
    );
    const ours = entries.filter(
      ([key]) => key in wanted || retired.includes(key) || !tampered(object, [...path, key]),
    );
    if (!isDeepStrictEqual(Object.fromEntries(ours), wanted)) {
      wrong.push(
        `${id} ${path.join(".")}: ${JSON.stringify(Object.fromEntries(ours)).slice(0, 150)}, not ${JSON.stringify(wanted).slice(0, 150)}`,
      );
    }
  }
  /** The owner's items are there in their order, ours once in each list, and only our apply is left on record. */
  function holdsLists(id, pod, value) {
    const { metadata, spec } = cluster.get(id);
    const { containers, tolerations = [] } = spec.template.spec;
    const isOurs = ({ name, key }) => name === "OURS" || key === "ours";
    const part = (keep) => ({
      containers: containers.map(({ name, env = [] }) => ({ name, env: env.filter(keep) })),
      tolerations: tolerations.filter(keep),
    });
    const theirs = part((item) => !isOurs(item));
    if (!isDeepStrictEqual(theirs, pod))
      lost.push(`${id}: ${JSON.stringify(theirs)}, not ${JSON.stringify(pod)}`);
    const wanted = {
      containers: pod.containers.map(({ name }) => ({ name, env: value ? [{ name: "OURS", value }] : [] })),
      tolerations: value ? [{ key: "ours", value }] : [],
    };
    if (!isDeepStrictEqual(part(isOurs), wanted))
      wrong.push(`${id}: ours are ${JSON.stringify(part(isOurs))}`);
    const entries = metadata.managedFields.filter(({ manager }) => manager.startsWith("kubegraft-lists"));
    const blocking = entries.some(({ fieldsV1 }) => JSON.stringify(fieldsV1).includes("f:tolerations"));
    if (blocking || entries.length !== (value ? 1 : 0) || Boolean(metadata.annotations) !== Boolean(value))
      wrong.push(`${id}: its ownership or its note is left over`);
  }
  function isAbsent(id) {
    if (cluster.has(id)) wrong.push(`${id} should not exist`);
  }

  const graft = world.grafts.wanted;
  const { metadata, status } = cluster.get("Graft kubegraft-system/soak") ?? {};
  const ready = status?.conditions?.find(
    ({ observedGeneration }) => observedGeneration === metadata.generation,
  );
  if (graft && ready?.reason !== "Settled") wrong.push(`the Graft is not settled: ${JSON.stringify(status)}`);

  const bundle = bundleOf(world.trusted);
  for (const { name, team, flags, annotations, service, gang, pod } of world.tenants) {
    holdsLists(`Deployment ${name}/lists`, pod, team === "ml" ? `v${world.cost}` : undefined);
    const labels = team === "none" ? {} : { "our-cost": `${team}-${world.cost}`, [`our-${team}`]: "yes" };
    holds(`Namespace /${name}`, ["metadata", "labels"], labels);
    holds(`Namespace /${name}`, ["metadata", "annotations"], {}, team === "none" ? [] : ["retired"]);
    // What propagates is the namespace's live value, which may be the tamperer's.
    const cost = cluster.get(`Namespace /${name}`).metadata.labels["our-cost"];
    holds(`Deployment ${name}/web`, ["metadata", "labels"], cost ? { "our-cost": cost } : {});
    holds(idOf(copyOf(name)), ["data"], team === "ml" ? bundle : {});
    const text = graft?.team === team ? `${team}-${graft.version}` : undefined;
    holds(`Deployment ${name}/grafted`, ["metadata", "labels"], {
      ...(cost && { "our-cost": cost }),
      ...(text && graft.labels && { "our-graft": text }),
    });
    if (text && graft.creates) holds(idOf(infoOf(name)), ["data"], { text });
    else isAbsent(idOf(infoOf(name)));
    if (service)
      holds(idOf(service), ["spec", "workloadConfig", "featureFlags"], flags ?? {}, flags ? FLAGS : []);
    else isAbsent(`MiniService /${name}`);
    if (gang) holds(idOf(gang), ["metadata", "annotations"], annotations);
    else isAbsent(`PodGang ${name}/gang`);
  }

  const record = cluster.get("ConfigMap kubegraft-system/kubegraft-transport-tls")?.data["config.yaml"] ?? "";
  if (!record.includes(bundle.fingerprint)) wrong.push("the record does not hold the Secret's bundle");
  holds("Deployment tenant-0/web", ["spec", "template", "metadata", "annotations"], {
    "kubegraft.dev/transport-tls-hash": sha256(record).slice(0, 12),
  });
  return { lost, wrong };
}
