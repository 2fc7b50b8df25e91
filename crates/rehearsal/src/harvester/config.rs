//! The install config, read and judged as harvester-installer's `pkg/config`, `pkg/preflight` and
//! `pkg/console/validator.go` do it. Unknown keys are ignored, as they are there.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail, ensure};
use ipnet::Ipv4Net;
use serde_json::{Value, json};
use url::Url;

use crate::json::Lenient;
use crate::machine::{CommandLine, Port};
use crate::site::Hardware;

const INTERFACE: &str = "/install/managementinterface";

/// Keys are in lower case without underscores, since the installer takes them in several spellings.
pub(super) struct Config(pub Value);

/// What the installed node needs to know.
pub(super) struct Settings {
    pub hostname: String,
    pub token: String,
    pub port: Port,
    /// The address and gateway, or `None` for DHCP.
    pub fixed: Option<(Ipv4Net, Ipv4Addr)>,
    pub dns: Vec<Ipv4Addr>,
    pub role: Role,
}

pub(super) enum Role {
    Create { vip: Ipv4Addr, service_subnet: String, names: Vec<String>, enables_pci: bool },
    Join { server: String },
}

impl Config {
    pub(super) fn from_arguments(arguments: &CommandLine) -> Self {
        let mut config = Self(json!({}));
        for (key, value) in arguments.pairs() {
            if let Some(path) = key.strip_prefix("harvester.") {
                let value = if value.is_empty() { "true" } else { value };
                config.fill(
                    path.rsplit('.').fold(value.into(), |inner: Value, key| json!({key: inner})),
                );
            }
        }
        config
    }

    /// Adds what is not yet set, so kernel arguments beat the fetched file.
    pub(super) fn fill(&mut self, other: Value) {
        fn fill(into: &mut Value, from: Value) {
            match from {
                Value::Object(entries) if into.is_object() || into.is_null() => {
                    for (key, value) in entries {
                        fill(&mut into[key.to_lowercase().replace('_', "")], value);
                    }
                }
                Value::Array(items) if into.is_null() => {
                    let mut filled = vec![Value::Null; items.len()];
                    filled.iter_mut().zip(items).for_each(|(into, item)| fill(into, item));
                    *into = filled.into();
                }
                value if into.is_null() => *into = value,
                _ => {}
            }
        }
        fill(&mut self.0, other);
    }

    pub(super) fn flag(&self, pointer: &str) -> bool {
        *self.0.at(pointer) == true || self.0.text(pointer) == "true"
    }

    fn number(&self, pointer: &str) -> u64 {
        self.0.at(pointer).as_u64().or(self.0.text(pointer).parse().ok()).unwrap_or(0)
    }

    pub(super) fn check(&self, hardware: &Hardware) -> Result<Settings> {
        let interfaces = self.0.items(&format!("{INTERFACE}/interfaces"));
        let nics = interfaces
            .iter()
            .map(|interface| nic(hardware, interface))
            .collect::<Result<Vec<_>>>()?;
        if !self.flag("/install/skipchecks") {
            preflight(hardware, &nics)?;
        }
        self.validate(hardware, &nics).context("Invalid configuration")
    }

    fn validate(&self, hardware: &Hardware, nics: &[usize]) -> Result<Settings> {
        let config = &self.0;
        let role = self.role()?;
        ensure!(
            !config.text("/install/isourl").is_empty(),
            "iso_url is required in automatic installation"
        );
        let token = config.text("/token");
        ensure!(!token.is_empty(), "token not specified");
        ensure!(
            !config.items("/os/sshauthorizedkeys").is_empty()
                || !config.text("/os/password").is_empty(),
            "no SSH authorized keys or passwords are set"
        );
        let scheme = self.number("/schemeversion");
        ensure!(scheme == 1, "Unsupported Harvester Scheme Version {scheme}");
        let hostname = config.text("/os/hostname");
        ensure!(
            hostname.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.')),
            "invalid hostname. A lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.'"
        );
        self.check_disks(hardware)?;

        let nic = *nics.first().context("no interface specified for management network")?;
        let dns = config.texts("/os/dnsnameservers").map(address).collect::<Result<Vec<_>>>()?;
        let interface = config.at(INTERFACE);
        let required = |key: &str, name| match interface.text(key) {
            "" => bail!("must specify {name} in static method"),
            text => address(text),
        };
        let fixed = match interface.text("/method").to_lowercase().as_str() {
            "dhcp" => None,
            "static" => {
                ensure!(!dns.is_empty(), "DNS servers are required for static IP address");
                let own = Ipv4Net::with_netmask(
                    required("/ip", "ip")?,
                    required("/subnetmask", "subnetMask")?,
                )?;
                Some((own, required("/gateway", "gateway")?))
            }
            _ => bail!("management network must configure with either static or DHCP method"),
        };
        let mtu = self.number(&format!("{INTERFACE}/mtu"));
        ensure!(matches!(mtu, 0 | 576..=9000), "{mtu} is not a valid MTU value");
        let vlan = match self.number(&format!("{INTERFACE}/vlanid")) {
            0 | 1 => None,
            id @ ..=4094 => Some(id.try_into()?),
            _ => bail!("VLAN ID should be a number 1 ~ 4094."),
        };
        ensure!(
            token.bytes().all(|byte| matches!(byte, b' '..=b'~')),
            "Invalid token. Must be alphanumeric and OWASP special password characters"
        );
        let hostname = if hostname.is_empty() {
            format!("harvester-{}", &crate::pki::token()[..5])
        } else {
            hostname.into()
        };
        Ok(Settings { hostname, token: token.into(), port: Port { nic, vlan }, fixed, dns, role })
    }

    fn role(&self) -> Result<Role> {
        let config = &self.0;
        match (config.text("/install/mode"), config.text("/serverurl")) {
            ("create", "") => {
                let mode = config.text("/install/vipmode").to_lowercase();
                ensure!(mode != "dhcp", "vip_mode dhcp is not played");
                ensure!(mode == "static" || mode == "none", "unknown vip mode: {mode}");
                let subnet =
                    Some(config.text("/install/clusterservicecidr")).filter(|it| !it.is_empty());
                Ok(Role::Create {
                    vip: address(config.text("/install/vip"))?,
                    service_subnet: subnet.unwrap_or("10.53.0.0/16").into(),
                    names: config.texts("/sans").map(String::from).collect(),
                    enables_pci: self.flag("/install/addons/harvesterpcidevicescontroller/enabled"),
                })
            }
            ("create", _) => bail!("ServerURL need to be empty in create mode"),
            ("join", "") => bail!("ServerURL can't empty in join mode"),
            ("join", server) => {
                let host = server.trim().trim_start_matches("https://");
                ensure!(
                    !host.contains('/'),
                    "server url invalid: path is not allowed in management address"
                );
                let url = Url::parse(&format!("https://{host}")).context("server url invalid")?;
                ensure!(
                    url.port().is_none(),
                    "server url invalid: currently non-443 port are not allowed"
                );
                Ok(Role::Join { server: format!("https://{host}") })
            }
            (mode, _) => bail!("unknown mode: {mode}"),
        }
    }

    fn check_disks(&self, hardware: &Hardware) -> Result<()> {
        let (system, data) = (self.0.text("/install/device"), self.0.text("/install/datadisk"));
        ensure!(!system.is_empty(), "no device specified");
        let is_witness = self.0.text("/install/role") == "witness";
        let needs = match data {
            _ if is_witness => vec![(system, 180)],
            _ if data.is_empty() || data == system => vec![(system, 250)],
            _ => vec![(system, 180), (data, 50)],
        };
        for (path, gibibytes) in needs {
            let is_enough =
                hardware.drive(path)?.size >> 30 >= gibibytes || self.flag("/install/skipchecks");
            ensure!(is_enough, "device size too small. At least {gibibytes}G is required: {path}");
        }
        Ok(())
    }
}

fn nic(hardware: &Hardware, interface: &Value) -> Result<usize> {
    match (interface.text("/name"), interface.text("/hwaddr")) {
        ("", mac) => hardware
            .nic_with_mac(mac)
            .with_context(|| format!("no interface matching hardware address {mac} found")),
        (name, _) => hardware
            .nics
            .iter()
            .position(|nic| nic.name == name)
            .with_context(|| format!("interface not found: {name}")),
    }
}

fn preflight(hardware: &Hardware, nics: &[usize]) -> Result<()> {
    let mut warnings = Vec::new();
    let (cores, memory) = (hardware.cpu, hardware.memory >> 30);
    if cores < 16 {
        warnings.push(format!(
            "{cores} CPU cores detected. Harvester requires at least 16 cores for production use."
        ));
    }
    if memory < 64 {
        warnings.push(format!(
            "{memory}GiB RAM detected. Harvester requires at least 64GiB for production use."
        ));
    }
    for nic in nics.iter().map(|nic| &hardware.nics[*nic]) {
        if let Some(speed @ ..10_000) = nic.megabits {
            let name = &nic.name;
            warnings.push(format!("Link speed of {name} is {speed}Mbps. Harvester requires at least 10Gbps for production use."));
        }
    }
    ensure!(warnings.is_empty(), "{}", warnings.join(" "));
    Ok(())
}

fn address(text: &str) -> Result<Ipv4Addr> {
    text.parse().ok().with_context(|| format!("{text} is not a valid IP address"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::{Drive, Nic};

    const CREATE: &str = "
scheme_version: 1
token: secret
os: {hostname: a, password: b, dns_nameservers: [10.0.0.1]}
install:
  mode: create
  device: /dev/sda
  iso_url: http://10.0.0.5/a.iso
  vip: 10.0.0.20
  vip_mode: static
  management_interface:
    {interfaces: [{hwAddr: '02:00:00:00:00:01'}], method: static, ip: 10.0.0.21, subnet_mask: 255.255.255.0, gateway: 10.0.0.1}
";

    fn verdict(cpu: u32, arguments: &str, file: &str) -> String {
        let hardware = Hardware {
            name: "a".into(),
            cpu,
            memory: 64 << 30,
            cards: Vec::new(),
            disks: vec![Drive { device: "/dev/sda".into(), symlink: None, size: 250 << 30 }],
            nics: vec![Nic {
                network: None,
                name: "eth0".into(),
                mac: [2, 0, 0, 0, 0, 1],
                megabits: Some(10_000),
                boots: true,
            }],
            power: crate::machine::bmc::Control::Button,
            cluster: None,
        };
        let mut config = Config::from_arguments(&CommandLine::new(&[arguments.to_owned()]));
        config.fill(serde_saphyr::from_str(file).unwrap());
        config.check(&hardware).map_or_else(|error| format!("{error:#}"), |_| "accepted".into())
    }

    #[test]
    fn small_machines_need_skipchecks() {
        assert_eq!(verdict(16, "", CREATE), "accepted");
        assert!(verdict(8, "", CREATE).starts_with("8 CPU cores detected"));
        assert_eq!(verdict(8, "harvester.install.skipchecks=true", CREATE), "accepted");
    }

    #[test]
    fn kernel_arguments_beat_the_file() {
        assert!(verdict(16, "harvester.install.device=/dev/sdb", CREATE).contains("/dev/sdb"));
    }

    #[test]
    fn each_fault_is_named() {
        for (right, wrong, cause) in [
            ("iso_url", "iso_ulr", "iso_url is required"),
            ("mode: create", "mode: join", "ServerURL can't empty"),
            ("255.255.255.0", "'24'", "24 is not a valid IP address"),
            ("dns_nameservers", "dns", "DNS servers are required"),
            (":01'", ":02'", "no interface matching hardware address"),
        ] {
            let verdict = verdict(16, "", &CREATE.replace(right, wrong));
            assert!(verdict.contains(cause), "{wrong}: {verdict}");
        }
    }
}
