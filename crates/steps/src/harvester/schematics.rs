//! The step that sends the Talos Image Factory its schematics. It builds from no others.

use std::time::Duration;

use async_trait::async_trait;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Platform;
use seedbed_render::talos::Schematic;

use crate::Site;

pub(crate) struct Schematics<'a> {
    pub(crate) site: &'a Site,
    pub(crate) platform: &'a Platform,
}

impl Schematics<'_> {
    fn unsent(&self) -> Vec<(&'static str, Schematic)> {
        let site = self.site;
        let mut all = Schematic::all(&site.lab, self.platform);
        all.retain(|(_, it)| !site.settings.offline && !site.lock().schematics.contains(&it.id()));
        all
    }
}

#[async_trait(?Send)]
impl Step for Schematics<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::unless(self.unsent().first().map(|(name, _)| format!("`{name}` is not sent"))))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        for (_, schematic) in self.unsent() {
            let send = async { Ok(self.site.register_schematic(&schematic).await?) };
            progress.wait("the Image Factory", Duration::from_mins(2), send).await?;
            self.site.record(|lock| _ = lock.schematics.insert(schematic.id()))?;
        }
        Ok(())
    }

    fn advice(&self) -> String {
        "check `platform.extensions` and this workstation's connection".to_owned()
    }
}
