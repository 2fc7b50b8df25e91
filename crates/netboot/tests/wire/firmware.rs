//! Real firmware boots from the server: to a Linux that fetches its config, or on to its next device.

use std::sync::{Mutex, PoisonError};

use seedbed_netboot::{Armed, BootOrder, Config, Loader, Mode, Payload, Server, Token, Urls, What};
use seedbed_testkit::{isolated, need, program};

use crate::guest::{Firmware, Guest, Qemu};
use crate::network::{
    Host, Running, SERVER, boot_network, command, folder, ip, router_to_far_network, subnet,
};

/// The bridge behind the relay.
const LOSSY: &str = "far";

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
fn boot_to_linux(server: &Server, guest: &Guest, bridge: &str, firmwares: &[Firmware]) {
    let power_on = |(number, &firmware)| {
        (number, firmware, arm(server, guest, number), Qemu::start(bridge, number, firmware, None))
    };
    for (number, firmware, armed, mut qemu) in
        (1..).zip(firmwares).map(power_on).collect::<Vec<_>>()
    {
        let mut story = Vec::new();
        let reported = qemu.wait_until(|_| {
            story.extend(std::iter::from_fn(|| armed.try_next_event()).map(|event| event.what));
            story.iter().any(|what| matches!(what, What::Reported { .. }))
        });
        let story: Vec<_> = story.iter().map(ToString::to_string).collect();
        let context = format!("{firmware:?}: {story:#?}\n{}", qemu.console());
        assert!(reported, "{context}");
        let report = String::from_utf8(armed.report("booted").unwrap()).unwrap();
        assert_eq!(report, format!("Linux: the config of node-{number}"));

        let stages: Vec<_> = armed.timeline().reached().map(|(stage, _)| stage.name()).collect();
        let stages = stages.join(" ");
        assert!(stages.starts_with("asked"), "{stages} for {context}");
        assert!(
            stages.ends_with("ipxe script kernel initrd linux config reported"),
            "{stages} for {context}"
        );
        // Where packets are lost, so may be the one that says a TFTP transfer is over.
        if bridge == LOSSY {
            continue;
        }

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
        boot_to_linux(
            &server,
            &guest,
            "boot",
            &[Firmware::Bios, Firmware::Uefi, Firmware::UefiHttp],
        );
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
        boot_to_linux(&server, &guest, "boot", &[Firmware::Bios, Firmware::Uefi]);
    });
}

#[test]
fn bios_and_uefi_boot_linux_through_dhcrelay_with_one_frame_in_twenty_lost() {
    let guest = need!(Guest::find());
    need!(program("dhcrelay").and(program("nft")));
    in_turn(|| {
        let mut config = boot_network();
        config.subnets.push(subnet(1));
        for (last, machine) in (11..).zip(&mut config.machines) {
            machine.addresses = vec![[10, 0, 1, last].into()];
        }
        let (server, router) = (start(config), router_to_far_network());
        let mut dhcrelay = command("dhcrelay", "-4 -d -q --no-pid -iu eth0 -id eth1 10.0.0.2");
        let _relay = router.enter(|| Running::new(&mut dhcrelay));
        // Or TCP would cross the bridge in bundles, and lose them whole.
        ip("link set boot gso_max_segs 1");
        let nft = |line: &str| {
            let output = command("nft", line).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        };
        // Only the far bridge forwards between ports, and it does so both ways.
        nft("add table bridge cable");
        nft("add chain bridge cable loss { type filter hook forward priority 0 ; }");
        nft("add rule bridge cable loss numgen inc mod 20 0 counter drop");

        boot_to_linux(&server, &guest, LOSSY, &[Firmware::Bios, Firmware::Uefi]);
        let rules = nft("list ruleset");
        let lost = rules.split_whitespace().skip_while(|word| *word != "packets").nth(1).unwrap();
        assert!(lost.parse::<u32>().unwrap() > 500, "{rules}");
    });
}

/// UEFI tries PXE and then HTTP boot, and a wrong answer to either would leave it waiting.
#[test]
fn an_installed_machine_with_the_network_first_falls_through_to_its_disk() {
    let guest = need!(Guest::find());
    in_turn(|| {
        // mov dx, 0x3f8; mov al, '@'; out dx, al; hlt: writes to the serial port and stops.
        let mut sectors = vec![0; 1 << 20];
        sectors[..7].copy_from_slice(b"\xba\xf8\x03\xb0@\xee\xf4");
        sectors[510..512].copy_from_slice(&[0x55, 0xaa]);
        let program = std::fs::read("/usr/lib/ipxe/snponly.efi").unwrap();
        let disks = folder(&[("bios", &sectors), ("uefi/EFI/BOOT/BOOTX64.EFI", &program)]);
        let power_on = |number, firmware, disk| {
            Qemu::start("boot", number, firmware, Some(&disks.path().join(disk)))
        };

        let server = start(boot_network());
        let (mut events, armed) = (server.events(), arm(&server, &guest, 3));
        let mut bios = power_on(1, Firmware::Bios, "bios");
        let mut uefi = power_on(2, Firmware::Uefi, "uefi");
        let mut in_ipxe = power_on(3, Firmware::Uefi, "uefi");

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
        drop(bios);
        let runs_its_disk = |console: &str| {
            console
                .lines()
                .any(|line| line.contains("starting Boot") && line.contains("Misc Device"))
        };
        for (qemu, cause) in [(&mut uefi, "Remote boot cancelled"), (&mut in_ipxe, "[script]")] {
            let (went_on, console) = (qemu.wait_until(runs_its_disk), qemu.console());
            assert!(went_on && console.contains(cause) && console.contains("404"), "{console}");
        }
        let told: Vec<_> =
            std::iter::from_fn(|| events.try_next()).map(|one| one.to_string()).collect();
        assert!(!told.iter().any(|sentence| sentence.contains("refused")), "{told:#?}");
        for machine in ["node-1", "node-2"] {
            assert_eq!(server.timeline(machine).unwrap().to_string(), "it was sent to its disk");
        }
    });
}
