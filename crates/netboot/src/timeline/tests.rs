//! Boots as lists of events, on a clock that the test turns.

use std::net::Ipv4Addr;

use super::*;
use crate::Architecture;

const FIRMWARE: Client = Client::Pxe(Architecture::X64);

struct Boot {
    timeline: Timeline,
    now: Instant,
}

impl Boot {
    fn new(course: Course) -> Self {
        let now = Instant::now();
        Self { timeline: Timeline::new(course, now), now }
    }

    /// The names of the stages that the events newly show.
    fn hear(&mut self, events: &[What]) -> String {
        let stages = events.iter().flat_map(|what| self.timeline.note(what, self.now));
        stages.map(Stage::name).collect::<Vec<_>>().join(" ")
    }

    fn stall_after(&mut self, seconds: u64) -> Option<Stall> {
        self.now += Duration::from_secs(seconds);
        self.timeline.new_stall(self.now)
    }
}

fn order() -> Course {
    let (last_initrd, configs) = (Some("initrd".into()), vec!["config".into()]);
    Course::Order { kernel: "linux".into(), last_initrd, configs, reports: true }
}

fn lease(client: Client) -> Vec<What> {
    let address = Ipv4Addr::new(10, 0, 0, 11);
    vec![
        What::AskedForAddress { client, offered: Some(address) },
        What::TookAddress { client, address },
    ]
}

fn download(name: &str) -> Vec<What> {
    vec![What::Started { name: name.into(), size: 1 }, What::Delivered { name: name.into() }]
}

fn to_ipxe() -> Vec<What> {
    [lease(FIRMWARE), vec![What::TookLoader { name: "snponly.efi".into() }]].concat()
}

fn to_script() -> Vec<What> {
    [to_ipxe(), lease(Client::Ipxe), vec![What::TookScript]].concat()
}

fn whole_boot() -> Vec<What> {
    let reported = vec![What::Reported { endpoint: "done".into() }];
    let linux = [lease(Client::System), download("rootfs"), download("config"), reported].concat();
    [to_script(), download("linux"), download("initrd"), linux].concat()
}

#[test]
fn a_whole_boot_passes_each_stage_once_and_the_next_begins_afresh() {
    let mut boot = Boot::new(order());
    for _ in 0..2 {
        let stages = boot.hear(&whole_boot());
        assert_eq!(stages, "asked address loader ipxe script kernel initrd linux config reported");
        assert_eq!(boot.stall_after(9999), None);
    }
}

#[test]
fn wherever_a_boot_stops_the_stall_is_told_once_with_its_place_and_cause() {
    for (events, place, cause) in [
        (0, "it has not asked for an address", "UDP 67"),
        (1, "it asked for an address, and has yet to take an address", "snooping"),
        (2, "it took an address, and has yet to take iPXE", "UDP 69"),
        (3, "it took iPXE, and has yet to start iPXE", "Secure Boot"),
        (5, "it started iPXE, and has yet to take its script", "HTTP port"),
        (6, "it took its script, and has yet to take the kernel", "MTU"),
        (8, "it took the kernel, and has yet to take the initrd", "architecture"),
        (10, "it took the initrd, and has yet to fetch its config", "driver"),
        (12, "it started Linux, and has yet to fetch its config", "route"),
        (16, "it fetched its config, and has yet to report in", "installer"),
    ] {
        let mut boot = Boot::new(order());
        boot.hear(&whole_boot()[..events]);
        assert_eq!(boot.timeline.to_string(), place);
        assert_eq!(boot.stall_after(20), None, "{place}");
        let stall = boot.stall_after(300).unwrap().to_string();
        assert!(stall.contains("320 s") && stall.contains(cause), "{stall}");
        assert!(boot.timeline.advice().contains(cause));
        assert_eq!(boot.stall_after(300), None, "{place}");
    }
}

#[test]
fn ipxe_in_a_rom_needs_no_loader() {
    let mut boot = Boot::new(order());
    assert_eq!(boot.hear(&lease(Client::Ipxe)), "asked ipxe");
    assert_eq!(boot.timeline.awaited(), Some(Stage::TookScript));
}

#[test]
fn a_slow_download_is_no_stall_and_a_broken_one_is_the_first_cause() {
    let mut boot = Boot::new(order());
    boot.hear(&whole_boot()[..7]);
    assert_eq!(boot.stall_after(3600), None);
    boot.hear(&[What::Aborted { name: "linux".into(), sent: 7, why: "it hung up".into() }]);
    let stall = boot.stall_after(1).unwrap();
    assert_eq!(stall.causes[0], "it stopped fetching linux after 7 bytes: it hung up");
}

#[test]
fn a_machine_that_loops_has_stalled_though_it_is_never_silent() {
    let mut boot = Boot::new(order());
    boot.hear(&[to_ipxe(), to_ipxe()].concat());
    assert_eq!(boot.stall_after(1), None);
    boot.hear(&to_ipxe());
    let stall = boot.stall_after(1).unwrap().to_string();
    assert!(stall.contains("after it took iPXE, and started over 2 times"), "{stall}");
    assert_eq!(boot.hear(&to_script()), "ipxe script");
}

#[test]
fn a_running_system_or_an_unknown_mac_explains_firmware_that_never_asks() {
    let mut boot = Boot::new(order());
    boot.timeline.note_stranger([2, 0, 0, 0, 0, 9].into());
    assert!(boot.timeline.advice().contains("it may be 02:00:00:00:00:09"));
    assert_eq!(boot.hear(&lease(Client::System)), "");
    assert!(boot.stall_after(301).unwrap().causes[0].contains("from a running system"));
}

#[test]
fn nothing_is_expected_of_a_machine_with_nothing_to_boot() {
    let mut boot = Boot::new(Course::Nothing);
    assert_eq!(boot.hear(&lease(FIRMWARE)), "asked address");
    assert_eq!(boot.stall_after(9999), None);
    assert_eq!(boot.hear(&[lease(FIRMWARE)[0].clone(), What::SentToDisk]), "asked disk");
    boot.timeline.set_course(order(), boot.now);
    assert_eq!(boot.timeline.awaited(), Some(Stage::AskedForAddress));
}

#[test]
fn a_folders_script_may_lead_anywhere_so_only_trouble_stalls_it() {
    let mut boot = Boot::new(Course::Folder);
    assert_eq!(boot.stall_after(9999), None);
    assert!(boot.hear(&[to_script(), download("any")].concat()).ends_with("script kernel"));
    assert_eq!(boot.stall_after(9999), None);
    boot.hear(&[What::Refused { why: "initrd is not among the served files".into() }]);
    assert!(boot.stall_after(1).unwrap().causes[0].contains("initrd is not among"));
}

#[test]
fn a_folders_script_that_asks_for_an_address_has_not_started_over() {
    let mut boot = Boot::new(Course::Folder);
    boot.hear(&to_script());
    assert_eq!(boot.hear(&[lease(Client::Ipxe), download("any")].concat()), "kernel");
    assert_eq!(boot.stall_after(9999), None);
    assert_eq!(boot.hear(&lease(Client::Ipxe)), "asked ipxe");
}

#[test]
fn a_transfer_left_over_neither_explains_a_stall_nor_hides_one() {
    let mut boot = Boot::new(order());
    boot.hear(&to_ipxe());
    boot.hear(&[What::Aborted { name: "snponly.efi".into(), sent: 0, why: "silence".into() }]);
    assert!(boot.stall_after(61).unwrap().causes[0].contains("Secure Boot"));

    let mut boot = Boot::new(order());
    boot.hear(&[&whole_boot()[..7], &lease(FIRMWARE)].concat());
    assert_eq!(boot.stall_after(31).unwrap().restarts, 1);
}

#[test]
fn a_download_whose_end_comes_after_the_next_request_is_told_in_its_place() {
    let (events, in_order) = (whole_boot(), Boot::new(order()).hear(&whole_boot()));
    let is_end = |what: &What| {
        matches!(what, What::TookLoader { .. } | What::TookScript | What::Delivered { .. })
    };
    for end in (0..events.len()).filter(|place| is_end(&events[*place])) {
        for delay in 1..=2.min(events.len() - 1 - end) {
            let mut late = events.clone();
            late[end..=end + delay].rotate_left(1);
            assert_eq!(Boot::new(order()).hear(&late), in_order, "{:?} by {delay}", events[end]);
        }
    }
}
