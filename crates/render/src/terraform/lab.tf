# The lab's networks and images, for your resources to refer to:
# data.harvester_network.lab["NAME"].id and data.harvester_image.lab["NAME"].id.

data "harvester_network" "lab" {
  for_each  = toset(@NETWORKS@)
  name      = each.key
  namespace = "@NAMESPACE@"
}

data "harvester_image" "lab" {
  for_each  = toset(@IMAGES@)
  name      = each.key
  namespace = "@NAMESPACE@"
}

output "networks" {
  description = "The value of network_name that puts a VM on each network."
  value       = { for name, network in data.harvester_network.lab : name => network.id }
}
