//! Harvester's files, Talos's patches and the Terraform folder.
