//! IPMI, as `ipmi_sim` judges it through the real `ipmitool`.

use seedbed_testkit::{isolated, need, program};
use serde_json::Value;

use super::{Simulator, assert_fails, hold_addresses, is, lab_of, power, secret_store};
use crate::support::run;

/// Like an option, and of the 16 bytes that every BMC takes.
const PASSWORD: &str = "-P:$x;0123456789";

const CONTROLLER: &str = "\
mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr
mc_enable 0x20
";

fn lan() -> String {
    format!(
        r#"name "bmc"
set_working_mc 0x20
startlan 1
  addr 10.80.1.100 6230
  priv_limit admin
  guid a123456789abcdefa123456789abcdef
endlan
chassis_control "sh chassis.sh"
user 2 true "operator" "{PASSWORD}" operator 10 md5
"#
    )
}

#[test]
fn ipmi_switches_and_knows_a_wrong_login() {
    need!(secret_store().and(program("ipmitool")).and(program("ipmi_sim")));
    isolated(|| {
        let lab = lab_of(&[("one", "ipmi 10.80.1.100:6230"), ("node", "manual")]);
        // It is a spare, which no cluster uses.
        let mut file: Value = serde_json::from_str(&lab.read("lab.yaml")).unwrap();
        file["harvester"]["nodes"].as_object_mut().unwrap().remove("one").unwrap();
        lab.write("lab.yaml", &format!("{file:#}"));
        hold_addresses(&lab);
        lab.write("lan.conf", &lan());
        lab.write("controller", CONTROLLER);
        lab.write("chassis.sh", include_str!("chassis.sh"));
        lab.write("power", "0");
        let mut command = lab.command("ipmi_sim");
        command.args(["-n", "-c", "lan.conf", "-f", "controller", "-s", "."]);
        let _simulator = Simulator::start(&mut command, "udp", 6230);

        for (login, cause, cure) in [
            ("operator:wrong", "the BMC refused the login", "secrets set bmcLogin.one"),
            ("nobody:password", "the BMC refused the login", "secrets set bmcLogin.one"),
            (&format!("operator:{PASSWORD}abcde"), "a password of up to 20", "secrets set"),
        ] {
            lab.set_secret("bmcLogin.one", login).ok();
            assert_fails(&lab, "on one", cause, cure);
        }

        lab.set_secret("bmcLogin.one", &format!("operator:{PASSWORD}")).ok();
        assert_eq!(power(&lab, "on one"), is("on", true));
        assert_eq!(power(&lab, "netboot one"), is("on", true));
        assert_eq!(power(&lab, "off one"), is("off", true));
        assert_eq!(lab.read("orders"), "power 1\nboot pxe\nreset 1\npower 0\n");

        let mut bare = lab.seedbed_command("power status one");
        run(bare.env("PATH", lab.beside("nothing")), "").exits(1).says("apt-get install ipmitool");
    });
}
