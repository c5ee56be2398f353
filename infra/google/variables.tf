variable "project" {
  description = "The project of the clusters, into which reroll is deployed."
  type        = string
}

variable "clusters" {
  description = "The GKE clusters. reroll is deployed into the region of the first."
  type        = list(object({ location = string, name = string }))

  validation {
    condition     = length(var.clusters) > 0 && length(distinct(var.clusters[*].name)) == length(var.clusters)
    error_message = "Name at least one cluster, and no name twice."
  }
}

variable "image" {
  description = "reroll's image, in a registry that Cloud Run can pull from."
  type        = string
}

variable "name" {
  description = "The name of the service, and of what belongs to it."
  type        = string
  default     = "reroll"

  validation {
    condition     = can(regex("^[a-z][-a-z0-9]{4,20}[a-z0-9]$", var.name))
    error_message = "Use 6 to 22 of a-z, 0-9 and \"-\", and start with a letter. It names service accounts too."
  }
}

variable "after" {
  description = "A value to wait for before the service starts, such as the chart's release. reroll does not start without its rights."
  type        = any
  default     = null
}

variable "settings" {
  description = "Further variables of reroll, such as { REROLL_SOAK = \"2m\" }. They are stored in plain text."
  type        = map(string)
  default     = {}

  validation {
    condition     = length(setintersection(keys(var.settings), ["REROLL_AUTH_TOKEN", "REROLL_NOTIFY_URL", "REROLL_PROMETHEUS_TOKEN", "REROLL_FLEET_KEY", "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"])) == 0
    error_message = "REROLL_AUTH_TOKEN, REROLL_NOTIFY_URL, REROLL_PROMETHEUS_TOKEN, REROLL_FLEET_KEY and the OTLP headers are credentials. Put them into Secret Manager, and name them in the variable secrets."
  }
}

variable "secrets" {
  description = "Variables to take from the project's Secret Manager, such as { REROLL_NOTIFY_URL = \"my-secret\" }."
  type        = map(string)
  default     = {}
}

variable "kinds" {
  description = "Further workload kinds. They are added to the log filter, to REROLL_KINDS and to chart_values."
  type = list(object({
    group        = string
    version      = string
    kind         = string
    plural       = string
    templatePath = optional(string, "spec.template")
  }))
  default = []
}

variable "sweep_schedule" {
  description = "When to check every workload, in cron's format."
  type        = string
  default     = "*/15 * * * *"
}

variable "audit_feed" {
  description = "Whether the cluster's audit log is sent to the service."
  type        = bool
  default     = true
}

variable "bridge" {
  description = "Lets this IAM member call the service, and turns the bridge on in chart_values."
  type        = object({ member = string })
  default     = null
}

variable "notification_channels" {
  description = "Whom the alert on dead letters tells."
  type        = list(string)
  default     = []
}
