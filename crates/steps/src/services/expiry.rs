//! What goes wrong by the calendar: certificates that run out, and backups that have stopped.

use std::net::SocketAddrV4;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;
use seedbed_drivers::certificates;
use seedbed_drivers::kubernetes::{Collection, condition, name};
use seedbed_model::Service;
use seedbed_plan::Cluster;
use serde_json::Value;

use crate::{Site, health};

/// How long before a certificate's end `status` fails.
const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// A day, and the hour that a snapshot may take, and one more for a change of clocks.
const OLDEST_BACKUP: SignedDuration = SignedDuration::from_hours(26);
pub(crate) const API_PORT: u16 = 6443;

struct Expiry {
    of: String,
    at: Timestamp,
    /// When it should have been replaced, and what to do if it has not been.
    due: Timestamp,
    cure: &'static str,
}

/// Whether a kept kubeconfig should give way to a new one.
pub(crate) fn is_wearing_out(kubeconfig: &SecretString) -> bool {
    matches!(certificates::login_expiry(kubeconfig), Ok(Some(end)) if end < Timestamp::now() + NOTICE)
}

pub(crate) async fn of_platform(site: &Site) -> Result<String> {
    let platform = site.lab.platform.as_ref().context("the lab has no `platform`")?;
    let server =
        SocketAddrV4::new(platform.endpoint().context("it has no control-plane node")?, API_PORT);
    let mut all = vec![Expiry::new(
        "the API server's",
        certificates::served_expiry(server).await?,
        "Talos renews it; see `talosctl logs controller-runtime`",
    )];
    let authority = certificates::authority_expiry(&site.kubeconfig(Cluster::Platform).await?)?;
    all.extend(
        authority.map(|end| Expiry::new("Kubernetes's CA", end, "see `talosctl rotate-ca`")),
    );
    if site.lab.uses_crossplane() {
        let collection = Collection {
            api_version: "cert-manager.io/v1",
            plural: "certificates",
            namespace: None,
        };
        for certificate in site.connect(Cluster::Platform).await?.list(collection).await? {
            all.push(Expiry::managed(&certificate)?);
        }
    }
    soonest(&all, Timestamp::now())
}

pub(crate) async fn of_harvester(site: &Site) -> Result<String> {
    let harvester = site.lab.harvester.as_ref().context("the lab has no `harvester`")?;
    let end = certificates::served_expiry(SocketAddrV4::new(*harvester.vip, API_PORT)).await?;
    let cure = "turn on Harvester's setting `auto-rotate-rke2-certs`";
    soonest(&[Expiry::new("the API server's", end, cure)], Timestamp::now())
}

pub(super) async fn backups(site: &Site) -> Result<String> {
    let collection =
        Collection { api_version: "batch/v1", plural: "cronjobs", namespace: Some("backup") };
    let schedules = site.connect(Cluster::Platform).await?.list(collection).await?;
    let has_openbao = site.lab.platform.as_ref().is_some_and(|it| it.runs(Service::OpenBao));
    let ages = ["etcd"].into_iter().chain(has_openbao.then_some("openbao")).map(|name| {
        backup(
            health::find(&schedules, name).with_context(|| format!("nothing backs up {name}"))?,
            Timestamp::now(),
        )
    });
    Ok(ages.collect::<Result<Vec<_>>>()?.join(", "))
}

fn backup(schedule: &Value, now: Timestamp) -> Result<String> {
    let (name, last) = (name(schedule), time(schedule, "/status/lastSuccessfulTime"));
    let age =
        now.duration_since(last.or(time(schedule, "/metadata/creationTimestamp")).unwrap_or(now));
    let hours = age.as_hours();
    ensure!(
        age < OLDEST_BACKUP,
        "{name} has not been backed up for {hours} h; see `kubectl -n backup describe jobs`"
    );
    Ok(if last.is_some() { format!("{name} {hours} h ago") } else { format!("{name} not due yet") })
}

impl Expiry {
    fn new(of: &str, at: Timestamp, cure: &'static str) -> Self {
        Self { of: of.to_owned(), at, due: at.saturating_sub(NOTICE).unwrap_or(at), cure }
    }

    /// One of cert-manager's may be short-lived on purpose, so it is late only once its renewal is.
    fn managed(certificate: &Value) -> Result<Self> {
        let namespace = certificate["metadata"]["namespace"].as_str().unwrap_or_default();
        let of = format!("{namespace}/{}", name(certificate));
        let at = time(certificate, "/status/notAfter")
            .filter(|_| condition(certificate, "Ready").is_some());
        let at = at.with_context(|| {
            format!("{of} is not ready{}", health::message(certificate, "Ready"))
        })?;
        let renewal = time(certificate, "/status/renewalTime");
        let due = renewal.and_then(|it| it.checked_add(SignedDuration::from_hours(1)).ok());
        Ok(Self {
            of,
            at,
            due: due.unwrap_or(at),
            cure: "cert-manager is late to renew it; see `kubectl describe certificates -A`",
        })
    }
}

fn soonest(all: &[Expiry], now: Timestamp) -> Result<String> {
    let days = |it: &Expiry| it.at.duration_since(now).as_hours() / 24;
    for it in all {
        let verb = if it.at < now { "expired" } else { "expires" };
        ensure!(it.due > now, "{} {verb} on {}: {}", it.of, it.at.strftime("%F"), it.cure);
    }
    let first = all.iter().min_by_key(|it| it.at).context("there are none")?;
    Ok(format!("the first to expire is {}, in {} days", first.of, days(first)))
}

fn time(object: &Value, pointer: &str) -> Option<Timestamp> {
    object.pointer(pointer)?.as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn day(number: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * number)
    }

    #[test]
    fn a_certificate_fails_well_before_its_end() {
        let status = json!({ "notAfter": day(9), "renewalTime": day(6), "conditions": [{ "type": "Ready", "status": "True" }] });
        let short = json!({ "metadata": { "namespace": "a", "name": "b" }, "status": status });
        let all = [Expiry::new("ours", day(40), "renew it"), Expiry::managed(&short).unwrap()];
        let found = |all, now| soonest(all, day(now)).unwrap_or_else(|fault| fault.to_string());
        assert_eq!(found(&all, 5), "the first to expire is a/b, in 4 days");
        assert!(found(&all, 7).starts_with("a/b expires on 1970-01-10: cert-manager is late"));
        assert_eq!(found(&all[..1], 11), "ours expires on 1970-02-10: renew it");
        assert_eq!(found(&all[..1], 41), "ours expired on 1970-02-10: renew it");
    }

    #[test]
    fn a_backup_that_never_ran_is_late_after_a_day() {
        let mut schedule = json!({ "metadata": { "name": "etcd", "creationTimestamp": day(0) } });
        assert_eq!(backup(&schedule, day(1)).unwrap(), "etcd not due yet");
        assert!(backup(&schedule, day(2)).unwrap_err().to_string().contains("for 48 h"));
        schedule["status"]["lastSuccessfulTime"] = json!(day(1));
        assert_eq!(backup(&schedule, day(2)).unwrap(), "etcd 24 h ago");
        assert!(backup(&schedule, day(3)).is_err());
    }
}
