//! The secrets of the platform's services, and where on the cluster each belongs.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::SecretString;
use seedbed_drivers::keys;
use seedbed_model::Lab;
use seedbed_render::provided;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceSecret {
    ZitadelMasterKey,
    ZitadelAdminPassword,
    OpenBaoUnsealKey,
    TsigKey,
}

impl ServiceSecret {
    const ALL: [Self; 4] =
        [Self::ZitadelMasterKey, Self::ZitadelAdminPassword, Self::OpenBaoUnsealKey, Self::TsigKey];

    /// Those that the lab's manifests name.
    pub(crate) fn needed(lab: &Lab) -> impl Iterator<Item = Self> + use<> {
        let named = provided::secrets(lab);
        Self::ALL.into_iter().filter(move |secret| {
            let (namespace, name, _) = secret.place();
            named.iter().any(|it| (it.namespace, it.name) == (namespace, name))
        })
    }

    /// The namespace and name of its Kubernetes Secret, and its key in that.
    pub(crate) fn place(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::ZitadelMasterKey => ("zitadel", "zitadel-keys", "masterkey"),
            Self::ZitadelAdminPassword => ("zitadel", "zitadel-keys", "admin-password"),
            Self::OpenBaoUnsealKey => ("openbao", "openbao-unseal", "key"),
            Self::TsigKey => ("external-dns", "tsig", "secret"),
        }
    }

    /// Whether data is encrypted with it, and so lost if it is replaced.
    pub(crate) fn encrypts(self) -> bool {
        matches!(self, Self::ZitadelMasterKey | Self::OpenBaoUnsealKey)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::ZitadelMasterKey => "zitadelMasterKey",
            Self::ZitadelAdminPassword => "zitadelAdminPassword",
            Self::OpenBaoUnsealKey => "openbaoUnsealKey",
            Self::TsigKey => "externalDnsTsigKey",
        }
    }

    pub(super) fn purpose(self) -> &'static str {
        match self {
            Self::ZitadelMasterKey => "the key to Zitadel's database",
            Self::ZitadelAdminPassword => "the first password of Zitadel's admin",
            Self::OpenBaoUnsealKey => "the key to OpenBao's storage and snapshots",
            Self::TsigKey => "the DNS server's TSIG key, in base64",
        }
    }

    /// A new value, unless only the user can supply one.
    pub(super) fn make(self) -> Option<SecretString> {
        match self {
            Self::ZitadelMasterKey => Some(keys::token()),
            // A random token may lack any one of the classes that Zitadel demands.
            Self::ZitadelAdminPassword => Some(keys::token() + "-Aa1"),
            Self::OpenBaoUnsealKey => Some(keys::hexadecimal_key()),
            Self::TsigKey => None,
        }
        .map(SecretString::from)
    }

    /// Refuses what the service would. No error quotes the value.
    pub(super) fn check(self, value: &str) -> Result<()> {
        match self {
            Self::ZitadelMasterKey => ensure!(value.len() == 32, "Zitadel wants exactly 32 bytes"),
            Self::ZitadelAdminPassword => {
                let classes: [fn(&u8) -> bool; 4] = [
                    u8::is_ascii_lowercase,
                    u8::is_ascii_uppercase,
                    u8::is_ascii_digit,
                    u8::is_ascii_punctuation,
                ];
                ensure!(
                    (8..=70).contains(&value.len())
                        && classes.iter().all(|class| value.as_bytes().iter().any(class)),
                    "Zitadel wants 8 to 70 characters, with both cases, a digit and a symbol"
                );
            }
            Self::OpenBaoUnsealKey => ensure!(
                value.len() == 64 && value.bytes().all(|byte| byte.is_ascii_hexdigit()),
                "OpenBao wants 64 hexadecimal digits"
            ),
            Self::TsigKey => ensure!(BASE64_STANDARD.decode(value).is_ok(), "it is not base64"),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn what_is_made_is_accepted_and_a_near_miss_is_not() {
        for secret in ServiceSecret::ALL {
            let made = secret.make().unwrap_or("c2VjcmV0".into());
            secret.check(made.expose_secret()).unwrap();
            let miss = made.expose_secret().replace('-', "") + "x";
            assert!(secret.check(&miss).is_err(), "{secret:?}");
        }
    }
}
