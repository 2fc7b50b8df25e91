//! Crossplane, tenant clusters and Tinkerbell.
