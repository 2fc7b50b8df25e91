# Harvester's provider. Put your own resources in other files of this folder.

terraform {
  required_providers {
    harvester = {
      source  = "harvester/harvester"
      version = "~> 1.8.1"
    }
  }
}

variable "kubeconfig" {
  description = "The path of a kubeconfig. By default the one for the account `terraform`."
  type        = string
  default     = null
}

provider "harvester" {
  kubeconfig = coalesce(var.kubeconfig, "${path.module}/../../.seedbed/@KUBECONFIG@")
}
