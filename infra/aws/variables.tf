variable "clusters" {
  description = "The names of the EKS clusters, in the provider's account and region."
  type        = set(string)

  validation {
    condition     = length(var.clusters) > 0
    error_message = "Name at least one cluster."
  }
}

variable "name" {
  description = "The name of the function, and of what belongs to it."
  type        = string
  default     = "reroll"

  validation {
    condition     = can(regex("^[a-z][-a-z0-9]{0,39}$", var.name))
    error_message = "Use up to 40 of a-z, 0-9 and \"-\", and start with a letter."
  }
}

variable "settings" {
  description = "Further variables of reroll, such as { REROLL_SOAK = \"2m\" }. They are stored in plain text."
  type        = map(string)
  default     = {}

  validation {
    condition     = length(setintersection(keys(var.settings), ["REROLL_AUTH_TOKEN", "REROLL_NOTIFY_URL", "REROLL_PROMETHEUS_TOKEN", "REROLL_FLEET_KEY", "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"])) == 0
    error_message = "REROLL_AUTH_TOKEN, REROLL_NOTIFY_URL, REROLL_PROMETHEUS_TOKEN, REROLL_FLEET_KEY and the OTLP headers are credentials. Put them into the secret that the output secret_arn names."
  }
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
  description = "When to check every workload, as an EventBridge schedule expression."
  type        = string
  default     = "rate(15 minutes)"
}

variable "audit_feed" {
  description = "Whether the cluster's audit log invokes the function."
  type        = bool
  default     = true
}

variable "bridge" {
  description = "Gives the function a URL that only this role may call, and turns the bridge on in chart_values."
  type        = object({ role_arn = string })
  default     = null
}

variable "vpc" {
  description = "Where to run the function, for a cluster with a private endpoint. It must reach SQS and Secrets Manager from there."
  type        = object({ subnet_ids = list(string), security_group_ids = list(string) })
  default     = null
}

variable "log_retention_days" {
  description = "For how long the function's log, and with it the journal, is kept."
  type        = number
  default     = 30
}

variable "alarm_actions" {
  description = "Whom the alarm on dead letters tells, such as the ARN of an SNS topic."
  type        = list(string)
  default     = []
}
