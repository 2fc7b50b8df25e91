//! Tinkerbell (tinkerbell/tinkerbell 0.25): one program, set up by its environment.

mod dhcp;
mod server;
mod smee;
mod tftp;
mod workflows;

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Pod;
use crate::json::Lenient;
use crate::machine::Port;
use crate::net::broadcast_socket;

const HARDWARE: &str = "/apis/tinkerbell.org/v1alpha1/hardware";
const TEMPLATES: &str = "/apis/tinkerbell.org/v1alpha1/templates";
const WORKFLOWS: &str = "/apis/tinkerbell.org/v1alpha1/workflows";

const DHCP_PORT: u16 = 67;
const TFTP_PORT: u16 = 69;
const HTTP_PORT: u16 = 7080;
const SERVER_PORT: u16 = 42113;

/// The settings that decide what a machine is told.
#[derive(Clone)]
struct Settings {
    public: Ipv4Addr,
    /// Where Hook is, and the names of its two files without the architecture.
    osie: String,
    kernel: String,
    initrd: String,
}

pub(super) async fn run(pod: Pod) -> Result<()> {
    let environment = pod.workload.items("/spec/template/spec/containers/0/env");
    let variable = |name: &str| {
        let found = environment.iter().find(|it| it["name"] == format!("TINKERBELL_{name}"));
        found.map_or("", |it| it.text("/value")).to_owned()
    };
    let mode = variable("DHCP_MODE");
    ensure!(mode == "proxy", "the DHCP mode {mode:?} is not played");
    let settings = Settings {
        public: variable("PUBLIC_IPV4").parse().context("TINKERBELL_PUBLIC_IPV4")?,
        osie: variable("IPXE_HTTP_SCRIPT_OSIE_URL"),
        kernel: variable("IPXE_HTTP_SCRIPT_KERNEL_NAME"),
        initrd: variable("IPXE_HTTP_SCRIPT_INITRD_NAME"),
    };
    // Left to itself, it takes the node's own address.
    let node = pod.host().await?;
    let own = node.ports.addresses().first().copied();
    let bind = variable("BIND_ADDR").parse().ok().or(own).context("the node has no address")?;

    // It hears every link. Only the untagged one ever carries a network boot.
    let link = node.ports.link_name(Port::untagged(node.hardware.boot_nic()));
    let dhcp = node.ports.host.inside(|| broadcast_socket(&link, DHCP_PORT))?;
    let tftp = node.ports.host.udp(bind, TFTP_PORT)?;
    let http = node.ports.host.tcp(bind, HTTP_PORT)?;
    let grpc = node.ports.host.tcp(bind, SERVER_PORT)?;
    pod.console.say(format_args!("a DHCP proxy on {}, at {bind}", node.hardware.name));
    tokio::select! {
        ended = dhcp::serve(&dhcp, &pod, settings.public) => ended,
        ended = tftp::serve(&tftp) => ended,
        ended = axum::serve(http, smee::routes(pod.api.clone(), settings.clone())) => Ok(ended?),
        ended = axum::serve(grpc, server::routes(pod.api.clone())) => Ok(ended?),
        ended = workflows::control(&pod) => ended,
    }
}

/// The interface with this MAC, if exactly one Hardware has it.
fn interface<'a>(hardware: impl IntoIterator<Item = &'a Value>, mac: &str) -> Option<&'a Value> {
    let mut found = hardware.into_iter().filter_map(|hardware| {
        hardware.items("/spec/interfaces").iter().find(|it| it.text("/dhcp/mac") == mac)
    });
    found.next().filter(|_| found.next().is_none())
}
