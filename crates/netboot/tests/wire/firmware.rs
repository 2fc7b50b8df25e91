//! Real firmware boots from the server: to a Linux that fetches its config, or on to its next device.

use std::sync::{Mutex, PoisonError};

use seedbed_netboot::{Armed, BootOrder, Config, Loader, Mode, Payload, Server, Token, Urls, What};
use seedbed_testkit::{isolated, need, program};

use crate::guest::{Firmware, Guest, Qemu};
use crate::network::{Host, SERVER, boot_network, folder};

/// Emulated machines that starve each other miss their own timeouts, so these tests take turns.
fn in_turn(body: impl FnOnce()) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    isolated(body);
}

fn start(config: Config) -> Server {
    let loaders = [Loader::Undionly, Loader::Snponly]
        .map(|loader| (loader, format!("/usr/lib/ipxe/{}", loader.file_name()).into()));
    Server::start(Config { loaders: loaders.into(), ..config }).unwrap()
}

fn arm(server: &Server, guest: &Guest, number: u8) -> Armed {
    let token = Token::new(&format!("the-token-of-machine-{number}")).unwrap();
    let urls = Urls::new(SERVER, 8080, &token);
    let config = format!("the config of node-{number}").into_bytes();
    let payload = Payload {
        files: [("kernel".into(), guest.kernel.clone())].into(),
        documents: [("initrd".into(), guest.initramfs()), ("config".into(), config)].into(),
        reports: ["booted".into()].into(),
    };
    let armed = server.arm(&format!("node-{number}"), &token, payload).unwrap();
    let arguments = vec![
        "console=ttyS0".into(),
        "quiet".into(),
        format!("config={}", urls.download("config")),
        format!("report={}", urls.report("booted")),
    ];
    let order = BootOrder { kernel: "kernel".into(), initrds: vec!["initrd".into()], arguments };
    armed.offer(&order).unwrap();
    armed
}

/// Boots one machine for each firmware, all at once, and checks the story of each.
fn boot_to_linux(server: &Server, guest: &Guest, firmwares: &[Firmware]) {
    let power_on = |(number, &firmware)| {
        (number, firmware, arm(server, guest, number), Qemu::start(number, firmware, None))
    };
    for (number, firmware, armed, mut qemu) in
        (1..).zip(firmwares).map(power_on).collect::<Vec<_>>()
    {
        let mut story = Vec::new();
        let reported = qemu.wait_until(|_| {
            story.extend(std::iter::from_fn(|| armed.try_next_event()).map(|event| event.what));
            matches!(story.last(), Some(What::Reported { .. }))
        });
        let story: Vec<_> = story.iter().map(ToString::to_string).collect();
        let context = format!("{firmware:?}: {story:#?}\n{}", qemu.console());
        assert!(reported, "{context}");
        let report = String::from_utf8(armed.report("booted").unwrap()).unwrap();
        assert_eq!(report, format!("Linux: the config of node-{number}"));

        let before_ipxe: &[&str] = match firmware {
            Firmware::Bios => &[],
            Firmware::Uefi => &["(x64 UEFI firmware)", "took iPXE (snponly.efi)"],
            Firmware::UefiHttp => &["(x64 UEFI firmware, by HTTP)", "took iPXE (snponly.efi)"],
        };
        let then = ["(iPXE)", "took its boot script", "took kernel", "took initrd", "took config"];
        let mut told = story.iter();
        for step in before_ipxe.iter().chain(&then) {
            assert!(told.any(|sentence| sentence.contains(step)), "no {step:?} for {context}");
        }
        let is_trouble = |one: &String| one.contains("stopped") || one.contains("refused");
        assert!(!story.iter().any(is_trouble), "{context}");
    }
}

#[test]
fn bios_and_uefi_boot_linux_from_the_server() {
    let guest = need!(Guest::find());
    in_turn(|| {
        let server = start(boot_network());
        boot_to_linux(&server, &guest, &[Firmware::Bios, Firmware::Uefi, Firmware::UefiHttp]);
    });
}

#[test]
fn bios_and_uefi_boot_linux_from_a_proxy_beside_dnsmasq() {
    let guest = need!(Guest::find());
    need!(program("dnsmasq"));
    in_turn(|| {
        let server = start(Config { mode: Mode::Proxy, ..boot_network() });
        let router = Host::new("boot", 100);
        router.ip("address add 10.0.0.1/24 dev eth0");
        let _dnsmasq = router.dnsmasq("--dhcp-range=10.0.0.100,10.0.0.200");
        boot_to_linux(&server, &guest, &[Firmware::Bios, Firmware::Uefi]);
    });
}

/// OVMF tries HTTP boot, for minutes, before it comes to a disk. So under UEFI this goes only as
/// far as the next boot option, which a wrong answer would replace with a wait or a menu.
#[test]
fn with_no_boot_order_firmware_goes_on_to_its_next_device() {
    let guest = need!(Guest::find());
    in_turn(|| {
        // mov dx, 0x3f8; mov al, '@'; out dx, al; hlt: writes to the serial port and stops.
        let mut disk = vec![0; 1 << 20];
        disk[..7].copy_from_slice(b"\xba\xf8\x03\xb0@\xee\xf4");
        disk[510..512].copy_from_slice(&[0x55, 0xaa]);
        let disks = folder(&[("disk", &disk)]);

        let server = start(boot_network());
        let armed = arm(&server, &guest, 3);
        let mut bios = Qemu::start(1, Firmware::Bios, Some(&disks.path().join("disk")));
        let mut uefi = Qemu::start(2, Firmware::Uefi, None);
        let mut in_ipxe = Qemu::start(3, Firmware::Uefi, None);

        // This one loses its order once iPXE is running, so that iPXE has to hand it back.
        let mut has_loader = false;
        let has_script_url = in_ipxe.wait_until(|_| {
            std::iter::from_fn(|| armed.try_next_event()).any(|event| {
                has_loader |= matches!(event.what, What::TookLoader { .. });
                has_loader && matches!(event.what, What::TookAddress { .. })
            })
        });
        assert!(has_script_url, "{}", in_ipxe.console());
        armed.withdraw();

        assert!(bios.wait_until(|console| console.contains('@')), "{}", bios.console());
        for (qemu, cause) in [(&mut uefi, "Remote boot cancelled"), (&mut in_ipxe, "[script]")] {
            let went_on = qemu.wait_until(|console| console.contains("Start HTTP Boot"));
            assert!(went_on && qemu.console().contains(cause), "{}", qemu.console());
        }
    });
}
