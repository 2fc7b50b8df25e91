//! Redfish, as the real `sushy-emulator` judges it.

use seedbed_testkit::{isolated, need, program};
use serde_json::Value;

use super::{Simulator, assert_fails, hold_addresses, is, lab_of, power, secret_store};
use crate::support::Lab;

const LOGIN: &str = "admin:p:ä $s\"x";
const BCRYPT: &str = "admin:$2b$04$gBKfPlJACfBGZZhYQeO32ehLqAlnmBoLtCHwP5AXgClhZ1ijYkw7a\n";
const SYSTEM: &str =
    "https://10.80.1.100:8000/redfish/v1/Systems/27946b59-9e44-4fa7-8e91-f3527a1ef094";

/// Starts it with a new certificate, and gives that certificate's hash as OpenSSL sees it.
fn start(lab: &Lab) -> (Simulator, String) {
    let openssl = |words: &str| lab.output("openssl", &words.split(' ').collect::<Vec<_>>());
    openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=bmc -keyout key.pem -out certificate.pem");
    let fingerprint = openssl("x509 -in certificate.pem -noout -fingerprint -sha256");
    let hash = fingerprint.trim().rsplit('=').next().unwrap_or_default().replace(':', "");
    lab.write("users", BCRYPT);
    lab.write(
        "sushy.conf",
        "SUSHY_EMULATOR_AUTH_FILE = 'users'\nSUSHY_EMULATOR_STATE_DIR = 'state'\n",
    );
    let mut command = lab.command("sushy-emulator");
    command.args(["--fake", "--interface", "10.80.1.100", "--config"]);
    command.arg(lab.root.join("sushy.conf"));
    command.args(["--ssl-certificate", "certificate.pem", "--ssl-key", "key.pem"]);
    (Simulator::start(&mut command, "tcp", 8000), hash.to_lowercase())
}

/// What the emulator tells another client.
fn system(lab: &Lab) -> Value {
    let answer = lab.output("curl", &["-sk", "--noproxy", "*", "--user", LOGIN, SYSTEM]);
    serde_json::from_str(&answer).expect("it answers in JSON")
}

#[test]
fn redfish_switches_and_pins_and_refuses_a_new_certificate() {
    need!(secret_store());
    need!(program("sushy-emulator").and(program("openssl")).and(program("curl")));
    isolated(|| {
        let lab = lab_of(&[("one", "redfish https://10.80.1.100:8000")]);
        hold_addresses(&lab);
        let (sushy, first) = start(&lab);
        let store_it = "seedbed secrets set bmcLogin.one";
        assert_fails(&lab, "status one", "secrets.sops.yaml", store_it);
        lab.set_secret("bmcLogin.one", "admin:wrong").ok();
        assert_fails(&lab, "on one", "the BMC refused the login", store_it);
        assert!(!lab.root.join("lab.lock").exists(), "a stranger's certificate is not pinned");

        lab.set_secret("bmcLogin.one", LOGIN).ok();
        lab.seedbed("power status one").ok().says("one is off").says(&first);
        assert!(lab.read("lab.lock").contains(&first));
        assert_eq!(power(&lab, "off one"), is("off", false));

        // The emulator takes up to 11 s over each change, and the command waits for it.
        assert_eq!(system(&lab)["Boot"]["BootSourceOverrideTarget"], "Hdd");
        assert_eq!(power(&lab, "netboot one"), is("on", true));
        let booted = system(&lab);
        assert_eq!(booted["PowerState"], "On");
        assert_eq!(booted["Boot"]["BootSourceOverrideTarget"], "Pxe");
        assert_eq!(power(&lab, "on one"), is("on", false));
        assert_eq!(power(&lab, "off one"), is("off", true));
        assert_eq!(system(&lab)["PowerState"], "Off");

        drop(sushy);
        let (_sushy, second) = start(&lab);
        let changed = format!("from SHA-256 {first} to {second}");
        assert_fails(&lab, "on one", &changed, "new hash for `one` under `bmcCertificates`");
        lab.edit("lab.lock", &first, &second.to_uppercase());
        assert_eq!(power(&lab, "status one"), is("off", false));
    });
}
