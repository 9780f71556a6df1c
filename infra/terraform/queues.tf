locals {
  pubsub_agent = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}

# Google makes the agent only when it is first used, and no role can be granted to it before that.
resource "google_workload_identity_service_agent" "pubsub" {
  parent     = "projects/${data.google_project.this.number}/locations/global/serviceProducers/pubsub.googleapis.com"
  depends_on = [google_project_service.needed]
}

resource "google_pubsub_topic" "events" {
  for_each = local.queues

  project    = var.project
  name       = each.value.topic
  depends_on = [google_project_service.needed]
}

resource "google_service_account_iam_member" "push_tokens" {
  service_account_id = google_service_account.shared["push"].name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
  depends_on         = [google_workload_identity_service_agent.pubsub]
}

resource "google_pubsub_subscription" "push" {
  for_each = local.queues

  project = var.project
  name    = google_pubsub_topic.events[each.key].name
  topic   = google_pubsub_topic.events[each.key].id
  # This is also the push's timeout, so it must outlast the function's own and a cold start.
  ack_deadline_seconds = local.timeout_seconds + 30

  push_config {
    push_endpoint = "${local.function_urls[each.value.function]}/?cluster=${each.value.cluster}"

    oidc_token {
      service_account_email = google_service_account.shared["push"].email
      # The default is the push address, and Cloud Run takes no audience with a query.
      audience = local.function_urls[each.value.function]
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

  depends_on = [google_cloud_run_v2_service_iam_member.push, google_service_account_iam_member.push_tokens]
}
