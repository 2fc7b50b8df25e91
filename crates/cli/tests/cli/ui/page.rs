//! The views of a lab's design.

use seedbed_testkit::need;
use serde_json::json;

use super::Served;
use super::browser::{Browser, chromium};
use crate::support::Lab;

pub(super) const MARKUP: &str = "<img src=x onerror=alert(1)></script><b>&amp;";

#[test]
fn every_view_is_reached_by_keyboard_in_both_themes_and_fits_a_phone() {
    let chromium = need!(chromium());
    let lab = Lab::example("homelab");
    lab.write("lab.yaml", &lab.read("lab.yaml").replace("um760", &"u".repeat(63)));
    let served = Served::start(&lab);
    let mut browser = Browser::open(&chromium, &served.url);
    browser.shows("#diagram", "Tenant media");

    browser.tab_to("#part");
    browser.press("ArrowDown");
    browser.shows("#effects", "nothing passes between the lab's networks");
    let marks = "[...document.querySelectorAll('[data-outcome]')].filter(it => it.dataset.outcome)
        .map(it => `${it.dataset.key} ${it.dataset.outcome}`).join()";
    assert_eq!(
        browser.value(marks),
        "router stops,machine/vp6630 fails,platform survives,harvester survives,\
         tenant/media may-stop,tenant/dev may-stop"
    );
    browser.press("End");
    browser.shows("#effects", "etcd keeps 1 member of 3, and needs 2");
    assert_eq!(
        browser.value(marks),
        "platform stops,harvester fails,tenant/media stops,tenant/dev stops,vm/toolbox stops"
    );
    browser.value("document.querySelector('[data-key=\"machine/ms02-2\"] rect').dispatchEvent(new Event('click', { bubbles: true }))");
    assert_eq!(browser.value("part.value"), "machine/ms02-2");

    let views = [
        ("addresses", "api.media.lab.internal"),
        ("wiring", "02:00:00:00:02:12"),
        ("capacity", "of 57Gi"),
        ("findings", "quorum-on-harvester"),
        ("run", "install/ms02-1"),
        ("topology", "VLAN 40"),
    ];
    browser.resize(320);
    for (view, words) in views {
        browser.tab_to(&format!("[href='#{view}']"));
        browser.press("Enter");
        browser.shows(&format!("[data-view={view}]"), words);
        let overflow =
            "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(browser.value(overflow), 0, "{view} is wider than a phone");
    }

    browser.view("addresses");
    browser.tab_to("#filter");
    browser.call("Input.insertText", &json!({ "text": "bmc" }));
    assert_eq!(browser.value("fixed.querySelectorAll('tbody tr:not([hidden])').length"), 3);

    let colours = "[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.querySelector('.paper')).fill]";
    let light = json!(["rgb(243, 245, 247)", "rgb(255, 255, 255)"]);
    let dark = json!(["rgb(13, 17, 23)", "rgb(21, 27, 35)"]);
    for (system, expected) in [("light", &light), ("dark", &dark)] {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": system }] });
        browser.call("Emulation.setEmulatedMedia", &features);
        assert_eq!(browser.value(colours), *expected);
    }
    browser.tab_to("#theme");
    browser.press("Enter");
    assert_eq!(browser.value(colours), light);

    let loaded =
        "[...new Set(performance.getEntriesByType('resource').map(it => new URL(it.name).host))]";
    assert_eq!(browser.value(loaded), json!([served.address()]));
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn edits_are_followed_and_their_text_stays_text() {
    let chromium = need!(chromium());
    let lab = Lab::example("homelab");
    let sound = lab.read("lab.yaml");
    lab.edit("lab.yaml", "name: homelab", &format!("name: \"{MARKUP}\""));
    let served = Served::start(&lab);
    let mut browser = Browser::open(&chromium, &served.url);
    browser.shows(".finding.error mark", MARKUP);
    browser.shows(".finding.error .marked .number", "3");

    lab.write("lab.yaml", &sound.replace("toolbox", "constructor"));
    browser.view("topology");
    browser.shows("#diagram", "constructor");
    browser.until("!problem.textContent");

    // An error of design is still drawn.
    lab.write(
        "lab.yaml",
        &sound.replace("cpu: 8, memory: 16Gi, disk: 200Gi", "cpu: 8, memory: 72Gi, disk: 200Gi"),
    );
    browser.view("capacity");
    browser.shows(".level.error", "");

    lab.write("lab.yaml", &format!("{sound}\"{MARKUP}\u{202e}\": 1\n"));
    browser.shows("#problem", "the last lab that could be read");
    browser.view("findings");
    browser.shows(".finding h2", MARKUP);
    assert_eq!(
        browser.value("document.querySelectorAll('main img, main b, main script').length"),
        0
    );
    assert_eq!(browser.value("document.body.textContent.includes('\\u202e')"), false);

    std::fs::remove_file(lab.root.join("lab.yaml")).unwrap();
    browser.shows("#problem", "cannot read");
    assert_eq!(browser.complaints, [""; 0]);
}
