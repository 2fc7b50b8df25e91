//! Every rule's own examples.

use std::collections::HashSet;

use crate::{lint, rules_of};

#[test]
fn each_bad_example_shows_its_fault_with_a_note_and_help() {
    for rule in seedbed_lint::rules() {
        let report = lint(rule.bad);
        assert!(rules_of(&report).contains(&rule.name), "{}: {:#?}", rule.name, report.diagnostics);
        for found in report.diagnostics.iter().filter(|found| found.rule == rule.name) {
            assert_eq!(found.severity, rule.severity, "{}", rule.name);
            assert!(found.note.is_some() && !found.help.is_empty(), "{found:#?}");
        }
    }
}

#[test]
fn each_good_example_is_checked_and_clean() {
    for rule in seedbed_lint::rules() {
        let report = lint(rule.good);
        assert_eq!(report.diagnostics, [], "{}", rule.name);
        assert!(report.checked > 0 && report.passed_over == 0, "{}", rule.name);
    }
}

#[test]
fn rules_have_their_own_names_and_a_summary() {
    let mut names = HashSet::new();
    for rule in seedbed_lint::rules() {
        assert!(names.insert(rule.name), "{}", rule.name);
        assert!(rule.explanation.contains(".\n\n"), "{}", rule.name);
    }
}
