locals {
  helm_values = { for name, cluster in local.clusters : name => yamlencode({
    mode = "bridge"
    bridge = {
      sink        = "pubsub://${var.project}/${cluster.topic_prefix}"
      clusterName = name
      gcpProject  = cluster.gke_dns_endpoint == null ? "" : var.project
      gcpPrefix   = var.name_prefix
    }
    serviceAccountAnnotations = { for owner, email in local.bridge_emails : "iam.gke.io/gcp-service-account" => email if owner == name }
  }) }
}

output "helm_values" {
  description = "Values for the Helm chart in the top-level cluster, as YAML."
  value       = local.has_first ? local.helm_values[var.cluster_name] : null
}

output "cluster_helm_values" {
  description = "Values for the Helm chart in each cluster, as YAML."
  value       = local.helm_values

  precondition {
    condition     = length(distinct(values(local.bridge_members))) == length(local.clusters)
    error_message = "Two clusters have one bridge_member, so each could publish for the other. Give each its own."
  }
  precondition {
    condition     = !contains(values(local.bridge_members), local.any_bridge) || alltrue([for cluster in var.clusters : cluster.gke_dns_endpoint == null && cluster.gke_cluster == null && !strcontains(coalesce(cluster.bridge_member, "none"), "/${var.project}.svc.id.goog/")])
    error_message = "Every GKE cluster of the project has the default bridge_member, so one could publish for another. Set gke_cluster for the top-level cluster too."
  }
  precondition {
    condition     = length(distinct([for queue in local.kubeconfigs : [queue.function, queue.secret]])) == length(local.kubeconfigs)
    error_message = "Two clusters give one function the same secret, so removing one would revoke the other's. Give each its own."
  }
  precondition {
    condition     = length(distinct(flatten([for queue in local.queues : [queue.topic, "${queue.topic}-dead"]]))) == 2 * length(local.queues)
    error_message = "A cluster's name and a function's together spell another's topic. Rename the cluster."
  }
}

output "function_urls" {
  description = "Each function's URL, for `kubegraft invoke --url`."
  value       = local.function_urls
}

output "dead_letter_subscriptions" {
  description = "The dead-letter subscriptions, by <function>, and for those of `clusters` by <cluster>/<function>."
  value       = { for name, subscription in google_pubsub_subscription.dead : name => subscription.id }
}
