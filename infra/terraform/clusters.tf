locals {
  topic_prefix = coalesce(var.topic_prefix, var.name_prefix)
  is_fleet     = length(var.clusters) > 0
  has_first    = var.gke_dns_endpoint != null || length(var.kubeconfig_secrets) > 0

  # The top-level cluster's resources go by the function's name alone, so a fleet that grows around it replaces none.
  first = {
    gke_dns_endpoint   = var.gke_dns_endpoint
    gke_cluster        = var.gke_cluster
    kubeconfig_secrets = var.kubeconfig_secrets
    context            = null
    bridge_member      = var.bridge_member
    key                = ""
    topic_prefix       = local.topic_prefix
    mount_path         = "/etc/kubegraft"
  }
  clusters = merge(
    { for name in [var.cluster_name] : name => local.first if local.has_first },
    { for name, cluster in var.clusters : name => merge(cluster, {
      key          = "${name}/"
      topic_prefix = "${local.topic_prefix}-${name}"
      mount_path   = "/etc/kubegraft-clusters/${name}"
    }) },
  )
  has_gke = anytrue([for cluster in local.clusters : cluster.gke_dns_endpoint != null])

  # One for each cluster and function.
  queues = merge([for name, cluster in local.clusters : { for function in var.functions : "${cluster.key}${function}" => {
    cluster    = name
    function   = function
    topic      = "${cluster.topic_prefix}-${function}"
    secret     = lookup(cluster.kubeconfig_secrets, function, null)
    has_secret = contains(keys(cluster.kubeconfig_secrets), function)
    mount_path = cluster.mount_path
  } }]...)

  cluster_list = jsonencode({ clusters = { for name, cluster in local.clusters : name => {
    for key, value in {
      gkeEndpoint = cluster.gke_dns_endpoint
      kubeconfig  = cluster.gke_dns_endpoint == null ? "${cluster.mount_path}/kubeconfig" : null
      context     = cluster.context
    } : key => value if value != null
  } } })
  cluster_access = (
    local.is_fleet ? tomap({ KUBEGRAFT_CLUSTERS = local.cluster_list }) :
    var.gke_dns_endpoint == null ? tomap({ KUBECONFIG = "/etc/kubegraft/kubeconfig" }) :
    tomap({ KUBEGRAFT_GKE_ENDPOINT = var.gke_dns_endpoint })
  )
}
