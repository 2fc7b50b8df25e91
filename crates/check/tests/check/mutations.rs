//! The reference labs with values swapped for extreme ones, and for each other.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use seedbed_model::Lock;
use serde_json::Value;

use crate::labs::{BASE, Checked, HOMELAB, MINIMAL, PASSTHROUGH, parse, to_value};

/// Values of one kind, so that most mutants get past the reader.
const KINDS: [&[&str]; 6] = [
    &["0", "1", "2", "3", "21", "4094", "65535", "4294967295"],
    &["1k", "9Mi", "1Gi", "48Gi", "74Gi", "900Gi", "16Pi"],
    &["0.0.0.0", "255.255.255.255", "10.0.0.1", "10.10.10.255", "10.10.40.101", "10.96.0.1"],
    &[
        "0.0.0.0/0",
        "10.0.0.0/8",
        "10.10.10.9/32",
        "10.10.40.0/30",
        "255.255.255.255/32",
        "10.10.0.0/16",
    ],
    &["0.0.0.0-255.255.255.255", "10.10.40.1-10.10.40.1", "10.10.10.1-10.10.10.254"],
    &["true", "false"],
];

fn kind(value: &Value) -> Option<usize> {
    let text = value.as_str()?;
    let tests = [
        text.parse::<u32>().is_ok(),
        text.parse::<seedbed_model::Size>().is_ok(),
        text.parse::<std::net::Ipv4Addr>().is_ok(),
        text.parse::<ipnet::Ipv4Net>().is_ok(),
        text.parse::<seedbed_model::AddressRange>().is_ok(),
        text.parse::<bool>().is_ok(),
    ];
    tests.iter().position(|passed| *passed)
}

fn paths(value: &Value, path: &str, found: &mut Vec<String>) {
    let items = value.as_array().into_iter().flatten().enumerate().map(|(i, v)| (i.to_string(), v));
    let entries = value.as_object().into_iter().flatten().map(|(key, v)| (key.clone(), v));
    for (step, child) in items.chain(entries) {
        let path = format!("{path}/{step}");
        paths(child, &path, found);
        found.push(path);
    }
}

/// Makes one change: an extreme value, the value of a like key elsewhere, or a removal.
fn mutate(tree: &mut Value, (place, how, choice): (Index, u8, Index)) {
    let mut all = Vec::new();
    paths(tree, "", &mut all);
    let path = place.get(&all);
    let (parent, key) = path.rsplit_once('/').unwrap();
    let own = kind(tree.pointer(path).unwrap());
    let is_like = |other: &&String| match own {
        Some(_) => kind(tree.pointer(other).unwrap()) == own,
        None => other.rsplit('/').next() == Some(key),
    };
    let like: Vec<_> = all.iter().filter(is_like).collect();
    let new = match (how, own) {
        (0..4, Some(kind)) => (*choice.get(KINDS[kind])).into(),
        (0..7, _) => tree.pointer(choice.get::<&String>(&like)).unwrap().clone(),
        _ => {
            tree.pointer_mut(parent).unwrap().as_object_mut().map(|map| map.shift_remove(key));
            return;
        }
    };
    *tree.pointer_mut(path).unwrap() = new;
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_mutant_panics_and_what_is_said_of_it_holds(
        lab in prop::sample::select(&[BASE, HOMELAB, MINIMAL, PASSTHROUGH][..]),
        changes in prop::collection::vec((any::<Index>(), 0..8_u8, any::<Index>()), 1..12),
    ) {
        let mut tree = to_value(&parse(lab).unwrap());
        for change in changes {
            let mut mutant = tree.clone();
            mutate(&mut mutant, change);
            let checked = Checked::of(&mutant);
            let Some(lab) = &checked.lab else { continue };
            tree = mutant;
            seedbed_check::impact(lab, None).unwrap();
            for finding in &checked.findings {
                let rule = seedbed_check::rules().find(|rule| rule.name == finding.rule);
                prop_assert_eq!(rule.map(|rule| rule.severity), Some(finding.severity));
                prop_assert!(finding.note.is_some() && !finding.help.is_empty());
            }
            match checked.errors()[..] {
                [] => prop_assert!(Lock::default().allocate(lab).is_ok(), "{}", checked.text),
                [error] => if let Some(mended) = checked.mended(&[error]) {
                    let same = |other: &&_| seedbed_source::Diagnostic::is_error(other)
                        && (other.rule, &other.message) == (error.rule, &error.message);
                    let left = mended.findings.iter().find(same);
                    prop_assert!(mended.lab.is_some() && left.is_none(), "{}", checked.show([error]));
                },
                _ => {}
            }
        }
    }
}
