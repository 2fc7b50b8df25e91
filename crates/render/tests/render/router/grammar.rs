//! Every statement against the paths and constraints of VyOS's interface definitions.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use seedbed_model::Mac;
use seedbed_render::router;
use seedbed_testkit::{need, program, shared};

use super::config::Config;
use super::forms::through_bash;
use super::{BOOT_FILE, COMMANDS, variety};

/// The branch that [`router::RELEASE`] is built from, as the list of paths calls it.
const BRANCH: &str = "1.5";

struct Definition<'a> {
    kind: &'a str,
    constraints: Vec<(&'a str, &'a str)>,
}

struct Grammar<'a> {
    paths: HashMap<&'a str, Definition<'a>>,
    patterns: HashMap<&'a str, regex::Regex>,
}

impl<'a> Grammar<'a> {
    fn parse(text: &'a str) -> Self {
        let paths = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
            let mut fields = line.split('\t');
            let (path, kind, branches) = (fields.next()?, fields.next()?, fields.next()?);
            let constraints = fields.filter_map(|field| field.split_once('='));
            let constraints = constraints.filter(|(kind, _)| *kind != "default").collect();
            let present = branches == "all" || branches.split(',').any(|branch| branch == BRANCH);
            present.then_some((path, Definition { kind, constraints }))
        });
        Self { paths: paths.collect(), patterns: HashMap::new() }
    }

    fn judge(&mut self, config: &Config) -> Result<(), String> {
        let mut leaves = HashSet::new();
        for statement in &config.0 {
            let kind =
                self.kind(statement).map_err(|why| format!("{}: {why}", statement.join(" ")))?;
            if kind == "leaf" && !leaves.insert(&statement[..statement.len() - 1]) {
                return Err(format!("{}: a second value", statement.join(" ")));
            }
        }
        Ok(())
    }

    fn kind(&mut self, statement: &[String]) -> Result<&'a str, String> {
        let (mut path, mut kind, mut words) = (String::new(), "node", statement.iter());
        while let Some(word) = words.next() {
            let forms = ["", " <tag>", " <value>"].map(|end| format!("{path} {word}{end}"));
            let found =
                forms.into_iter().find_map(|form| Some((self.paths.get(form.trim())?, form)));
            let (definition, form) = found.ok_or(format!("no `{word}` here"))?;
            (path, kind) = (form, definition.kind);
            if path.ends_with('>') {
                let value = words.next().ok_or(format!("`{word}` has no value"))?;
                let mut matches = |&(kind, rule): &(&str, &'a str)| match kind {
                    "enum" => rule.split('|').any(|word| word == value),
                    "regex" => (self.patterns.entry(rule))
                        .or_insert_with(|| regex::Regex::new(&format!("^(?:{rule})$")).expect(rule))
                        .is_match(value),
                    _ => validates(rule, value),
                };
                if !definition.constraints.is_empty()
                    && !definition.constraints.iter().any(&mut matches)
                {
                    return Err(format!("`{value}` is no valid `{word}`"));
                }
            }
        }
        Ok(kind)
    }
}

/// The programs of `src/validators`. One that is not here passes nothing.
fn validates(validator: &str, value: &str) -> bool {
    let only = |punctuation: &str| {
        value.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
    };
    let subnet = value.parse::<Ipv4Net>();
    if let Some(range) = validator.strip_prefix("numeric --range ") {
        let (low, high) = range.split_once('-').expect("a range");
        let number = |text: &str| text.parse::<u64>().ok();
        return number(value).is_some() && (number(low)..=number(high)).contains(&number(value));
    }
    match validator {
        "ip-address" => value.parse::<IpAddr>().is_ok(),
        "ipv4-address" => value.parse::<Ipv4Addr>().is_ok(),
        "ip-cidr" => subnet.is_ok(),
        "ip-prefix" | "ipv4-prefix" => subnet.is_ok_and(|net| net == net.trunc()),
        "ip-host" => subnet.is_ok_and(|net| net.addr() != net.network()),
        "mac-address" => value.len() == 17 && only(":") && value.parse::<Mac>().is_ok(),
        "fqdn" => value.starts_with(|first: char| first.is_ascii_alphanumeric()) && only("-."),
        "base64" => only("+/=") && value.len().is_multiple_of(4),
        "ip-protocol" => ["tcp", "udp", "tcp_udp", "icmp"].contains(&value),
        "port-multi" => value.split(',').all(|port| matches!(port.parse::<u16>(), Ok(1..))),
        _ => false,
    }
}

fn definitions() -> Result<String, seedbed_testkit::Lack> {
    let path = shared("upstream/schemas/vyos-commands.txt")?;
    Ok(std::fs::read_to_string(path).expect("the list is text"))
}

#[test]
fn every_statement_of_both_forms_is_one_that_the_release_has() {
    let (definitions, bash) = (need!(definitions()), need!(program("bash")));
    assert!(router::RELEASE.starts_with(BRANCH));
    let mut grammar = Grammar::parse(&definitions);
    for rendered in variety() {
        let (lab, lock) = (&rendered.lab, &rendered.lock);
        let keyed = router::Config::new(lab, lock, lab.router.as_ref().expect("a router"));
        let keyed = keyed.with_api_key("key").expect("the key is plain");
        assert_eq!(grammar.judge(&Config::of(&rendered)), Ok(()));
        assert_eq!(grammar.judge(&through_bash(&bash, rendered.text(COMMANDS))), Ok(()));
        assert_eq!(grammar.judge(&Config::parse(&keyed.boot_file())), Ok(()));
    }
}

/// VyOS's loader tells a tag from a node of that name only by how the braces are written.
#[test]
fn each_line_of_the_boot_file_has_the_shape_of_its_kind() {
    let definitions = need!(definitions());
    let mut grammar = Grammar::parse(&definitions);
    for rendered in variety() {
        let mut open = Vec::<Vec<String>>::new();
        let body = rendered.text(BOOT_FILE).lines().take_while(|line| !line.is_empty());
        for line in body.map(str::trim) {
            if line == "}" {
                open.pop();
                continue;
            }
            let head = line.strip_suffix(" {");
            let words = head.unwrap_or(line).splitn(2, ' ');
            let words: Vec<_> = words.map(|word| word.trim_matches('"').to_owned()).collect();
            let kinds: &[&str] = match (head, words.len()) {
                (Some(_), 1) => &["node"],
                (Some(_), _) => &["tag"],
                (None, 1) => &["flag"],
                (None, _) => &["leaf", "multi"],
            };
            let kind = grammar.kind(&[open.concat(), words.clone()].concat()).expect(line);
            assert!(kinds.contains(&kind), "`{line}` is a {kind}");
            open.extend(head.map(|_| words));
        }
    }
}

#[test]
fn the_judge_refuses_other_releases_paths_and_bad_values() {
    let definitions = need!(definitions());
    let mut grammar = Grammar::parse(&definitions);
    for lines in [
        "service https api rest",
        "system ntp server a",
        "interfaces ethernet wan address dhcp",
        "interfaces ethernet eth0 mtu 16001",
        "interfaces ethernet eth0 mtu",
        "interfaces ethernet eth0 mtu 1500\ninterfaces ethernet eth0 mtu 9000",
        "firewall ipv4 input filter default-action reject",
        "service dns forwarding allow-from 10.0.0.1/24",
    ] {
        let words = lines.lines().map(|line| line.split(' ').map(str::to_owned).collect());
        assert!(grammar.judge(&Config(words.collect())).is_err(), "{lines}");
    }
}
