//! Whether the platform's etcd is what the lab file describes, and can do without a member.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use futures::future::{OptionFuture, join_all};
use seedbed_drivers::talos::{API_PORT, EtcdMember};
use seedbed_engine::Seen;
use seedbed_model::{Item, Platform, PlatformNode};

use crate::Site;
use crate::install::listens;

/// Asks every node, since the living go on listing a member that is dead.
pub(crate) async fn check(site: &Site, platform: &Platform) -> Result<String> {
    check_on(site, platform.control_plane()).await
}

pub(super) async fn check_on<'a>(
    site: &Site,
    nodes: impl Iterator<Item = &'a Item<PlatformNode>>,
) -> Result<String> {
    let ask = async |node: &'a Item<PlatformNode>| {
        (node.name.as_str(), members_at(site, *node.address).await)
    };
    judge(&join_all(nodes.map(ask)).await)
}

/// Holds unless a restart of `node` would cost a quorum that a silent member could still save.
pub(super) async fn can_spare(site: &Site, node: &Item<PlatformNode>) -> Seen {
    // A member that is not working has no vote to lose, and the change may be its cure.
    let Ok(members) = members_at(site, *node.address).await else { return Seen::Holds(()) };
    Seen::unless(missed(&other_voters(site, &members, node.name.as_str()).await))
}

/// Asked of the node itself, since the others go on listing a member that is dead.
pub(crate) async fn votes(site: &Site, node: &Item<PlatformNode>) -> Result<()> {
    let members = members_at(site, *node.address).await?;
    let own = members.iter().find(|member| member.hostname == node.name.as_str());
    ensure!(own.is_some_and(|own| !own.learner), "{} has no vote in etcd yet", node.name);
    Ok(())
}

/// Each voter but one, and whether it answers.
pub(crate) async fn other_voters<'a>(
    site: &Site,
    members: &'a [EtcdMember],
    but: &str,
) -> Vec<(&'a str, bool)> {
    let others = members.iter().filter(|it| !it.learner && it.hostname != but);
    let ask = async |member: &'a EtcdMember| {
        let answer = OptionFuture::from(member.address.map(|it| members_at(site, it))).await;
        (member.hostname.as_str(), answer.is_some_and(|answer| answer.is_ok()))
    };
    join_all(others.map(ask)).await
}

/// Takes each other voter, and whether it answers.
fn missed(others: &[(&str, bool)]) -> Option<String> {
    let silent: Vec<_> = others.iter().filter(|(_, answers)| !answers).map(|it| it.0).collect();
    let keeps_quorum = 2 * (others.len() - silent.len()) > others.len() + 1;
    (!silent.is_empty() && !keeps_quorum).then(|| format!("no answer from {}", silent.join(", ")))
}

pub(crate) async fn members_at(site: &Site, address: Ipv4Addr) -> Result<Vec<EtcdMember>> {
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
                "{0} is a member that lab.yaml lacks; take it out with `seedbed up --remove node/{0}`",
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
            let member = |&(name, learner): &(&str, _)| EtcdMember {
                hostname: name.into(),
                learner,
                id: String::new(),
                address: None,
            };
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
