/** Whether a kind has a namespace, where no cluster says. */
import { groupOf, type Kind } from "../../shared/kube/objects.js";

/** Kubernetes' own kinds that have none, and the name that custom ones usually take. */
const CLUSTER_SCOPED =
  /^(Cluster[A-Z]\w*|Namespace|Node|PersistentVolume|CustomResourceDefinition|APIService|(Mutating|Validating)(WebhookConfiguration|AdmissionPolicy(Binding)?)|(Storage|Priority|Runtime|Ingress|Gateway|Device|VolumeAttributes|VolumeSnapshot)Class|CSI(Driver|Node)|VolumeAttachment|CertificateSigningRequest|FlowSchema|PriorityLevelConfiguration|ResourceSlice|IPAddress|ServiceCIDR)$/;

export function isNamespaced({ apiVersion, kind, namespaced }: Kind): boolean {
  const mayBeKnown = kind.startsWith("Cluster") || /^(\w*|.*\.k8s\.io)$/.test(groupOf(apiVersion));
  return namespaced ?? !(mayBeKnown && CLUSTER_SCOPED.test(kind));
}
