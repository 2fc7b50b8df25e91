//! No text panics, in parsing or in showing a diagnostic at any node.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use seedbed_source::{Diagnostic, Node, Span};

use crate::load;

const PIECES: &[&str] = &[
    "a", "b: ", "- ", "? ", ": ", "\n", "\n  ", "\r\n", "\r", "\t", " ", "[", "]", "{", "}", ", ",
    "&a ", "*a", "<<: ", "'", "\"", "\\", "|\n ", ">\n ", "#", "---\n", "...\n", "!!str ", "%",
    "~", "é", "世", "\u{301}", "🌱", "\u{feff}", "\u{85}", "\u{2028}", "\x1b",
];

fn spans(node: &Node) -> Vec<Span> {
    let keys = node.entries().iter().map(|entry| entry.key.span);
    let children = node.items().iter().chain(node.entries().iter().map(|entry| &entry.value));
    keys.chain(children.flat_map(spans)).chain([node.span]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_panics(
        pieces in prop::collection::vec((prop::sample::select(PIECES), 0..40_usize), 0..14),
    ) {
        // Now and then a piece is long enough for the renderer to trim its line.
        let run = |(piece, luck): &(&str, usize)| piece.repeat(if *luck == 0 { 150 } else { 1 });
        let mut loaded = load(&pieces.iter().map(run).collect::<String>());
        let spans: Vec<_> = loaded.documents.iter().flat_map(spans).take(8).collect();
        for (span, other) in spans.iter().zip(spans.iter().rev()) {
            loaded.faults.push(Diagnostic::error("rule", *span, "here").related(*other, "there"));
        }
        for fault in loaded.faults.iter().rev().take(10) {
            let text = loaded.sources.to_text(fault, false);
            prop_assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
            prop_assert!(loaded.sources.to_json(fault)["line"].as_u64() >= Some(1));
        }
    }
}
