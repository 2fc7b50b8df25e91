//! What VyOS refuses: paths that its interface definitions lack, and what a commit finds amiss.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ipnet::Ipv4Net;

use super::config::Config;

/// The top-level nodes that upstream's list leaves out, of those that a router is likely to have.
const UNLISTED: [&str; 1] = ["pki"];

/// Judges every path by `schemas/vyos-commands.txt`, if upstream's files are at hand.
pub(super) fn paths(config: &Config, upstream: Option<&Path>) -> Result<()> {
    let list = upstream.map(|folder| fs::read_to_string(folder.join("schemas/vyos-commands.txt")));
    let Some(Ok(list)) = list else { return Ok(()) };
    let rows = list.lines().map(|row| row.split('\t').collect::<Vec<_>>());
    // Of its branches, the rolling one is nearest to the Stream releases.
    let rows: Vec<_> = rows
        .filter(|row| row.get(2).is_some_and(|has| *has == "all" || has.contains("rolling")))
        .map(|row| (row[0].split(' ').collect::<Vec<_>>(), row))
        .collect();
    for (path, _) in config.statements() {
        let fits = |pattern: &[&str]| {
            pattern.len() == path.len()
                && pattern.iter().zip(&path).all(|(one, word)| one == word || one.starts_with('<'))
        };
        let Some((_, row)) = rows.iter().find(|(pattern, _)| fits(pattern)) else {
            ensure!(
                path.first().is_none_or(|top| UNLISTED.contains(top)),
                "Configuration path: [{}] is not valid",
                path.join(" ")
            );
            continue;
        };
        let is_open = row.iter().any(|it| it.starts_with("regex=") || it.starts_with("check="));
        if let Some(choices) =
            row.iter().find_map(|it| it.strip_prefix("enum=")).filter(|_| !is_open)
        {
            let is_known = choices.split('|').any(|choice| path.last() == Some(&choice));
            ensure!(is_known, "Value validation failed: {}", path.join(" "));
        }
    }
    Ok(())
}

/// The `verify` functions of `src/conf_mode`, where they bear on what is played.
pub(super) fn commit(config: &Config, ports: &[String]) -> Result<()> {
    for (name, port) in config.each("interfaces ethernet") {
        ensure!(ports.iter().any(|port| port == name), "Interface \"{name}\" does not exist!");
        let mtu = |link: &Config| link.one("mtu").unwrap_or(1500_u16);
        if let Some((_, vif)) = port.each("vif").find(|(_, vif)| mtu(vif) > mtu(port)) {
            bail!(
                "Interface MTU \"{}\" too high, parent interface MTU is \"{}\"!",
                mtu(vif),
                mtu(port)
            );
        }
    }
    for (_, network) in config.each("service dhcp-server shared-network-name") {
        for (name, scope) in network.each("subnet") {
            ensure!(scope.has("subnet-id"), "Unique subnet ID not specified for subnet \"{name}\"");
            let subnet: Ipv4Net = name.parse()?;
            for (mapping, entry) in scope.each("static-mapping") {
                let address: Option<Ipv4Addr> = entry.one("ip-address");
                ensure!(
                    address.is_none_or(|address| subnet.contains(&address)),
                    "Configured static lease address for mapping \"{mapping}\" is not within shared-network \"{name}\"!"
                );
            }
        }
    }
    if config.has("service https api") {
        config.word("service https api keys id").context(
            "At least one HTTPS API key is required unless GraphQL token authentication is enabled!",
        )?;
    }
    if let Some(name) = config.word("service https certificates certificate") {
        let is_known = config.has(&format!("pki certificate {name} private key"));
        ensure!(is_known, "Certificate \"{name}\" not found in configuration!");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use seedbed_testkit::{need, shared};

    use super::*;

    #[test]
    fn only_upstreams_paths_and_choices_are_taken() {
        let upstream = need!(shared("upstream"));
        let judge = |statement: &str| {
            let mut config = Config::default();
            config.set(statement);
            paths(&config, Some(&upstream)).map_err(|error| error.to_string())
        };
        assert_eq!(judge("firewall ipv4 forward filter default-action drop"), Ok(()));
        assert!(judge("system ntp server a").unwrap_err().contains("is not valid"));
        let refused = judge("firewall ipv4 forward filter default-action deny");
        assert!(refused.unwrap_err().contains("validation failed"));
    }
}
