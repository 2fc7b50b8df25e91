//! A QEMU machine with a disk of each kind, and Debian's kernel laid out as Alpine's netboot files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use seedbed_testkit::{Lack, file, program, repository};

use crate::support::run;

pub(super) const DISKS: [&str; 4] = ["nvme", "ata", "scsi", "virtio"];

/// As on Alpine, the initramfs has no driver for a disk, so the second file must be mounted. Also as
/// there, its `/bin`, `/sbin` and `/lib` are links, and its `modprobe` is kmod's.
const PACK: &str = r#"
    kernel=$(ls "$GUEST"/boot/vmlinuz-*); version=${kernel##*vmlinuz-}
    cp "$kernel" vmlinuz-lts
    pick() {
        root=$1; shift; mkdir -p "$root/lib/modules/$version"
        for name; do find "$GUEST/" -name "$name.ko*" -exec cp {} "$root/lib/modules/$version" \; ; done
        cp "$GUEST"/lib/modules/*/modules.builtin* "$root/lib/modules/$version"
        depmod -b "$root" "$version" 2>/dev/null
    }
    ring='virtio virtio_ring virtio_pci virtio_pci_modern_dev virtio_pci_legacy_dev'
    mkdir -p initramfs/usr/bin initramfs/usr/sbin initramfs/usr/lib
    ln -s usr/bin usr/sbin usr/lib initramfs
    pick initramfs $ring virtio_net net_failover failover loop squashfs
    pick modloop $ring virtio_blk virtio_scsi scsi_mod scsi_common sd_mod libata ata_piix
    mksquashfs modloop/lib modloop-lts -quiet -no-progress
    cp "$(command -v busybox)" initramfs/bin
    cp /sbin/modprobe initramfs/sbin
    for library in $(ldd /sbin/modprobe | grep -o '/[^ ]*'); do install -D "$library" "initramfs$library"; done
    (cd initramfs; find . | busybox cpio -o -H newc | gzip -1) >initramfs-lts

    mkdir -p ipxeboot/x86_64 ipxeboot/arm64
    touch ipxeboot/x86_64/undionly.kpxe
    for name in snponly.efi ipxe.efi; do touch ipxeboot/x86_64/$name ipxeboot/arm64/$name; done
    tar -czf ipxeboot.tar.gz ipxeboot

    truncate -s 32M nvme; truncate -s 16M ata; truncate -s 8M scsi virtio
    printf 'label: gpt\nsize=1M,name=EFI\nsize=1M,name=META\nname="a	b;$(c)"\n' | sfdisk -q nvme
    printf 'label: gpt\nsize=1M\nsize=1M\nstart=8192,size=8M\n' | sfdisk -q ata
    mkfs.ext4 -q -F -L persistence -E offset=$((8192 * 512)) ata 8M
    mkfs.ext4 -q -F -L HARV_LH_DEFAULT virtio
    # Whoever mounted this, even read-only, would replay its journal.
    debugfs -w -R 'feature needs_recovery' virtio
"#;

const HARDWARE: &str = "-accel tcg -machine q35,graphics=off -m 256 -smp 1 -nodefaults -display none \
    -no-reboot -serial file:console -device intel-iommu,intremap=off \
    -uuid 11111111-2222-3333-4444-555555555555 \
    -netdev tap,id=boot,ifname=boot,script=no,downscript=no \
    -device virtio-net-pci,netdev=boot,addr=2,mac=02:00:00:00:00:01,bootindex=1 \
    -netdev hubport,id=spare,hubid=0 \
    -device virtio-net-pci,netdev=spare,addr=3,mac=02:00:00:00:00:02,romfile= \
    -device nvme,drive=nvme,addr=4,serial=SN1 \
    -device piix4-ide,id=old,addr=5 -device ide-hd,drive=ata,bus=old.0,serial=SN2,wwn=0x5000c50000000002 \
    -device virtio-scsi-pci,addr=6 -device scsi-hd,drive=scsi,serial=SN3 \
    -device virtio-blk-pci,drive=virtio,addr=7,serial=SN4";

/// Debian's kernel package, if this host has all that it takes to boot it.
pub(super) fn package() -> Result<PathBuf, Lack> {
    for name in ["qemu-system-x86_64", "busybox", "depmod", "mksquashfs", "sfdisk", "mkfs.ext4"] {
        program(name)?;
    }
    file("/usr/share/doc/busybox-static")?;
    let tun = fs::File::options().read(true).write(true).open("/dev/net/tun");
    tun.map_err(|_| Lack("access to /dev/net/tun".into()))?;
    let package = repository().join("target/guest").canonicalize();
    package.map_err(|_| Lack("the kernel that `cargo xtask test` unpacks in target/guest".into()))
}

/// Fills `folder` with the boot files and the disks, and makes the boot network.
pub(super) fn prepare(package: &Path, folder: &Path) {
    const CABLE: &str =
        "ip tuntap add boot mode tap; ip address add 10.0.0.2/24 dev boot; ip link set boot up";
    let script = format!("PATH=$PATH:/usr/sbin:/sbin; {PACK}\n{CABLE}");
    run(Command::new("sh").args(["-ec", &script]).env("GUEST", package).current_dir(folder), "")
        .ok();
}

/// It ends when its system restarts it.
pub(super) fn switch_on(folder: &Path) -> Child {
    let mut qemu = Command::new(program("qemu-system-x86_64").expect("it was found"));
    for disk in DISKS {
        qemu.args(["-drive", &format!("id={disk},file={disk},if=none,format=raw")]);
    }
    qemu.args(HARDWARE.split_whitespace()).current_dir(folder).stdin(Stdio::null());
    qemu.spawn().expect("QEMU starts")
}
