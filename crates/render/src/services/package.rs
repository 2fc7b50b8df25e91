//! The four kinds of `packages/platform/`.

use seedbed_model::Chart;

use crate::crossplane::{Composite, PLATFORM};
use crate::{Repository, charts};

/// The charts that a `CoreServices` may install.
pub(super) const CORE_CHARTS: [Chart; 8] = [
    Chart::CertManager,
    Chart::CloudNativePg,
    Chart::ExternalDns,
    Chart::IstioBase,
    Chart::IstioCni,
    Chart::Istiod,
    Chart::LocalPathProvisioner,
    Chart::Ztunnel,
];

/// The charts that a `PlatformServices` may install.
pub(super) const PLATFORM_CHARTS: [Chart; 3] =
    [Chart::OpenBao, Chart::VaultSecretsOperator, Chart::Zitadel];

pub(super) fn render(repository: &mut Repository) {
    let mut add = |kind, plural, schema, parts: &[&str]| {
        let templates = &[parts, &["\n", include_str!("templates/compose.tmpl")]].concat();
        let columns = &[("WAITING FOR", ".status.waitingFor")];
        PLATFORM.add(&Composite { kind, plural, schema, columns, templates }, repository);
    };
    add(
        "Application",
        "applications",
        include_str!("schemas/application.yaml"),
        &[include_str!("templates/application.tmpl")],
    );
    add(
        "Database",
        "databases",
        include_str!("schemas/database.yaml"),
        &[include_str!("templates/database.tmpl")],
    );
    add(
        "CoreServices",
        "coreservices",
        include_str!("schemas/core-services.yaml"),
        &[
            &pins(&CORE_CHARTS),
            include_str!("templates/core.tmpl"),
            include_str!("templates/network.tmpl"),
        ],
    );
    add(
        "PlatformServices",
        "platformservices",
        include_str!("schemas/platform-services.yaml"),
        &[
            &pins(&PLATFORM_CHARTS),
            include_str!("templates/platform.tmpl"),
            include_str!("templates/zitadel.tmpl"),
            include_str!("templates/openbao.tmpl"),
            include_str!("templates/sign-in.tmpl"),
            include_str!("templates/backup.tmpl"),
        ],
    );
}

/// The template `charts`, which lists where each chart comes from. It holds no text of the user's.
fn pins(wanted: &[Chart]) -> String {
    let sources = wanted.iter().map(|chart| (chart.to_string(), charts::pinned(*chart)));
    let list = crate::repository::yaml([sources.collect::<std::collections::BTreeMap<_, _>>()]);
    ["{{- define \"charts\" }}\n", &list, "{{- end }}\n\n"].concat()
}
