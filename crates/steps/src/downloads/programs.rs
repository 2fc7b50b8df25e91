//! The step that fetches the makers' programs, and records in the lock which builds they were.

use async_trait::async_trait;
use futures::future::try_join_all;
use seedbed_drivers::{Program, Programs};
use seedbed_engine::{Failure, Progress, Seen, Step};

use super::{DEADLINE, share};
use crate::Site;

pub(crate) struct FetchPrograms<'a> {
    pub(crate) site: &'a Site,
}

impl Site {
    fn programs(&self) -> impl Iterator<Item = Program> {
        let for_platform =
            self.lab.platform.iter().flat_map(|_| [Program::Talosctl, Program::Helm]);
        let for_secrets = self.lab.secrets.is_none().then_some([Program::Sops, Program::AgeKeygen]);
        let for_backups = (!self.parts().is_empty()).then_some(Program::Age);
        for_secrets.into_iter().flatten().chain(for_platform).chain(for_backups)
    }

    /// The programs that the lab needs, and that are absent or damaged.
    pub(crate) fn missing_programs(&self) -> Vec<Program> {
        let cache = Programs::new(&self.settings);
        self.programs().filter(|program| cache.find(*program).is_none()).collect()
    }
}

impl FetchPrograms<'_> {
    fn builds(&self) -> impl Iterator<Item = (String, String)> {
        self.site.programs().filter_map(Program::pinned_build)
    }
}

#[async_trait(?Send)]
impl Step for FetchPrograms<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let missing = self.site.missing_programs();
        if !missing.is_empty() {
            return Ok(Seen::NotYet(format!("the cache has no sound {}", names(&missing))));
        }
        let lock = self.site.lock();
        let unrecorded =
            self.builds().find(|(build, hash)| lock.downloads.get(build) != Some(hash));
        Ok(Seen::unless(unrecorded.map(|(build, _)| format!("the lock has no hash for {build}"))))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (missing, cache) = (self.site.missing_programs(), Programs::new(&self.site.settings));
        let fetches = try_join_all(missing.iter().map(async |program| {
            let on_transfer = |sent| progress.saw(format!("{}: {}", program.name(), share(sent)));
            cache.fetch_showing(*program, &on_transfer).await
        }));
        if !missing.is_empty() {
            progress.wait(&names(&missing), DEADLINE, async { Ok(fetches.await?) }).await?;
        }
        Ok(self.site.record(|lock| lock.downloads.extend(self.builds()))?)
    }

    fn advice(&self) -> String {
        "run `seedbed fetch` where there is a way out, or set SEEDBED_MIRROR".to_owned()
    }
}

fn names(programs: &[Program]) -> String {
    programs.iter().map(|program| program.name()).collect::<Vec<_>>().join(", ")
}
