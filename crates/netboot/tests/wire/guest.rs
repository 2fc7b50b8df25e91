//! QEMU machines, and a small Linux for them that fetches a config and reports what it says.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use seedbed_testkit::{Lack, file, program, repository};
use tempfile::TempDir;

use crate::network::{Running, command, folder, ip, mac};

/// Far above what an emulated boot takes, even on a busy host.
const PATIENCE: Duration = Duration::from_mins(4);

const UEFI_FIRMWARE: &str = "/usr/share/ovmf/OVMF.fd";

/// In the order that they load. One that the kernel has built in is not found, and not needed.
const MODULES: &str = "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci \
                       failover net_failover virtio_net";

/// The kernel hands its unknown arguments, `config` and `report`, to this as variables.
const INIT: &str = r#"#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox ip link set eth0 up
/busybox udhcpc -i eth0 -q -t 20 -s /lease
/busybox wget -O - --post-data "$(/busybox uname): $(/busybox wget -O - $config)" $report
/busybox reboot -f
"#;
const LEASE: &str = "#!/busybox sh
[ $1 = bound ] || exit 0
/busybox ip address add $ip/$mask dev eth0
/busybox ip route add default via $router
";

pub(crate) struct Guest {
    pub(crate) kernel: PathBuf,
    package: PathBuf,
}

impl Guest {
    /// Finds all that it takes to boot a machine.
    pub(crate) fn find() -> Result<Self, Lack> {
        program("qemu-system-x86_64")?;
        program("busybox")?;
        file("/usr/share/doc/busybox-static")?;
        file(UEFI_FIRMWARE)?;
        file("/usr/lib/ipxe/snponly.efi")?;
        let tun = fs::File::options().read(true).write(true).open("/dev/net/tun");
        tun.map_err(|_| Lack("access to /dev/net/tun".into()))?;
        let package = repository().join("target/guest");
        let kernel = find_file(&package, "vmlinuz-")
            .ok_or(Lack("the kernel that `cargo xtask test` unpacks in target/guest".into()))?;
        Ok(Self { kernel, package })
    }

    pub(crate) fn initramfs(&self) -> Vec<u8> {
        let busybox = fs::read(program("busybox").unwrap()).unwrap();
        let programs =
            [("busybox", &*busybox), ("init", INIT.as_bytes()), ("lease", LEASE.as_bytes())];
        let root = folder(&programs);
        for (name, _) in programs {
            fs::set_permissions(root.path().join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        fs::create_dir(root.path().join("modules")).unwrap();
        for (index, name) in MODULES.split_whitespace().enumerate() {
            if let Some(module) = find_file(&self.package, &format!("{name}.ko")) {
                let name = format!("modules/{index}-{}", module.file_name().unwrap().display());
                fs::copy(module, root.path().join(name)).unwrap();
            }
        }
        let mut pack = command("busybox", "sh -c");
        pack.arg("./busybox find . | ./busybox cpio -o -H newc").current_dir(root.path());
        let output = pack.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }
}

fn find_file(folder: &Path, prefix: &str) -> Option<PathBuf> {
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| {
        if entry.file_type().ok()?.is_dir() {
            find_file(&entry.path(), prefix)
        } else {
            entry.file_name().to_str()?.starts_with(prefix).then(|| entry.path())
        }
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Firmware {
    /// Its network ROM is iPXE already.
    Bios,
    /// With its own PXE stack, not QEMU's iPXE ROM.
    Uefi,
    UefiHttp,
}

/// A running machine, with the network first in its boot order.
pub(crate) struct Qemu {
    process: Running,
    scratch: TempDir,
}

impl Qemu {
    /// A `disk` that is a folder is shown as a FAT partition.
    pub(crate) fn start(bridge: &str, number: u8, firmware: Firmware, disk: Option<&Path>) -> Self {
        ip(&format!("tuntap add tap{number} mode tap"));
        ip(&format!("link set tap{number} master {bridge} up"));
        let scratch = folder(&[]);
        let rom = if firmware == Firmware::Bios { "" } else { ",romfile=" };
        let mut qemu = command(
            "qemu-system-x86_64",
            &format!(
                "-accel tcg -machine q35,graphics=off -m 256 -nodefaults -display none -no-reboot \
                 -serial file:console -device virtio-rng-pci \
                 -netdev tap,id=boot,ifname=tap{number},script=no,downscript=no \
                 -device virtio-net-pci,netdev=boot,mac={},bootindex=1{rom}",
                mac(number)
            ),
        );
        if firmware != Firmware::Bios {
            qemu.args(["-bios", UEFI_FIRMWARE]);
            qemu.args(["-fw_cfg", "name=opt/org.tianocore/IPv6Support,string=no"]);
        }
        if firmware == Firmware::UefiHttp {
            qemu.args(["-fw_cfg", "name=opt/org.tianocore/IPv4PXESupport,string=no"]);
        }
        if let Some(disk) = disk {
            let file = format!("{}{}", if disk.is_dir() { "fat:" } else { "" }, disk.display());
            qemu.args(["-drive", &format!("id=disk,if=none,format=raw,readonly=on,file={file}")]);
            qemu.args(["-device", "virtio-blk-pci,drive=disk,bootindex=2"]);
        }
        let process = Running::new(qemu.current_dir(scratch.path()).stdin(Stdio::null()));
        Self { process, scratch }
    }

    /// Whether `holds`, given the console, comes true before the machine stops or time runs out.
    pub(crate) fn wait_until(&mut self, mut holds: impl FnMut(&str) -> bool) -> bool {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let is_over = Instant::now() > deadline || self.process.0.try_wait().unwrap().is_some();
            thread::sleep(Duration::from_millis(200));
            let held = holds(&self.console());
            if held || is_over {
                return held;
            }
        }
    }

    /// What it has written to its serial port.
    pub(crate) fn console(&self) -> String {
        let bytes = fs::read(self.scratch.path().join("console")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).replace('\x1b', "")
    }
}
