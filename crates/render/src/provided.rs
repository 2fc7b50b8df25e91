//! The Secrets that manifests name and that git must not hold.

use seedbed_model::Lab;

/// A Kubernetes Secret that is put on a cluster from the workstation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub namespace: &'static str,
    pub name: &'static str,
    /// Each key, and what it holds in words for the repository's README.
    pub keys: Vec<(&'static str, &'static str)>,
}

/// Every such Secret of a lab, apart from Argo CD's own.
pub fn secrets(lab: &Lab) -> Vec<Secret> {
    [crate::services::provided(lab), crate::tenants::provided(lab)].concat()
}
