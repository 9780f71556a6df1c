locals {
  # A list of a fleet's names would not fit in a filter.
  dead_pattern = "${replace(local.topic_prefix, ".", "[.]")}-${local.is_fleet ? "(.+-)?" : ""}(${join("|", var.functions)})-dead"
}

resource "google_pubsub_topic" "dead" {
  for_each = local.queues

  project    = var.project
  name       = "${each.value.topic}-dead"
  depends_on = [google_project_service.needed]
}

# A topic with no subscription keeps nothing.
resource "google_pubsub_subscription" "dead" {
  for_each = local.queues

  project                    = var.project
  name                       = google_pubsub_topic.dead[each.key].name
  topic                      = google_pubsub_topic.dead[each.key].id
  message_retention_duration = "604800s"

  expiration_policy {
    ttl = ""
  }
}

# Pub/Sub's own agent moves a dead letter, so it needs both ends.
resource "google_pubsub_topic_iam_member" "dead_publisher" {
  for_each = local.queues

  project    = var.project
  topic      = google_pubsub_topic.dead[each.key].name
  role       = "roles/pubsub.publisher"
  member     = local.pubsub_agent
  depends_on = [google_workload_identity_service_agent.pubsub]
}

resource "google_pubsub_subscription_iam_member" "dead_subscriber" {
  for_each = local.queues

  project      = var.project
  subscription = google_pubsub_subscription.push[each.key].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
}

resource "google_monitoring_alert_policy" "dead_letters" {
  project               = var.project
  display_name          = "${var.name_prefix} has dead letters"
  combiner              = "OR"
  notification_channels = var.notification_channels

  conditions {
    display_name = "A dead-letter subscription holds messages"

    condition_threshold {
      filter = join(" AND ", [
        "resource.type = \"pubsub_subscription\"",
        "metric.type = \"pubsub.googleapis.com/subscription/num_undelivered_messages\"",
        "resource.labels.subscription_id = monitoring.regex.full_match(${jsonencode(local.dead_pattern)})",
      ])
      comparison      = "COMPARISON_GT"
      threshold_value = 0
      duration        = "60s"

      aggregations {
        alignment_period   = "60s"
        per_series_aligner = "ALIGN_MAX"
      }
    }
  }

  documentation {
    mime_type = "text/markdown"
    content   = "A kubegraft function kept failing. Fix the cause in its logs, restart the bridge to sweep, and then clear this subscription."
  }

  depends_on = [google_project_service.needed]
}
