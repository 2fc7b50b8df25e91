//! EKS Anywhere's hardware.csv, as `Machine` in its `pkg/providers/tinkerbell/hardware` defines it.

mod table;

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use secrecy::SecretString;
use seedbed_model::{Host, Mac, Name, Vlan};
use serde_json::{Value, json};
use table::Row;

use crate::draft::{Draft, Machine, Network, Nic};
use crate::yaml::open;
use crate::{File, Refusal};

const ADDRESS: &str = "an IPv4 address";

/// A hardware.csv, and what it does not say of itself.
#[derive(Clone, Copy)]
pub struct Hardware<'a> {
    pub file: File<'a>,
    pub separator: u8,
    pub protocol: Option<Protocol>,
}

/// What the BMCs speak.
#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Redfish,
    Ipmi,
    Amt,
}

pub(crate) fn add(hardware: &Hardware<'_>, draft: &mut Draft) -> Result<(), Refusal> {
    let (rows, other_columns) = table::read(hardware.file, hardware.separator)?;
    for column in other_columns {
        draft.leave_out(format!("column {column}"), "the lab file has no key for it");
    }
    for row in &rows {
        let name: Name = row.required("hostname", "a name of letters, digits, `-` and `.`")?;
        let mac: Mac = row.required("mac", "a MAC address such as 02:00:00:00:01:0a")?;
        let is_twin =
            |it: &&Machine| it.has(mac) || it.name.as_str().eq_ignore_ascii_case(name.as_str());
        if let Some(twin) = draft.machines.iter().find(is_twin) {
            let column = if twin.has(mac) { "mac" } else { "hostname" };
            return Err(row.refuse(&format!("`{column}` is that of an earlier row, {}", twin.name)));
        }
        let mut machine = Machine::named(name);
        machine.add_nic(Nic { name: None, mac: Some(mac), boots: true });
        machine.disk = row.optional("disk", "a device such as /dev/sda")?;
        machine.listed_address = row.optional("ip_address", ADDRESS)?;
        machine.bmc_login = login(row)?;
        let bmc = row.optional("bmc_ip", "an IPv4 address or a host name")?;
        if bmc.is_none() && machine.bmc_login.is_some() {
            return Err(row.refuse("there is a BMC login, and `bmc_ip` is empty"));
        }
        machine.power = bmc.map(|address| power(&address, hardware.protocol));
        add_network(row, &machine, draft)?;
        if !row.cell("labels").is_empty() {
            let subject = format!("labels {} of {}", row.cell("labels"), machine.name);
            draft.leave_out(subject, "a lab gives a machine its role by naming it in a cluster");
        }
        draft.machines.push(machine);
    }
    Ok(())
}

/// EKS Anywhere tries each protocol in turn, so its file names none.
fn power(address: &Host, protocol: Option<Protocol>) -> Value {
    match protocol {
        Some(Protocol::Redfish) => json!({ "redfish": format!("https://{address}") }),
        Some(Protocol::Ipmi) => json!({ "ipmi": address.as_str() }),
        Some(Protocol::Amt) => json!({ "amt": address.as_str() }),
        None => {
            open(format!("{{ redfish: \"https://{address}\" }} or {{ ipmi: {address} }}"), "manual")
        }
    }
}

/// No error quotes any of it.
fn login(row: &Row<'_>) -> Result<Option<SecretString>, Refusal> {
    let (user, password) = (row.cell("bmc_username"), row.untrimmed("bmc_password"));
    let is_rounded = password.contains("E+") && password.replace(',', ".").parse::<f64>().is_ok();
    let fault = match (user, password.trim()) {
        ("", "") => return Ok(None),
        ("", _) => "there is a `bmc_password`, and `bmc_username` is empty",
        (_, "") => "there is a `bmc_username`, and `bmc_password` is empty",
        _ if user.contains(':') => "`bmc_username` holds a colon, which a login cannot",
        (_, trimmed) if trimmed != password => {
            "`bmc_password` starts or ends with a space, which may be a slip; remove it, or empty \
             the login and store it afterwards with `seedbed secrets set`"
        }
        _ if is_rounded => {
            "a spreadsheet has rounded `bmc_password` as a number; format the column as text and type it again"
        }
        _ => return Ok(Some(format!("{user}:{password}").into())),
    };
    Err(row.refuse(fault))
}

fn add_network(row: &Row<'_>, machine: &Machine, draft: &mut Draft) -> Result<(), Refusal> {
    let mask: Option<Ipv4Addr> = row.optional("netmask", "a mask such as 255.255.255.0")?;
    let gateway = row.optional("gateway", ADDRESS)?;
    let vlan: Option<Vlan> = row.optional("vlan_id", "a VLAN id from 1 to 4094")?;
    let dns = row.several("nameservers", "IPv4 addresses with `|` between them")?;
    let Some((address, mask)) = machine.listed_address.zip(mask) else {
        if mask.is_some() || gateway.is_some() || vlan.is_some() || !dns.is_empty() {
            let reason = "without both `ip_address` and `netmask`, its subnet is not known";
            draft.leave_out(format!("network of {}", machine.name), reason);
        }
        return Ok(());
    };
    let subnet = Ipv4Net::with_netmask(address, mask)
        .map_err(|_| row.refuse(&format!("`netmask` is `{mask}`, which is not a mask")))?;
    let subnet = Some(subnet.trunc());
    let new = Network { vlan: vlan.map(Vlan::id), subnet, gateway, dns, ..Network::default() };
    let Some(known) = draft.networks.iter_mut().find(|known| known.subnet == subnet) else {
        draft.networks.push(new);
        return Ok(());
    };
    known.complete(new.clone());
    let differences = [
        ("gateway", new.gateway.is_some() && new.gateway != known.gateway),
        ("nameservers", !new.dns.is_empty() && new.dns != known.dns),
        ("vlan_id", new.vlan != known.vlan),
    ];
    for (column, _) in differences.into_iter().filter(|(_, differs)| *differs) {
        let subject = format!("{column} `{}` of {}", row.cell(column), machine.name);
        draft.leave_out(subject, "an earlier row gives its subnet another");
    }
    Ok(())
}
