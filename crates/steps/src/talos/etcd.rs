//! Whether the platform's etcd is what the lab file describes, and can do without a member.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use futures::future::{OptionFuture, join_all};
use seedbed_drivers::talos::{API_PORT, EtcdMember};
use seedbed_engine::Seen;
use seedbed_model::{Item, Platform, PlatformNode};
use seedbed_render::metal::SEED;

use crate::Site;
use crate::install::listens;

/// Asks every node, since the living go on listing a member that is dead.
pub(crate) async fn check<'a>(site: &Site, platform: &'a Platform) -> Result<String> {
    let ask = async |node: &'a Item<PlatformNode>| {
        (node.name.as_str(), members_at(site, *node.address).await)
    };
    judge(&join_all(platform.control_plane().map(ask)).await)
}

/// Holds unless a restart of `node` would cost a quorum that a silent member could still save.
pub(super) async fn can_spare(site: &Site, node: &Item<PlatformNode>) -> Seen {
    // A member that is not working has no vote to lose, and the change may be its cure.
    let Ok(members) = members_at(site, *node.address).await else { return Seen::Holds(()) };
    let others = members.iter().filter(|it| !it.learner && it.hostname != node.name.as_str());
    let others = join_all(others.map(async |EtcdMember { hostname, .. }| {
        let known = site.lab.platform.as_ref().and_then(|it| it.nodes.named(hostname));
        let address = known.map(|it| *it.address).or(site.seed().filter(|_| hostname == SEED));
        let answer = OptionFuture::from(address.map(|address| members_at(site, address))).await;
        (hostname.as_str(), answer.is_some_and(|answer| answer.is_ok()))
    }));
    Seen::unless(missed(&others.await))
}

/// Takes each other voter, and whether it answers.
fn missed(others: &[(&str, bool)]) -> Option<String> {
    let silent: Vec<_> = others.iter().filter(|(_, answers)| !answers).map(|it| it.0).collect();
    let keeps_quorum = 2 * (others.len() - silent.len()) > others.len() + 1;
    (!silent.is_empty() && !keeps_quorum).then(|| format!("no answer from {}", silent.join(", ")))
}

async fn members_at(site: &Site, address: Ipv4Addr) -> Result<Vec<EtcdMember>> {
    ensure!(listens(address, API_PORT).await, "nothing answers at {address}");
    site.talos_node(address).await?.etcd_members().await
}

/// Takes each control-plane node's name, and the members that it lists.
fn judge(answers: &[(&str, Result<Vec<EtcdMember>>)]) -> Result<String> {
    let mut faults = Vec::new();
    for (name, answer) in answers {
        match answer.as_ref().map(|members| members.iter().find(|it| it.hostname == *name)) {
            Err(error) => faults.push(format!("{name}: {error:#}")),
            Ok(Some(own)) if !own.learner => {}
            Ok(_) => faults.push(format!("{name} is not a voting member")),
        }
    }
    let members = answers.iter().find_map(|(_, answer)| answer.as_ref().ok());
    for member in members.into_iter().flatten() {
        if answers.iter().all(|(name, _)| member.hostname != *name) {
            faults.push(format!(
                "{} is a member that lab.yaml lacks; take it out with `talosctl etcd leave` or `remove-member`",
                member.hostname
            ));
        }
    }
    ensure!(faults.is_empty(), faults.join("; "));
    Ok(format!("{} voting", answers.len()))
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_restart_waits_only_for_members_that_the_quorum_needs() {
        assert_eq!(missed(&[]), None);
        assert_eq!(missed(&[("b", true), ("c", true)]), None);
        assert_eq!(missed(&[("b", true), ("c", false)]).unwrap(), "no answer from c");
        assert_eq!(missed(&[("b", true), ("c", true), ("d", true), ("e", false)]), None);
        assert!(missed(&[("b", true), ("c", true), ("d", false), ("e", false)]).is_some());
    }

    #[test]
    fn a_member_that_is_dead_learning_or_unknown_is_a_fault() {
        let list = |members: &[(&str, bool)]| -> Result<Vec<_>> {
            let member =
                |&(name, learner): &(&str, _)| EtcdMember { hostname: name.into(), learner };
            Ok(members.iter().map(member).collect())
        };
        let both = [("a", false), ("b", false)];
        let fault = |answers: &[_]| judge(answers).unwrap_err().to_string();
        assert_eq!(judge(&[("a", list(&both)), ("b", list(&both))]).unwrap(), "2 voting");
        assert_eq!(fault(&[("a", list(&both)), ("b", Err(anyhow!("silent")))]), "b: silent");
        assert_eq!(fault(&[("a", list(&[("a", true)]))]), "a is not a voting member");
        assert!(fault(&[("a", list(&both))]).starts_with("b is a member that lab.yaml lacks"));
    }
}
