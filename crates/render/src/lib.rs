//! A lab as the files of its repository.
//!
//! Rendering is a pure function of the lab file and the lock. It never sees a secret, except where
//! a caller passes one in to get a document that is not part of the repository.

mod account;
pub mod argocd;
pub mod charts;
mod crossplane;
pub mod diagram;
pub mod entrance;
pub mod harvester;
mod manifest;
mod markdown;
pub mod metal;
pub mod provided;
mod readme;
mod repository;
pub mod router;
mod services;
pub mod talos;
pub mod tenants;
pub mod terraform;
pub mod wiring;

pub use markdown::Table;
pub use repository::{Deferred, File, Repository, Syntax};
use seedbed_model::{HarvesterFacts, Lab, Lock};

/// Every generated file. `lock` must already hold the lab's allocations.
pub fn render(lab: &Lab, lock: &Lock) -> Repository {
    let mut repository = Repository::default();
    if let Some(platform) = &lab.platform {
        talos::render(lab, lock, platform, &mut repository);
        charts::render(lab, &mut repository);
        argocd::render(lab, &mut repository);
        if lab.uses_crossplane() {
            crossplane::render(&mut repository);
            services::render(lab, lock, platform, &mut repository);
            tenants::render(lab, lock, platform, &mut repository);
        }
        metal::render(lab, lock, platform, &mut repository);
    }
    if let Some(router) = &lab.router {
        router::render(lab, lock, router, &mut repository);
    }
    if let Some(harvester) = &lab.harvester {
        harvester::render(lab, lock, harvester, &mut repository);
        terraform::render(lab, harvester, &mut repository);
    }
    wiring::render(lab, lock, &mut repository);
    readme::render(lab, lock, &mut repository);
    // With no facts at all, an earlier file was made for some other Harvester and would harm this one.
    for file in &mut repository.deferred {
        file.earlier_stands = lock.harvester != HarvesterFacts::default();
    }
    repository
}

/// The lab's own SSH key once it is made, and the user's.
fn ssh_keys<'a>(lab: &'a Lab, lock: &'a Lock) -> Vec<&'a str> {
    let users = lab.ssh_keys.iter().map(|key| key.as_str());
    lock.ssh_key.as_deref().into_iter().chain(users).collect()
}
