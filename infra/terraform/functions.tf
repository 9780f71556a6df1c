locals {
  timeout_seconds = 60

  entry_points = {
    for name in var.functions : name => join("", [for index, word in split("-", name) : index == 0 ? word : title(word)])
  }
  function_urls = { for name, function in google_cloudfunctions2_function.this : name => function.service_config[0].uri }
  folders = { for name in var.functions : name => (
    try(fileexists("${var.own_functions_dir}/${name}/package.json"), false) ? "${var.own_functions_dir}/${name}" : "${var.functions_dir}/${name}"
  ) }
  kubeconfigs = { for key, queue in local.queues : key => queue if queue.has_secret }
}

# The chart and `kubegraft rbac --gcp-project` bind each function's role to this address.
resource "google_service_account" "function" {
  for_each = var.functions

  project      = var.project
  account_id   = "${var.name_prefix}-${each.key}"
  display_name = "kubegraft ${each.key}"
  depends_on   = [google_project_service.needed]
}

# It only opens the door. What a function may do inside is up to Kubernetes RBAC.
resource "google_project_iam_custom_role" "connect" {
  count = local.has_gke ? 1 : 0

  project     = var.project
  role_id     = "${replace(var.name_prefix, "-", "_")}ClusterConnect"
  title       = "kubegraft: reach a cluster's DNS endpoint"
  permissions = ["container.clusters.connect", "container.clusters.get"]
  depends_on  = [google_project_service.needed]
}

resource "google_project_iam_member" "connect" {
  for_each = toset([for name in var.functions : name if local.has_gke])

  project = var.project
  role    = google_project_iam_custom_role.connect[0].name
  member  = google_service_account.function[each.key].member
}

resource "google_secret_manager_secret_iam_member" "kubeconfig" {
  for_each = local.kubeconfigs

  project   = var.project
  secret_id = each.value.secret
  role      = "roles/secretmanager.secretAccessor"
  member    = google_service_account.function[each.value.function].member
}

data "archive_file" "source" {
  for_each = var.functions

  type        = "zip"
  source_dir  = local.folders[each.key]
  output_path = "${path.root}/.terraform/${var.name_prefix}/${each.key}.zip"
  excludes    = ["node_modules", "node_modules/**", ".compiled", ".compiled/**"]
}

# The hash in the name is what makes new code redeploy.
resource "google_storage_bucket_object" "source" {
  for_each = data.archive_file.source

  bucket = google_storage_bucket.sources.name
  name   = "${each.key}-${each.value.output_sha256}.zip"
  source = each.value.output_path
}

resource "google_cloudfunctions2_function" "this" {
  for_each = var.functions

  project  = var.project
  location = var.region
  name     = "${var.name_prefix}-${each.key}"

  build_config {
    runtime         = "nodejs24"
    entry_point     = local.entry_points[each.key]
    service_account = google_service_account.shared["build"].name
    # The folder is built already.
    environment_variables = { GOOGLE_NODE_RUN_SCRIPTS = "" }

    source {
      storage_source {
        bucket = google_storage_bucket.sources.name
        object = google_storage_bucket_object.source[each.key].name
      }
    }
  }

  service_config {
    service_account_email            = google_service_account.function[each.key].email
    ingress_settings                 = "ALLOW_INTERNAL_ONLY"
    timeout_seconds                  = local.timeout_seconds
    available_memory                 = var.memory
    available_cpu                    = "1"
    max_instance_count               = var.max_instances
    max_instance_request_concurrency = var.concurrency
    environment_variables            = merge({ KUBEGRAFT_CONFIG_MAP = "${var.namespace}/kubegraft" }, local.cluster_access, var.environment)

    # A volume follows the secret's latest version, where a variable would need a restart.
    dynamic "secret_volumes" {
      for_each = { for key, queue in local.kubeconfigs : key => queue if queue.function == each.key }

      content {
        project_id = data.google_project.this.number
        secret     = secret_volumes.value.secret
        mount_path = secret_volumes.value.mount_path

        versions {
          version = "latest"
          path    = "kubeconfig"
        }
      }
    }
  }

  depends_on = [time_sleep.build_grants, google_secret_manager_secret_iam_member.kubeconfig]
}

resource "google_cloud_run_v2_service_iam_member" "push" {
  for_each = var.functions

  project  = var.project
  location = var.region
  name     = google_cloudfunctions2_function.this[each.key].name
  role     = "roles/run.invoker"
  member   = google_service_account.shared["push"].member
}
