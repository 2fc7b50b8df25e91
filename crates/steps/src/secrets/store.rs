//! The lab's secrets, wherever the lab file says that they are.

use anyhow::Result;
use secrecy::SecretString;
use seedbed_drivers::Settings;
use seedbed_folder::Folder;
use seedbed_model::Lab;

use super::Secret;
use super::file::{File, SECRETS_FILE};
use super::infisical::Project;

pub struct Store(Place);

enum Place {
    File(Box<File>),
    Infisical(Box<Project>),
}

impl Store {
    pub(crate) fn new(lab: &Lab, folder: &Folder, settings: &Settings) -> Self {
        Self(match &lab.secrets {
            Some(source) => Place::Infisical(Box::new(Project::new(&source.infisical, settings))),
            None => Place::File(Box::new(File::new(folder, settings))),
        })
    }

    /// For a folder whose lab file cannot be read yet.
    pub(crate) fn in_file(folder: &Folder, settings: &Settings) -> Self {
        Self(Place::File(Box::new(File::new(folder, settings))))
    }

    /// The names that are stored.
    pub async fn names(&self) -> Result<Vec<String>> {
        match &self.0 {
            Place::File(file) => file.names(),
            Place::Infisical(project) => project.names().await,
        }
    }

    /// Every value, even of a secret that the lab no longer needs.
    pub async fn values(&self) -> Result<Vec<SecretString>> {
        match &self.0 {
            Place::File(file) => file.values().await,
            Place::Infisical(project) => project.values().await,
        }
    }

    pub async fn set(&self, secret: &Secret, value: SecretString) -> Result<()> {
        match &self.0 {
            Place::File(file) => file.set(secret, value).await,
            Place::Infisical(project) => project.set(secret, value).await,
        }
    }

    /// Lets one more age key open the secrets, or one fewer. Says whether that changed anything.
    pub async fn share(&self, recipient: &str, opens: bool) -> Result<bool> {
        match &self.0 {
            Place::File(file) => file.share(recipient, opens).await,
            Place::Infisical(_) => {
                anyhow::bail!("{self} has no age keys; give access in Infisical")
            }
        }
    }

    /// Its value from before a rotation that is not finished.
    pub(crate) async fn former(&self, secret: &Secret) -> Result<Option<SecretString>> {
        let former = secret.former();
        if !self.names().await?.contains(&former.name()) {
            return Ok(None);
        }
        self.get(&former).await.map(Some)
    }

    pub(super) async fn remove(&self, secret: &Secret) -> Result<()> {
        match &self.0 {
            Place::File(file) => file.remove(secret).await,
            Place::Infisical(project) => project.remove(secret).await,
        }
    }

    pub async fn get(&self, secret: &Secret) -> Result<SecretString> {
        match &self.0 {
            Place::File(file) => file.get(secret).await,
            Place::Infisical(project) => project.get(secret).await,
        }
    }

    /// Opens the store, if there is one yet, and says what it found.
    pub(crate) async fn check(&self) -> Result<String> {
        match &self.0 {
            Place::File(file) => file.check().await,
            Place::Infisical(project) => project.names().await.map(|_| format!("{self} opens")),
        }
    }
}

impl std::fmt::Display for Store {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            Place::File(_) => formatter.write_str(SECRETS_FILE),
            Place::Infisical(project) => project.fmt(formatter),
        }
    }
}
