# Who may publish for each cluster.
locals {
  workload_pool = "projects/${data.google_project.this.number}/locations/global/workloadIdentityPools/${var.project}.svc.id.goog"
  any_bridge    = "principal://iam.googleapis.com/${local.workload_pool}/subject/ns/${var.namespace}/sa/kubegraft-bridge"

  bridge_accounts = { for name, cluster in local.clusters : name => {
    id          = "${substr(var.name_prefix, 0, 13)}-bridge-${substr(sha256("${var.name_prefix}/${name}"), 0, 8)}"
    gke_cluster = cluster.gke_cluster
  } if cluster.gke_cluster != null && cluster.bridge_member == null }
  bridge_emails = { for name, account in local.bridge_accounts : name => "${account.id}@${var.project}.iam.gserviceaccount.com" }

  bridge_members = { for name, cluster in local.clusters : name => coalesce(
    cluster.bridge_member, try("serviceAccount:${local.bridge_emails[name]}", null), local.any_bridge,
  ) }
}

# Workload Identity gives the chart's account one name in all of a project's clusters. So each bridge gets
# a Google account, which only its own cluster's tokens may use.
resource "google_service_account" "bridge" {
  for_each = local.bridge_accounts

  project      = var.project
  account_id   = each.value.id
  display_name = "kubegraft bridge of ${each.key}"
  depends_on   = [google_project_service.needed]
}

resource "google_service_account_iam_member" "bridge" {
  for_each = local.bridge_accounts

  service_account_id = google_service_account.bridge[each.key].name
  role               = "roles/iam.workloadIdentityUser"
  member             = "serviceAccount:${var.project}.svc.id.goog[${var.namespace}/kubegraft-bridge]"

  condition {
    title      = "only-${each.key}"
    expression = "request.auth.claims.google.providerId == 'https://container.googleapis.com/v1/${each.value.gke_cluster}'"
  }
}

resource "google_pubsub_topic_iam_member" "bridge" {
  for_each = local.queues

  project    = var.project
  topic      = google_pubsub_topic.events[each.key].name
  role       = "roles/pubsub.publisher"
  member     = local.bridge_members[each.value.cluster]
  depends_on = [google_service_account.bridge]
}
