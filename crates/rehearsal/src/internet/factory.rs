//! The Talos Image Factory's memory of schematics (siderolabs/image-factory, `pkg/schematic`).

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;

use anyhow::Result;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::record::locked;

/// The id of `customization: {}`, which the Factory always knows.
const PLAIN: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

#[derive(Default)]
pub(crate) struct Factory {
    /// By id.
    schematics: Mutex<BTreeMap<String, Customization>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Schematic {
    customization: Customization,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Customization {
    extra_kernel_args: Vec<String>,
    system_extensions: Extensions,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Extensions {
    official_extensions: Vec<String>,
}

impl Factory {
    /// Returns the schematic's id: the hash of it as Go writes it out again.
    pub(crate) fn register(&self, schematic: &[u8]) -> Result<String> {
        let Customization { extra_kernel_args, system_extensions } =
            serde_saphyr::from_slice::<Schematic>(schematic)?.customization;
        let mut body = String::new();
        for (heading, indent, items) in [
            ("extraKernelArgs:", 8, &extra_kernel_args),
            (
                "systemExtensions:\n        officialExtensions:",
                12,
                &system_extensions.official_extensions,
            ),
        ] {
            if !items.is_empty() {
                write!(body, "\n    {heading}")?;
            }
            for item in items {
                write!(body, "\n{:indent$}- {item}", "")?;
            }
        }
        let text = format!("customization:{}\n", if body.is_empty() { " {}" } else { &body });
        let id = hex::encode(Sha256::digest(text));
        locked(&self.schematics)
            .insert(id.clone(), Customization { extra_kernel_args, system_extensions });
        Ok(id)
    }

    pub(crate) fn knows(&self, id: &str) -> bool {
        id == PLAIN || locked(&self.schematics).contains_key(id)
    }

    pub(crate) fn includes(&self, id: &str, extension: &str) -> bool {
        let has = |known: &Customization| {
            known.system_extensions.official_extensions.iter().any(|it| it == extension)
        };
        locked(&self.schematics).get(id).is_some_and(has)
    }

    /// The kernel arguments of an ISO (siderolabs/talos, `pkg/imager`).
    pub(crate) fn iso_arguments(&self, id: &str) -> Vec<String> {
        let own = ["talos.platform=metal", "talos.halt_if_installed=1", "slab_nomerge", "pti=on"];
        let extra = locked(&self.schematics).get(id).map(|it| it.extra_kernel_args.clone());
        own.into_iter().map(String::from).chain(extra.unwrap_or_default()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_those_that_the_factory_gives() {
        const GUEST_AGENT: &str =
            "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515";
        let factory = Factory::default();
        assert_eq!(factory.register(b"customization: {}").unwrap(), PLAIN);
        assert!(!factory.knows(GUEST_AGENT));
        let schematic = "customization: {systemExtensions: {officialExtensions: [siderolabs/qemu-guest-agent]}}";
        assert_eq!(factory.register(schematic.as_bytes()).unwrap(), GUEST_AGENT);
        assert!(factory.knows(GUEST_AGENT));
        assert!(factory.register(b"customization: {extensions: []}").is_err());
    }
}
