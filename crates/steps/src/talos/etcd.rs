//! Whether the platform's etcd is what the lab file describes.

use anyhow::{Result, ensure};
use futures::future::join_all;
use seedbed_drivers::talos::{API_PORT, EtcdMember};
use seedbed_model::Platform;

use crate::Site;
use crate::install::listens;

/// Asks every node, since the living go on listing a member that is dead.
pub(crate) async fn check(site: &Site, platform: &Platform) -> Result<String> {
    let answers = join_all(platform.control_plane().map(async |node| {
        let ask = async {
            ensure!(listens(*node.address, API_PORT).await, "nothing answers at {}", node.address);
            site.talos_node(*node.address).await?.etcd_members().await
        };
        (node.name.as_str(), ask.await)
    }));
    judge(&answers.await)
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
