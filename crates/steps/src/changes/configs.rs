//! Whose Talos config differs, and whether the file or the node was changed.

use anyhow::Result;
use seedbed_drivers::talos::Effect;
use seedbed_folder::{Access, write};
use seedbed_plan::{Cluster, Removable};

use super::{Change, Depth, Kind, Surveyor};
use crate::talos;

impl Surveyor<'_> {
    /// Asks each platform node what the lab file's config would do to it.
    pub(super) async fn configs(&mut self) -> Result<()> {
        let (site, members) = (self.site, self.site.members(Cluster::Platform));
        let Some(platform) = site.lab.platform.as_ref().filter(|_| self.depth == Depth::Full)
        else {
            return Ok(());
        };
        // The folder's own patches may be those of an earlier lab file.
        let (folder, rendered) = (tempfile::tempdir()?, site.render());
        for (path, text) in rendered.under("infrastructure/talos") {
            write(&folder.path().join(path), text.as_bytes(), Access::OwnerOnly)?;
        }
        for node in &platform.nodes {
            let Some(member) = members.get(node.name.as_str()) else { continue };
            let subject = Removable::Node.named(node.name.as_str());
            let config = match talos::config_from(site, node, folder.path(), None).await {
                Ok(config) => config,
                Err(error) => {
                    self.add(Change::refused(
                        subject,
                        format!("{error:#}"),
                        "mend its patches in lab.yaml",
                    ));
                    continue;
                }
            };
            let asked = site.talos_node(member.address).await?.difference(&config).await;
            let Some((effect, keys)) = self.note(node.name.as_str(), asked) else { continue };
            let keys = keys.join(", ");
            let mut change = match effect {
                Effect::Nothing => continue,
                _ if member.config == Some(talos::fingerprint(&config)) => Change::new(
                    Kind::Drift,
                    subject,
                    format!("its config was changed by hand, in {keys}"),
                )
                .way("`up` puts it back; to keep it, make it one of `patches`"),
                _ => Change::new(Kind::Change, subject, format!("its config changes in {keys}")),
            };
            change.restarts = (effect == Effect::Restart).then(|| "the node".to_owned());
            self.add(change);
        }
        Ok(())
    }
}
