# Plans with a mock in place of Google's provider, so nothing is contacted.
mock_provider "google" {
  mock_data "google_project" {
    defaults = { number = "123" }
  }
  mock_resource "google_service_account" {
    defaults = {
      email  = "account@example-project.iam.gserviceaccount.com"
      member = "serviceAccount:account@example-project.iam.gserviceaccount.com"
      name   = "projects/example-project/serviceAccounts/account@example-project.iam.gserviceaccount.com"
    }
  }
  mock_resource "google_project_iam_custom_role" {
    defaults = { name = "projects/example-project/roles/connect" }
  }
}

variables {
  project          = "example-project"
  region           = "us-central1"
  functions_dir    = "../../dist/functions"
  functions        = ["namespace-metadata", "tls-config"]
  gke_dns_endpoint = "gke-1.us-central1.gke.goog"
}

run "gke" {
  command = plan

  assert {
    condition     = google_cloudfunctions2_function.this["tls-config"].build_config[0].entry_point == "tlsConfig"
    error_message = "The entry point must be the function's name in camelCase."
  }
  assert {
    condition     = google_cloudfunctions2_function.this["tls-config"].service_config[0].ingress_settings == "ALLOW_INTERNAL_ONLY"
    error_message = "A function must not be reachable from the internet."
  }
  assert {
    condition     = google_pubsub_topic.events["tls-config"].name == "kubegraft-tls-config" && yamldecode(output.helm_values).bridge.sink == "pubsub://example-project/kubegraft"
    error_message = "The topics must be the ones that the bridge publishes to."
  }
  assert {
    condition     = endswith(google_pubsub_topic_iam_member.bridge["tls-config"].member, "/subject/ns/kubegraft-system/sa/kubegraft-bridge")
    error_message = "The publisher must be the chart's service account."
  }
}

run "kubeconfig" {
  command = plan
  variables {
    gke_dns_endpoint   = null
    kubeconfig_secrets = { namespace-metadata = "first", tls-config = "second" }
  }

  assert {
    condition     = google_cloudfunctions2_function.this["tls-config"].service_config[0].secret_volumes[*].secret == tolist(["second"]) && length(google_project_iam_member.connect) == 0
    error_message = "A function must mount its own kubeconfig, and get no access to GKE."
  }
}

run "no_way_to_the_cluster" {
  command = plan
  variables {
    gke_dns_endpoint = null
  }
  expect_failures = [var.kubeconfig_secrets]
}

run "an_unbuilt_function" {
  command = plan
  variables {
    functions = ["tls-confg"]
  }
  expect_failures = [var.functions]
}

run "values_that_the_provider_would_pass" {
  command = plan
  variables {
    region                = "us-central1-a"
    max_delivery_attempts = 3
    memory                = "512"
    bridge_member         = "allUsers"
  }
  expect_failures = [var.region, var.max_delivery_attempts, var.memory, var.bridge_member]
}
