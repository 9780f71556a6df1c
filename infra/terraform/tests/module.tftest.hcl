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
  mock_resource "google_cloudfunctions2_function" {
    defaults = { service_config = { uri = "https://function.example" } }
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

run "fleet" {
  command = plan
  variables {
    name_prefix      = "prod"
    gke_dns_endpoint = null
    clusters = {
      east    = { gke_dns_endpoint = "gke-2.us-east1.gke.goog", gke_cluster = "projects/example-project/locations/us-east1/clusters/east" }
      west    = { gke_dns_endpoint = "gke-3.us-west1.gke.goog", gke_cluster = "projects/example-project/locations/us-west1/clusters/west" }
      on-prem = { kubeconfig_secrets = { namespace-metadata = "first", tls-config = "second" }, context = "kubegraft", bridge_member = "principal://on-prem" }
    }
  }

  assert {
    condition = jsondecode(google_cloudfunctions2_function.this["tls-config"].service_config[0].environment_variables.KUBEGRAFT_CLUSTERS) == { clusters = {
      east    = { gkeEndpoint = "gke-2.us-east1.gke.goog" }
      west    = { gkeEndpoint = "gke-3.us-west1.gke.goog" }
      on-prem = { kubeconfig = "${one(google_cloudfunctions2_function.this["tls-config"].service_config[0].secret_volumes).mount_path}/kubeconfig", context = "kubegraft" }
    } }
    error_message = "A function must know each cluster, and find each kubeconfig where it is mounted."
  }
  assert {
    condition = length(google_pubsub_subscription.push) == 6 && alltrue([for key, push in google_pubsub_subscription.push :
      endswith(push.push_config[0].push_endpoint, "/?cluster=${dirname(key)}") &&
      "pubsub://example-project/${push.name}" == "${yamldecode(output.cluster_helm_values[dirname(key)]).bridge.sink}-${basename(key)}" &&
      yamldecode(output.cluster_helm_values[dirname(key)]).bridge.clusterName == dirname(key)
    ])
    error_message = "Each cluster needs queues of its own, which its bridge publishes to and which name it."
  }
  assert {
    condition = alltrue(flatten([for key, grant in google_pubsub_topic_iam_member.bridge : [
      for other, theirs in google_pubsub_topic_iam_member.bridge : (grant.member == theirs.member) == (dirname(key) == dirname(other))
    ]]))
    error_message = "No bridge may publish for another cluster."
  }
  assert {
    condition = alltrue([for name in ["east", "west"] :
      endswith(google_service_account_iam_member.bridge[name].condition[0].expression, "/clusters/${name}'") &&
      google_pubsub_topic_iam_member.bridge["${name}/tls-config"].member == "serviceAccount:${one(values(yamldecode(output.cluster_helm_values[name]).serviceAccountAnnotations))}"
    ])
    error_message = "A GKE bridge must publish as an account that only its cluster may use."
  }
  assert {
    condition     = google_service_account.function["tls-config"].account_id == "${yamldecode(output.cluster_helm_values.east).bridge.gcpPrefix}-tls-config" && google_storage_bucket.sources.name == "example-project-prod-sources"
    error_message = "The prefix must reach the names, and the chart's roles."
  }
}

run "two_clusters_with_one_bridge" {
  command = plan
  variables {
    bridge_member = "principal://same"
    clusters      = { east = { gke_dns_endpoint = "gke-2.us-east1.gke.goog", bridge_member = "principal://same" } }
  }
  expect_failures = [output.cluster_helm_values]
}

run "a_gke_cluster_beside_the_shared_identity" {
  command = plan
  variables {
    clusters = { east = { gke_dns_endpoint = "gke-2.us-east1.gke.goog", gke_cluster = "projects/example-project/locations/us-east1/clusters/east" } }
  }
  expect_failures = [output.cluster_helm_values]
}

run "a_gke_cluster_by_kubeconfig_beside_the_shared_identity" {
  command = plan
  variables {
    clusters = { east = { kubeconfig_secrets = { namespace-metadata = "a", tls-config = "b" }, gke_cluster = "projects/example-project/locations/us-east1/clusters/east" } }
  }
  expect_failures = [output.cluster_helm_values]
}

run "a_secret_of_two_clusters" {
  command = plan
  variables {
    clusters = { for name in ["a", "b"] : name => { kubeconfig_secrets = { namespace-metadata = "same", tls-config = name }, bridge_member = "principal://${name}" } }
  }
  expect_failures = [output.cluster_helm_values]
}

run "a_bridge_with_no_identity" {
  command = plan
  variables {
    clusters = { east = { gke_dns_endpoint = "gke-2.us-east1.gke.goog" } }
  }
  expect_failures = [var.clusters]
}

run "no_way_to_the_cluster" {
  command = plan
  variables {
    gke_dns_endpoint = null
  }
  expect_failures = [var.clusters]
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
