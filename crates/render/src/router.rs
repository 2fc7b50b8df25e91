//! The VyOS router's config.

mod bgp;
mod dhcp;
mod dns;
mod firewall;
mod interfaces;
mod live;
mod login;
mod tree;

use seedbed_model::{Host, Lab, Lock, Router};

use self::interfaces::Interfaces;
pub use self::live::{Credentials, LiveConfig, is_usable_secret};
use self::tree::Tree;
use crate::{Repository, Syntax};

/// The release whose syntax the config is written in. A later one migrates it while loading.
pub const RELEASE: &str = "1.5-stream-2025-Q1";

/// The release that `up` installs. The API of [`RELEASE`] cannot undo a change that cuts it off.
pub const IMAGE_RELEASE: &str = "2026.03";
pub const IMAGE: &str =
    "https://community-downloads.vyos.dev/stream/2026.03/vyos-2026.03-generic-amd64.iso";

/// The syntax version of each part of [`RELEASE`], from `interface-definitions/include/version`
/// in vyos-1x. VyOS runs every migration on a part that is not listed.
const COMPONENTS: &str = "\
    bgp@5:broadcast-relay@1:cluster@2:config-management@1:conntrack@5:conntrack-sync@2:\
    container@2:dhcp-relay@2:dhcp-server@11:dhcpv6-server@5:dns-dynamic@4:dns-forwarding@4:\
    firewall@16:flow-accounting@1:https@6:ids@1:interfaces@33:ipoe-server@4:ipsec@13:isis@3:\
    l2tp@9:lldp@2:mdns@1:monitoring@1:nat@8:nat66@3:ntp@3:openconnect@3:openvpn@4:ospf@2:pim@1:\
    policy@8:pppoe-server@11:pptp@5:qos@2:quagga@11:reverse-proxy@1:rip@1:rpki@2:salt@1:snmp@3:\
    ssh@2:sstp@6:system@27:vrf@3:vrrp@4:vyos-accel-ppp@2:wanloadbalance@3:webproxy@2";

const FOLDER: &str = "infrastructure/router";
/// The config as `set` commands, one on a line.
pub const COMMANDS_FILE: &str = "infrastructure/router/commands.txt";
const TIME_SERVERS: [&str; 3] = ["time1.vyos.net", "time2.vyos.net", "time3.vyos.net"];

pub(crate) fn render(lab: &Lab, lock: &Lock, router: &Router, repository: &mut Repository) {
    let config = Config::new(lab, lock, router);
    repository.add(format!("{FOLDER}/config.boot"), Syntax::Slashes, config.boot_file());
    let about = format!("# What config.boot says, as commands for VyOS {RELEASE}.\n");
    repository.add(COMMANDS_FILE, Syntax::Hash, about + &config.commands());
}

/// The whole config of a router. It has no `Debug`, because it may hold a key.
pub struct Config(Tree);

/// A secret with a character that VyOS's parsers do not all read alike.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the router's secrets must be made of letters, digits and `+/=._-`")]
pub struct UnusableKey;

impl Config {
    /// The config without secrets, in which the API is off and no password is accepted.
    pub fn new(lab: &Lab, lock: &Lock, router: &Router) -> Self {
        let interfaces = Interfaces::of(lab, router);
        let mut tree = Tree::default();
        firewall::configure(lab, router, &interfaces, &mut tree);
        interfaces.configure(router, &mut tree);
        bgp::configure(lab, router, &mut tree);
        dhcp::configure(lab, lock, &interfaces, &mut tree);
        system(lab, router, &mut tree);
        dns::configure(lab, lock, router, &interfaces, &mut tree);
        ntp(router, &interfaces, &mut tree);
        login::configure(lab, lock, &mut tree);
        Self(tree)
    }

    /// Switches the HTTPS API on. The repository's copy holds no placeholder for the key, since a
    /// router that loaded one would accept it.
    pub fn with_api_key(mut self, key: &str) -> Result<Self, UnusableKey> {
        if !is_usable_secret(key) {
            return Err(UnusableKey);
        }
        self.0.instance("service https api keys id", "seedbed").set("key", key);
        Ok(self)
    }

    /// As `/config/config.boot`.
    pub fn boot_file(&self) -> String {
        format!(
            "{}\n// Warning: Do not remove the following line.\n\
             // vyos-config-version: \"{COMPONENTS}\"\n\
             // Release version: {RELEASE}\n",
            self.0.braces()
        )
    }

    /// As `set` commands, one to a line.
    pub fn commands(&self) -> String {
        self.0.commands()
    }
}

/// Loading a config removes whatever it leaves out, so a fresh install's settings are restated.
fn system(lab: &Lab, router: &Router, tree: &mut Tree) {
    let name = router.machine.name.as_str();
    let is_host_name = (2..=63).contains(&name.len()) && name.parse::<Host>().is_ok();
    let system = tree.section("system");
    system
        .set("host-name", if is_host_name { name.trim_end_matches('.') } else { "router" })
        .set("domain-name", &lab.domain)
        .set("config-management commit-revisions", 100);
    system.instance("console device", "ttyS0").set("speed", 115_200);
    system.instance("syslog global facility", "all").set("level", "info");
}

fn ntp(router: &Router, interfaces: &Interfaces<'_>, tree: &mut Tree) {
    let ntp = tree.section("service ntp");
    ntp.set_each("allow-client address", interfaces.networks().map(|network| *network.subnet));
    let mut servers: Vec<_> = router.uplink_ntp.iter().map(|server| server.as_str()).collect();
    if servers.is_empty() {
        servers.extend(TIME_SERVERS);
    }
    for server in servers {
        ntp.instance("server", server);
    }
}
