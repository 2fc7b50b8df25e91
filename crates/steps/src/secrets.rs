//! The secrets that a lab needs, where they are kept, and the step that makes them.

mod file;
mod infisical;
mod needed;
mod rotation;
mod services;
mod store;

use std::time::Duration;

use async_trait::async_trait;
pub(crate) use file::{CONFIG_FILE, SECRETS_FILE};
pub(crate) use needed::login;
pub use needed::{Secret, needed};
pub(crate) use rotation::FinishRotation;
use secrecy::ExposeSecret;
use seedbed_drivers::{Program, keys, talos, vyos};
use seedbed_engine::{Failure, Progress, Seen, Step};
pub use services::ServiceSecret;
pub use store::Store;

use crate::Site;

impl Site {
    /// Whether storing a new value would leave every machine as reachable as it is now.
    pub async fn may_set(&self, secret: &Secret) -> anyhow::Result<bool> {
        let untouched = self.lock().installs.is_empty()
            && self.folder.state().read_journal()?.installs.is_empty();
        Ok(secret.can_change() || untouched || self.missing_secrets().await?.contains(secret))
    }

    /// What the lab needs and the store lacks. For the file, it takes no key to know.
    pub async fn missing_secrets(&self) -> anyhow::Result<Vec<Secret>> {
        let present = self.secrets.names().await?;
        Ok(needed(&self.lab)
            .into_iter()
            .filter(|secret| !present.contains(&secret.name()))
            .collect())
    }
}

pub(crate) struct MakeSecrets<'a> {
    pub(crate) site: &'a Site,
}

impl MakeSecrets<'_> {
    async fn public_key(&self) -> anyhow::Result<String> {
        keys::ssh_public_key(self.site.secrets.get(&Secret::SshKey).await?.expose_secret())
    }

    /// So that a value that will not do is found before the install, not after it.
    async fn try_each(&self) -> anyhow::Result<()> {
        for secret in needed(&self.site.lab) {
            self.site.secrets.get(&secret).await?;
        }
        Ok(())
    }

    /// A second secret in place of a lost one would lock Seedbed out of what it has installed.
    fn refuse_to_replace(&self, secret: &Secret) -> Result<(), Failure> {
        let lock = self.site.lock();
        match lock
            .installs
            .iter()
            .find(|(_, install)| Some(install.system) == secret.installed_with())
        {
            Some((machine, _)) => Err(Failure::new(
                format!(
                    "{machine} was installed with `{}`, which is no longer in {}",
                    secret.name(),
                    self.site.secrets
                ),
                format!("restore it from the history of {}", self.site.secrets),
            )),
            None => Ok(()),
        }
    }
}

#[async_trait(?Send)]
impl Step for MakeSecrets<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let missing: Vec<_> = self.site.missing_secrets().await?.iter().map(Secret::name).collect();
        if !missing.is_empty() {
            return Ok(Seen::NotYet(format!("{} not made yet", missing.join(", "))));
        }
        self.try_each().await?;
        let key = Some(self.public_key().await?);
        Ok(Seen::unless(
            (self.site.lock().ssh_key != key).then_some("the lock lacks the lab's SSH key"),
        ))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let site = self.site;
        let missing = site.missing_secrets().await?;
        missing.iter().try_for_each(|secret| self.refuse_to_replace(secret))?;
        let make_all = async {
            for secret in missing {
                let value = match secret {
                    Secret::SshKey => keys::ssh_key(&format!("seedbed@{}", site.lab.name))?,
                    Secret::Talos => {
                        talos::generate_secrets(&site.program(Program::Talosctl).await?).await?
                    }
                    Secret::RouterCertificate => vyos::Identity::generate()?,
                    Secret::RouterApiKey
                    | Secret::RouterPassword
                    | Secret::HarvesterToken
                    | Secret::HarvesterAdminPassword
                    | Secret::HarvesterNodePassword => keys::token().into(),
                    Secret::Service(service) if let Some(made) = service.make() => made,
                    Secret::Service(_)
                    | Secret::Former(_)
                    | Secret::BmcLogin(_)
                    | Secret::GitPassword
                    | Secret::GitKey => {
                        let name = secret.name();
                        return Err(Failure::new(
                            format!("`{name}` is not set"),
                            format!("run `seedbed secrets set {name}`"),
                        ));
                    }
                };
                site.secrets.set(&secret, value).await?;
            }
            Ok(())
        };
        progress.wait("the secret store", Duration::from_mins(5), make_all).await?;
        self.try_each().await?;
        let key = self.public_key().await?;
        Ok(site.record(|lock| lock.ssh_key = Some(key))?)
    }

    fn advice(&self) -> String {
        if self.site.lab.secrets.is_some() {
            return "mend that in Infisical; the identity must be allowed to read the folder, and to \
                    create the secrets that `up` makes"
                .to_owned();
        }
        format!(
            "check that {} holds this lab's age key, or set SOPS_AGE_KEY_FILE",
            self.site.settings.age_key.display()
        )
    }
}
