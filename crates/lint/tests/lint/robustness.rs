//! No input makes the linter, or the printing of what it finds, panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::lint_files;

#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "", "~", "[]", "{}", "[~]", "[[]]", "''", "no", "0", "-1", "1e308", ".nan", "é", "ééééééééééééé-br", "/", "*", "${a}",
    "9223372036854775807", "-9223372036854775808", "0x", "0.0.0.0/0", "255.255.255.255/32", "10.0.0.0/31", "::/0",
    "255.255.255.255", "0.0.0.0", "ff:ff:ff:ff:ff:ff", "null", "\"*/0 * * * *\"", "@every", "1Ei", "1e999", "\t", "\r",
];

/// The byte ranges of the words in some YAML.
fn words(text: &str) -> Vec<std::ops::Range<usize>> {
    let words = text.split(|letter: char| " \n,[]{}\"'".contains(letter));
    let mut start = 0;
    let ranges = words.map(|word| {
        let range = start..start + word.trim_end_matches(':').len();
        start += word.len() + 1;
        range
    });
    ranges.filter(|range| !range.is_empty()).collect()
}

fn survives(text: &str) {
    let (sources, report) = lint_files("1.8", &[("a.yaml", text)]);
    for found in &report.diagnostics {
        assert!(sources.to_text(found, false).contains(found.rule));
        assert!(!found.help.is_empty());
    }
}

fn examples() -> Vec<&'static str> {
    seedbed_lint::rules().flat_map(|rule| [rule.bad, rule.good]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn examples_with_words_replaced_do_not_panic(
        first in select(examples()),
        second in select(examples()),
        changes in prop::collection::vec((any::<Index>(), select(AWKWARD)), 1..5),
    ) {
        let mut text = format!("{first}---\n{second}");
        for (place, word) in changes {
            text.replace_range(place.get(&words(&text)).clone(), word);
        }
        survives(&text);
    }

    #[test]
    fn examples_cut_short_and_followed_by_anything_do_not_panic(
        example in select(examples()),
        place in any::<Index>(),
        noise in ".{0,12}",
    ) {
        survives(&format!("{}{noise}", &example[..place.index(example.len())]));
    }
}
