//! UEFI firmware's network boot, as far as handing over to iPXE.

use anyhow::{Context, Result, bail, ensure};

use super::dhcp::{self, Client};
use super::{Machine, Port, ipxe, tftp};
use crate::internet::placeholder::Placeholder;

pub(super) async fn network_boot(machine: &Machine) -> Result<ipxe::Outcome> {
    let port = Port::untagged(machine.hardware.boot_nic());
    let lease = dhcp::lease(machine, port, Client::Uefi).await;
    let boot = lease.context("PXE-E18: Server response timeout")?.boot;
    let (server, name) =
        boot.context("PXE-E16: No valid offer received (none named a boot file)")?;

    let failed = || format!("cannot load {name} from {server}");
    let size = tftp::size(server, &name).await.with_context(failed)?;
    let file = tftp::read(server, &name).await.with_context(failed)?;
    ensure!(file.len() == size, "{name} has {} bytes, not the {size} announced", file.len());
    match Placeholder::read(&file) {
        Some(Placeholder::Ipxe(build)) if Placeholder::is_x64_uefi(&build) => {
            machine.console.say(format_args!("iPXE ({build}) loaded from {server}"));
            ipxe::run(machine, port, server, "iPXE").await
        }
        Some(Placeholder::TinkerbellIpxe(build))
            if ["ipxe.efi", "snp-x86_64.efi"].contains(&&*build) =>
        {
            machine.console.say(format_args!("Tinkerbell's iPXE ({build}) loaded from {server}"));
            ipxe::run(machine, port, server, "Tinkerbell").await
        }
        found => bail!("{name} is not a program for 64-bit UEFI; it is {found:?}"),
    }
}
