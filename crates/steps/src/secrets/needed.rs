//! Which secrets a lab needs, and what a good value of each looks like.

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::{keys, talos, vyos};
use seedbed_model::{Lab, Name, System};
use seedbed_render::router::is_usable_secret;

use super::ServiceSecret;

/// One entry of the secret store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Secret {
    SshKey,
    Talos,
    HarvesterToken,
    HarvesterAdminPassword,
    HarvesterNodePassword,
    RouterApiKey,
    RouterPassword,
    RouterCertificate,
    BmcLogin(Name),
    /// Argo CD's credential for a remote over HTTPS.
    GitPassword,
    /// The same, under the same name, for a remote over SSH.
    GitKey,
    Service(ServiceSecret),
    /// The value from before a rotation, until the lab has taken the new one.
    Former(Box<Self>),
}

pub fn needed(lab: &Lab) -> Vec<Secret> {
    let mut secrets = vec![Secret::SshKey];
    if lab.platform.is_some() {
        secrets.push(Secret::Talos);
        let private = lab.git.iter().filter(|git| !*git.public);
        secrets.extend(
            private.map(|git| if git.url.is_ssh() { Secret::GitKey } else { Secret::GitPassword }),
        );
    }
    if lab.harvester.is_some() {
        secrets.extend([
            Secret::HarvesterToken,
            Secret::HarvesterAdminPassword,
            Secret::HarvesterNodePassword,
        ]);
    }
    if lab.router.is_some() {
        secrets.extend([Secret::RouterApiKey, Secret::RouterPassword, Secret::RouterCertificate]);
    }
    secrets.extend(ServiceSecret::needed(lab).map(Secret::Service));
    let routers = lab.router.iter().map(|router| &*router.machine);
    let in_use = routers.chain(lab.physical_nodes().into_iter().map(|node| node.machine));
    let with_bmc = in_use.filter(|machine| machine.power.has_login());
    secrets.extend(with_bmc.map(|machine| Secret::BmcLogin(machine.name.value.clone())));
    secrets
}

impl Secret {
    pub fn name(&self) -> String {
        match self {
            Self::SshKey => "sshPrivateKey",
            Self::Talos => "talosSecrets",
            Self::Service(secret) => secret.name(),
            Self::HarvesterToken => "harvesterClusterToken",
            Self::HarvesterAdminPassword => "harvesterAdminPassword",
            Self::HarvesterNodePassword => "harvesterNodePassword",
            Self::RouterApiKey => "routerApiKey",
            Self::RouterPassword => "routerPassword",
            Self::RouterCertificate => "routerCertificate",
            Self::BmcLogin(machine) => return format!("bmcLogin.{machine}"),
            Self::GitPassword | Self::GitKey => "gitCredential",
            Self::Former(secret) => return format!("{}.former", secret.name()),
        }
        .to_owned()
    }

    pub fn purpose(&self) -> String {
        match self {
            Self::SshKey => "the lab's own SSH key, for Harvester's nodes and Linux VMs",
            Self::Talos => "the platform's certificate authorities and tokens",
            Self::HarvesterToken => "the token by which Harvester's nodes join",
            Self::HarvesterAdminPassword => "the password of `admin` in Harvester's web interface",
            Self::HarvesterNodePassword => {
                "the password of `rancher` at a Harvester node's console"
            }
            Self::RouterApiKey => "the key to the router's API",
            Self::RouterPassword => "the password of `vyos` at the router's console",
            Self::RouterCertificate => "the certificate by which the router is known, with its key",
            Self::BmcLogin(machine) => {
                return format!("the login of {machine}'s BMC, as user:password");
            }
            Self::Service(secret) => secret.purpose(),
            Self::Former(secret) => return secret.purpose(),
            Self::GitPassword => "Argo CD's read access to the git remote, as user:token",
            Self::GitKey => "Argo CD's read access to the git remote, as an OpenSSH private key",
        }
        .to_owned()
    }

    /// Whether only the user can supply it.
    pub fn is_users(&self) -> bool {
        matches!(
            self,
            Self::Service(ServiceSecret::TsigKey)
                | Self::BmcLogin(_)
                | Self::GitPassword
                | Self::GitKey
        )
    }

    /// The others are built into installed machines.
    pub(crate) fn can_change(&self) -> bool {
        self.is_users() || matches!(self, Self::HarvesterAdminPassword | Self::RouterPassword)
    }

    pub(super) fn former(&self) -> Self {
        Self::Former(Box::new(self.clone()))
    }

    /// Whether its value runs over several lines.
    pub fn is_file(&self) -> bool {
        matches!(self, Self::SshKey | Self::Talos | Self::GitKey | Self::RouterCertificate)
    }

    /// The system that keeps it for good once installed.
    pub(crate) fn installed_with(&self) -> Option<System> {
        match self {
            Self::Talos => Some(System::Talos),
            Self::HarvesterToken => Some(System::Harvester),
            Self::RouterApiKey | Self::RouterCertificate => Some(System::Vyos),
            _ => None,
        }
    }

    /// The value to store, from what was typed or piped in. No error quotes it.
    pub fn clean(&self, given: &str) -> Result<SecretString> {
        if let Self::Former(secret) = self {
            return secret.clean(given);
        }
        let lines: Vec<_> =
            given.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).lines().collect();
        ensure!(!lines.is_empty(), "the value is empty");
        ensure!(
            self.is_file() || lines.len() == 1,
            "the value has {} lines, and must be one",
            lines.len()
        );
        let value = SecretString::from(lines.join("\n") + if self.is_file() { "\n" } else { "" });
        match self {
            Self::BmcLogin(_) | Self::GitPassword => _ = login(&value)?,
            Self::SshKey | Self::GitKey => _ = keys::ssh_public_key(value.expose_secret())?,
            Self::HarvesterAdminPassword => {
                ensure!(
                    value.expose_secret().chars().count() >= 12,
                    "Harvester wants 12 characters or more"
                );
            }
            Self::Service(secret) => secret.check(value.expose_secret())?,
            Self::Talos => {
                ensure!(talos::is_bundle(&value), "it is not the output of `talosctl gen secrets`");
            }
            Self::HarvesterToken => ensure!(
                value.expose_secret().bytes().all(|byte| matches!(byte, b' '..=b'~')),
                "Harvester takes only ASCII letters, digits and punctuation"
            ),
            Self::RouterApiKey | Self::RouterPassword => ensure!(
                is_usable_secret(value.expose_secret()) && value.expose_secret().len() >= 12,
                "the router takes 12 or more letters, digits and `+/=._-`"
            ),
            Self::RouterCertificate => _ = vyos::Identity::parse(&value)?,
            Self::HarvesterNodePassword | Self::Former(_) => {}
        }
        Ok(value)
    }
}

/// Splits `user:password` at its first colon, as HTTP does.
pub(crate) fn login(value: &SecretString) -> Result<(&str, &str)> {
    let parts = value.expose_secret().split_once(':');
    parts
        .filter(|(user, password)| !user.is_empty() && !password.is_empty())
        .context("write it as user:password")
}
