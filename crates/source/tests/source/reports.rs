//! Diagnostics as text and as JSON.

use seedbed_source::{Diagnostic, Sources};
use serde_json::json;

use crate::load;

#[test]
fn near_marks_share_an_excerpt() {
    let loaded = load("a: 1\na: 2\n");
    let expected = "\
error[duplicate-key]: `a` is given twice
 --> a.yaml:2:1
  |
1 | a: 1
  | - first given here
2 | a: 2
  | ^
  |
  = help: rename one of them, or join the two";
    assert_eq!(loaded.sources.to_text(&loaded.faults[0], false), expected);
    assert_eq!(
        loaded.sources.to_json(&loaded.faults[0])["related"],
        json!([{ "message": "first given here", "file": "a.yaml", "line": 1, "column": 1 }])
    );
}

#[test]
fn distant_marks_get_an_excerpt_each() {
    let loaded = load(&format!("a: 1\n{}a: 2\n", "# filler\n".repeat(997)));
    let expected = "\
error[duplicate-key]: `a` is given twice
   --> a.yaml:999:1
    |
999 | a: 2
    | ^
    |
   ::: a.yaml:1:1
    |
  1 | a: 1
    | - first given here
    |
    = help: rename one of them, or join the two";
    assert_eq!(loaded.sources.to_text(&loaded.faults[0], false), expected);
}

#[test]
fn a_very_long_line_is_named_and_not_shown() {
    let loaded = load(&format!("{{a: {}, a: 2}}", "x".repeat(10_000)));
    let text = loaded.sources.to_text(&loaded.faults[0], false);
    for words in ["--> a.yaml:1:10007", "a.yaml:1:2", "first given here"] {
        assert!(text.contains(words) && text.len() < 300, "{text}");
    }
}

#[test]
fn control_characters_are_shown_and_not_sent() {
    let odd = "\x1b]0;title\x07\u{9b}2J\r\u{202e}";
    let mut sources = Sources::default();
    let span = sources.add(odd, &format!("{odd}\n"));
    let found = Diagnostic::error("rule", span, odd).related(span, odd).note(odd).help(odd);
    let text = sources.to_text(&found, false);
    assert!(
        !text.contains(|it: char| it == '\u{202e}' || it.is_control() && it != '\n'),
        "{text:?}"
    );
    assert_eq!(text.matches("␛]0;title␇").count(), 6, "{text}");
}
