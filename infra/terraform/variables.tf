variable "project" {
  description = "The Google Cloud project for the functions, the topics and the cluster."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{4,28}[a-z0-9]$", var.project))
    error_message = "project must be a project id, not its name or number."
  }
}

variable "region" {
  description = "The functions' region. Pick the cluster's, since each invocation makes several requests to it."
  type        = string

  validation {
    condition     = can(regex("^[a-z]+-[a-z]+[0-9]+$", var.region))
    error_message = "region must be a region such as us-central1, not a zone."
  }
}

variable "functions_dir" {
  description = "The folder that holds one built folder for each function: dist/functions."
  type        = string
}

variable "functions" {
  description = "The functions to deploy: those whose sections the settings have."
  type        = set(string)

  validation {
    condition     = length(var.functions) > 0 && alltrue([for name in var.functions : can(regex("^[a-z][a-z0-9-]{0,18}[a-z0-9]$", name))])
    error_message = "functions must list at least one name, each in kebab-case and of at most 20 characters, to fit a service account's id."
  }
  validation {
    condition     = !contains(var.functions, "tls-inject")
    error_message = "tls-inject runs in the cluster, since a managed API server cannot authenticate to a function. Use the chart's webhook."
  }
  validation {
    condition     = alltrue([for name in var.functions : fileexists("${var.functions_dir}/${name}/package.json")])
    error_message = "Each function needs its built folder in functions_dir. Check the names, and run `npm run build`."
  }
}

variable "gke_dns_endpoint" {
  description = "The cluster's DNS endpoint, which each function reaches with its own Google identity."
  type        = string
  default     = null

  validation {
    condition     = var.gke_dns_endpoint == null || can(regex("^[a-z0-9.-]+\\.gke\\.goog$", var.gke_dns_endpoint))
    error_message = "gke_dns_endpoint must be a host name that ends in .gke.goog, with no https://."
  }
}

variable "kubeconfig_secrets" {
  description = "For any other cluster: by function, the id of a Secret Manager secret in the project that holds its kubeconfig."
  type        = map(string)
  default     = {}

  validation {
    condition     = join(",", keys(var.kubeconfig_secrets)) == (var.gke_dns_endpoint == null ? join(",", var.functions) : "")
    error_message = "Set either gke_dns_endpoint, or kubeconfig_secrets with exactly one entry for each function."
  }
  validation {
    condition     = alltrue([for id in var.kubeconfig_secrets : can(regex("^[\\w-]{1,255}$", id))])
    error_message = "Each of kubeconfig_secrets must be a secret's short id, not its path."
  }
}

variable "namespace" {
  description = "The namespace that the Helm chart is installed in."
  type        = string
  default     = "kubegraft-system"

  validation {
    condition     = can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$", var.namespace))
    error_message = "namespace must be a Kubernetes namespace name."
  }
}

variable "bridge_member" {
  description = "The IAM member that the bridge runs as. The default is its service account under GKE Workload Identity."
  type        = string
  default     = null

  validation {
    condition     = var.bridge_member == null || can(regex("^(serviceAccount:|principal://|principalSet://).+", var.bridge_member))
    error_message = "bridge_member must start with serviceAccount:, principal:// or principalSet://."
  }
}

variable "topic_prefix" {
  description = "Each function's topic is <topic_prefix>-<function>."
  type        = string
  default     = "kubegraft"

  validation {
    condition     = can(regex("^[A-Za-z][\\w.-]{0,99}$", var.topic_prefix)) && !startswith(lower(var.topic_prefix), "goog")
    error_message = "topic_prefix must start with a letter, and not with goog, and hold only letters, digits, _, . and -."
  }
}

variable "max_instances" {
  description = "Instances of each function. Each invocation may have 32 requests in flight to the API server."
  type        = number
  default     = 4

  validation {
    condition     = contains(range(1, 101), var.max_instances)
    error_message = "max_instances must be a whole number from 1 to 100."
  }
}

variable "concurrency" {
  description = "Invocations that one instance serves at once."
  type        = number
  default     = 4

  validation {
    condition     = contains(range(1, 81), var.concurrency)
    error_message = "concurrency must be a whole number from 1 to 80."
  }
}

variable "memory" {
  description = "Each instance's memory."
  type        = string
  default     = "512Mi"

  validation {
    condition     = contains(["256Mi", "512Mi", "1Gi", "2Gi", "4Gi"], var.memory)
    error_message = "memory must be 256Mi, 512Mi, 1Gi, 2Gi or 4Gi."
  }
}

variable "max_delivery_attempts" {
  description = "Deliveries of an event before it is dead-lettered."
  type        = number
  default     = 20

  validation {
    condition     = contains(range(5, 101), var.max_delivery_attempts)
    error_message = "max_delivery_attempts must be a whole number from 5 to 100."
  }
}

variable "notification_channels" {
  description = "Who hears the dead-letter alert."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for channel in var.notification_channels : can(regex("^projects/[^/]+/notificationChannels/[^/]+$", channel))])
    error_message = "Each of notification_channels must be projects/PROJECT/notificationChannels/ID."
  }
}

variable "environment" {
  description = "More environment variables for every function."
  type        = map(string)
  default     = {}
}
