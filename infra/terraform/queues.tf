locals {
  pubsub_agent  = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
  workload_pool = "projects/${data.google_project.this.number}/locations/global/workloadIdentityPools/${var.project}.svc.id.goog"
  bridge_member = coalesce(var.bridge_member, "principal://iam.googleapis.com/${local.workload_pool}/subject/ns/${var.namespace}/sa/kubegraft-bridge")
}

resource "google_pubsub_topic" "events" {
  for_each = var.functions

  project    = var.project
  name       = "${var.topic_prefix}-${each.key}"
  depends_on = [google_project_service.needed]
}

resource "google_pubsub_topic_iam_member" "bridge" {
  for_each = var.functions

  project = var.project
  topic   = google_pubsub_topic.events[each.key].name
  role    = "roles/pubsub.publisher"
  member  = local.bridge_member
}

resource "google_service_account_iam_member" "push_tokens" {
  service_account_id = google_service_account.shared["push"].name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
  depends_on         = [google_pubsub_topic.events]
}

resource "google_pubsub_subscription" "push" {
  for_each = var.functions

  project = var.project
  name    = google_pubsub_topic.events[each.key].name
  topic   = google_pubsub_topic.events[each.key].id
  # This is also the push's timeout, so it must outlast the function's own and a cold start.
  ack_deadline_seconds = local.timeout_seconds + 30

  push_config {
    push_endpoint = google_cloudfunctions2_function.this[each.key].service_config[0].uri

    oidc_token {
      service_account_email = google_service_account.shared["push"].email
    }
  }

  retry_policy {
    minimum_backoff = "2s"
    maximum_backoff = "120s"
  }

  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.dead[each.key].id
    max_delivery_attempts = var.max_delivery_attempts
  }

  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_v2_service_iam_member.push]
}
