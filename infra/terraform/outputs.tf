output "helm_values" {
  description = "Values for the Helm chart, as YAML."
  value = yamlencode({
    mode = "bridge"
    bridge = {
      sink       = "pubsub://${var.project}/${var.topic_prefix}"
      gcpProject = var.gke_dns_endpoint == null ? "" : var.project
    }
  })
}

output "function_urls" {
  description = "Each function's URL, for `kubegraft invoke --url`."
  value       = { for name, function in google_cloudfunctions2_function.this : name => function.service_config[0].uri }
}

output "dead_letter_subscriptions" {
  description = "Each function's dead-letter subscription."
  value       = { for name, subscription in google_pubsub_subscription.dead : name => subscription.id }
}
