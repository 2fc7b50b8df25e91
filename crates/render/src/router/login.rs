//! Who may manage the router: SSH keys, and the place where the HTTPS API listens.

use std::collections::HashSet;

use seedbed_model::{Lab, Lock};
use sha2::{Digest, Sha256};

use super::tree::{Tree, is_plain};

/// VyOS refuses any other kind of key.
const KINDS: [&str; 8] = [
    "ssh-dss",
    "ssh-rsa",
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "sk-ecdsa-sha2-nistp256@openssh.com",
    "sk-ssh-ed25519@openssh.com",
];

pub(super) fn configure(lab: &Lab, lock: &Lock, tree: &mut Tree) {
    tree.flag("service ssh disable-password-authentication");
    tree.section("service https")
        .set("listen-address", *lab.boot.network.gateway)
        .set("allow-client address", *lab.boot.network.subnet);

    let user = tree.instance("system login user", "vyos");
    let mut comments = HashSet::new();
    for line in crate::ssh_keys(lab, lock) {
        let mut words = line.splitn(3, ' ');
        let (Some(kind), Some(key)) = (words.next(), words.next()) else { continue };
        if !KINDS.contains(&kind) || !is_plain(key, "+/=") {
            continue;
        }
        // A key is listed under its comment, unless that is not one plain word of its own.
        let comment = words.next().filter(|comment| {
            is_plain(comment, "@._-") && !comment.starts_with('-') && comments.insert(*comment)
        });
        let by_hash = || format!("key-{}", hex::encode(&Sha256::digest(key)[..4]));
        user.instance("authentication public-keys", comment.map_or_else(by_hash, str::to_owned))
            .set("type", kind)
            .set("key", key);
    }
}
