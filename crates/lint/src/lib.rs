//! Checks for hand-written Harvester manifests and install configs.
