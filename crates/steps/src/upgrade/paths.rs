//! Which release may follow which.

use seedbed_model::Version;
use seedbed_plan::Product;

/// Why an upgrade cannot be made in one go, and the way to make it. `kubernetes` is what the
/// platform runs now.
pub(crate) fn fault(
    product: Product,
    from: Version,
    to: Version,
    kubernetes: Option<Version>,
) -> Option<(String, String)> {
    let series = |it: Version| (it.major, it.minor);
    // Within a series, Talos and Kubernetes change no stored format.
    if series(to) < series(from) || (product == Product::Harvester && to < from) {
        return Some((
            format!("{product} cannot go back from {from} to {to}"),
            format!("write {from} or later"),
        ));
    }
    let next = (from.major, from.minor.saturating_add(1));
    if series(to) > next {
        return Some((
            format!("{product} moves one minor release at a time, so not from {from} to {to}"),
            format!("upgrade to the last {}.{} first, with an `up` of its own", next.0, next.1),
        ));
    }
    let (minors, kubernetes) =
        to.kubernetes_minors().zip(kubernetes).filter(|_| product == Product::Talos)?;
    (kubernetes.minor < *minors.start()).then(|| {
        (
            format!("Talos {to} cannot run Kubernetes {kubernetes}, which the platform has now"),
            format!("upgrade Kubernetes to 1.{} first, with an `up` of its own", minors.start()),
        )
    })
}

#[cfg(test)]
mod tests {
    use seedbed_plan::Product::{Harvester, Kubernetes, Talos};

    use super::*;

    #[test]
    fn a_release_is_never_skipped_and_seldom_undone() {
        for (product, from, to, refusal) in [
            (Talos, "1.12.6", "1.12.9", ""),
            (Talos, "1.12.9", "1.12.6", ""),
            (Talos, "1.12.6", "1.13.0", "cannot run Kubernetes 1.30.2"),
            (Talos, "1.13.0", "1.12.6", "cannot go back"),
            (Kubernetes, "1.33.9", "1.34.0", ""),
            (Kubernetes, "1.33.9", "1.35.0", "one minor release at a time"),
            (Harvester, "1.7.1", "1.8.2", ""),
            (Harvester, "1.8.2", "1.8.1", "cannot go back"),
            (Harvester, "1.8.2", "2.0.0", "one minor release at a time"),
        ] {
            let found =
                fault(product, from.parse().unwrap(), to.parse().unwrap(), "1.30.2".parse().ok());
            let found = found.unwrap_or_default().0;
            assert!(
                found.contains(refusal) && found.is_empty() == refusal.is_empty(),
                "{from} {to}: {found}"
            );
        }
    }
}
