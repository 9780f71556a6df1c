# It is read before anything is made, so Cloud Resource Manager and Service Usage must be on already.
data "google_project" "this" {
  project_id = var.project
}

resource "google_project_service" "needed" {
  for_each = toset(["artifactregistry", "cloudbuild", "cloudfunctions", "iam", "iamcredentials", "logging", "monitoring", "pubsub", "run", "storage", "workloadidentity"])

  project            = var.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

# One account builds the functions, and one pushes events to them.
resource "google_service_account" "shared" {
  for_each = toset(["build", "push"])

  project      = var.project
  account_id   = "${var.name_prefix}-${each.key}"
  display_name = "kubegraft ${each.key}"
  depends_on   = [google_project_service.needed]
}

resource "google_project_iam_member" "build" {
  for_each = toset(["roles/artifactregistry.writer", "roles/logging.logWriter", "roles/storage.objectViewer"])

  project = var.project
  role    = each.key
  member  = google_service_account.shared["build"].member
}

# A build that starts before its grants have spread fails.
resource "time_sleep" "build_grants" {
  create_duration = "60s"
  triggers        = { grants = join(",", [for grant in google_project_iam_member.build : grant.id]) }
}

resource "google_storage_bucket" "sources" {
  project                     = var.project
  name                        = "${var.project}-${var.name_prefix}-sources"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true
  depends_on                  = [google_project_service.needed]
}
