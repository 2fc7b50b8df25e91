//! The steps for Crossplane and the platform's services.

use seedbed_model::{Lab, Platform, Service};

use crate::{Action, Cluster, Step};

/// Argo CD brings all of these about but the first. Their steps wait, and say what is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Creates the Secrets that git must not hold.
    Secrets,
    /// Crossplane, its providers and functions, and the kinds in `packages/`.
    Crossplane,
    /// `CoreServices` and `PlatformServices`.
    Core,
    OpenBao,
    Observability,
    /// Each service answers at the load balancer's address.
    Gateway,
}

impl Stage {
    /// Its id, title and minutes.
    pub(crate) fn describe(self) -> (&'static str, &'static str, u32) {
        match self {
            Self::Secrets => ("platform/secrets", "Give the services their secrets", 0),
            Self::Crossplane => ("platform/crossplane", "Wait for Crossplane and its packages", 4),
            Self::Core => ("platform/services", "Wait for the platform's services", 10),
            Self::OpenBao => {
                ("platform/openbao", "See that OpenBao is initialised and unsealed", 0)
            }
            Self::Observability => ("platform/observability", "Wait for metrics and logs", 15),
            Self::Gateway => ("platform/gateway", "Call each service by the load balancer", 10),
        }
    }
}

impl Step {
    pub(crate) fn is_for_services(&self) -> bool {
        matches!(self.action, Action::Services(_))
    }
}

/// What tenants and Tinkerbell stand on. It needs only the platform's first nodes.
pub(crate) fn foundation(lab: &Lab) -> Vec<Step> {
    let Some(platform) = lab.platform.as_deref().filter(|_| lab.uses_crossplane()) else {
        return Vec::new();
    };
    // A key is pushed before anything is encrypted with it.
    let secrets = has_secrets(platform)
        .then(|| step(Stage::Secrets, [Action::Kubeconfig(Cluster::Platform), Action::Publish]));
    let before = secrets.iter().map(|step| step.action.clone());
    let core = step(Stage::Core, before.chain([Action::Services(Stage::Crossplane)]));
    let openbao =
        platform.runs(Service::OpenBao).then(|| step(Stage::OpenBao, [core.action.clone()]));
    let crossplane = step(Stage::Crossplane, [Action::RootApplication]);
    [secrets, Some(crossplane), Some(core), openbao].into_iter().flatten().collect()
}

/// What no other step stands on. `earlier` are the steps so far.
pub(crate) fn remainder(platform: &Platform, earlier: &[Step]) -> Vec<Step> {
    let last = earlier.iter().rfind(|step| step.is_for_services());
    let mut after: Vec<_> = last.map(|step| step.action.clone()).into_iter().collect();
    let stages = [
        platform.runs(Service::Observability).then_some(Stage::Observability),
        platform.load_balancer.is_some().then_some(Stage::Gateway),
    ];
    let chain = |stage| step(stage, std::mem::replace(&mut after, vec![Action::Services(stage)]));
    stages.into_iter().flatten().map(chain).collect()
}

fn has_secrets(platform: &Platform) -> bool {
    platform.runs(Service::Zitadel)
        || platform.runs(Service::OpenBao)
        || platform.external_dns.as_ref().is_some_and(|dns| dns.tsig_key.is_some())
}

fn step(stage: Stage, after: impl IntoIterator<Item = Action>) -> Step {
    Step { action: Action::Services(stage), after: after.into_iter().collect(), erases: Vec::new() }
}
