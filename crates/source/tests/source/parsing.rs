//! Trees, positions and syntax errors.

use seedbed_source::{closest, suggest};

use crate::load;

#[test]
fn scalars_keep_their_text() {
    let loaded = load("[no, 1.10, 0755, 02:00:00:00:00:01, '~', !!str null, ~]");
    let texts: Vec<_> = loaded.documents[0].items().iter().map(|item| item.text()).collect();
    assert_eq!(texts[..6], ["no", "1.10", "0755", "02:00:00:00:00:01", "~", "null"].map(Some));
    assert_eq!(texts[6], None);
}

#[test]
fn written_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let loaded = load("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3, '<<': 4}");
    let entries = loaded.documents[0].get("c").unwrap().entries().iter();
    let pairs: Vec<_> =
        entries.map(|it| format!("{}={}", it.key, it.value.text().unwrap())).collect();
    assert_eq!(pairs, ["x=3", "<<=4", "y=1", "z=2"]);
    assert_eq!(loaded.faults, []);
}

#[test]
fn positions_are_those_that_an_editor_shows() {
    let padding = "é".repeat(300);
    for (mark, end) in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
        let loaded = load(&format!("{mark}a: b{end}c: [{padding}, d]{end}"));
        let place = |span| (loaded.sources.locate(span).line, loaded.sources.locate(span).column);
        let root = &loaded.documents[0];
        assert_eq!(place(root.get("a").unwrap().span), (1, 4));
        assert_eq!(place(root.get("c").unwrap().items()[1].span), (2, 307));
    }
}

#[test]
fn each_fault_names_its_cause_on_its_line() {
    for (text, line, words) in [
        ("a:\n\tb: 1\n", 2, "indent with spaces"),
        ("a: 1\nb: *c\n", 2, "define the anchor"),
        ("```yaml\na: 1\n```\n", 1, "Markdown fence"),
        ("a:\u{a0}1\nb: 2\n", 2, "no-break space"),
        ("a: &a [*a]\n", 1, "inside its own anchor"),
        ("a: 1\nb: 2\na: 3\n", 3, "`a` is given twice"),
        ("a:\n  <<: 1\n", 2, "`<<` merges mappings"),
        ("a: 1\n[b]: 2\n", 2, "a key must be text"),
        ("a\0:\0 \0b\0", 1, "UTF-16"),
        ("a: 1\n\0\nb: 2\n", 2, "NUL"),
    ] {
        let loaded = load(text);
        let [fault] = loaded.faults.as_slice() else { panic!("{text:?}: {:?}", loaded.faults) };
        assert_eq!(loaded.sources.locate(fault.span).line, line, "{text:?}");
        assert!(loaded.sources.to_text(fault, false).contains(words), "{fault:?}");
    }
}

#[test]
fn a_slip_gets_the_nearest_word_and_a_stranger_gets_the_choices() {
    assert_eq!(closest("Ssh_keys", ["name", "sshKeys"]), Some("sshKeys"));
    assert_eq!(suggest("memroy", &["cpu", "memory"]), "did you mean `memory`?");
    assert_eq!(suggest("ram", &["cpu", "memory"]), "choose from `cpu`, `memory`");
}
