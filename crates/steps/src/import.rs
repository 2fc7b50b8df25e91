//! What `import` reads from a live cluster and from encrypted files, and how its lab reaches the disk.

mod publish;

use std::path::Path;

use anyhow::{Context, Result};
pub use publish::Destination;
use secrecy::SecretString;
use seedbed_drivers::kubernetes::{Collection, Kubernetes};
use seedbed_drivers::sops::{self, Sops};
use seedbed_drivers::{Program, Programs, Settings};
use seedbed_import::{Cluster, KINDS};

/// Lists what an import needs. It changes nothing, and sends no dry run either.
pub async fn read_cluster(kubeconfig: &SecretString) -> Result<Cluster> {
    let api = Kubernetes::connect(kubeconfig).await.context("cannot use its Kubernetes API")?;
    let mut cluster = Cluster::default();
    for kind in KINDS {
        let (api_version, plural, namespace) = (kind.api_version, kind.plural, kind.namespace);
        let objects = api.list_if_served(Collection { api_version, plural, namespace }).await;
        cluster.add(kind, objects.with_context(|| format!("cannot list its {plural}"))?);
    }
    Ok(cluster)
}

/// The file at `path` in clear, as JSON. Nothing if its `text` is not encrypted.
pub async fn decrypt(path: &Path, text: &str, settings: &Settings) -> Result<Option<SecretString>> {
    if sops::keys(text).is_err() {
        return Ok(None);
    }
    let program = Programs::new(settings).fetch(Program::Sops).await?;
    let clear = Sops { program, age_key: settings.age_key.clone() }.decrypt(path).await;
    let clear = clear.with_context(|| {
        format!(
            "cannot open {} with the age key in {}; set SOPS_AGE_KEY_FILE to the one that it was encrypted to",
            path.display(),
            settings.age_key.display()
        )
    })?;
    Ok(Some(serde_json::to_string_pretty(&clear)?.into()))
}
