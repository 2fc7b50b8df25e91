//! Refusals past each limit. `cargo xtask bench` times them.

use seedbed_source::MAX_FILE_BYTES;

use crate::load;

#[track_caller]
fn assert_refused(text: &str, words: &str) {
    let loaded = load(text);
    let [fault] = loaded.faults.as_slice() else { panic!("{} faults", loaded.faults.len()) };
    assert!(fault.rule == "past-limit" && fault.message.contains(words), "{fault:?}");
    assert!(loaded.sources.to_text(fault, false).len() < 5000);
}

/// Each level is `body` with `*` naming the level before.
fn levels(count: usize, first: &str, body: &str) -> String {
    let level = |n: usize| format!("l{n}: &l{n} {}\n", body.replace('*', &format!("*l{}", n - 1)));
    format!("l0: &l0 {first}\n{}", (1..=count).map(level).collect::<String>())
}

#[test]
fn size() {
    assert_refused(&"#".repeat(MAX_FILE_BYTES + 1), "larger than 16 MiB");
}

#[test]
fn nesting() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(load(&nested(100)).faults, []);
    for text in [nested(101), nested(100_000), "- ".repeat(100_000), levels(100, "0", "[*]")] {
        assert_refused(&text, "deeper than 100 levels");
    }
}

#[test]
fn expansion_by_aliases_merge_keys_and_long_text() {
    let words = "more than 500000 values";
    assert_refused(&levels(30, "0", "[*, *]"), words);
    assert_refused(&levels(30, "{a: 0}", "{<<: [*, *]}"), words);
    assert_refused(&levels(10, &"a".repeat(100_000), "[*, *]"), words);
    let keys: Vec<_> = (0..20_000).map(|key| format!("k{key}: 0")).collect();
    let merged = format!("{}{{{}}}{}", "{<<: ".repeat(90), keys.join(","), "}".repeat(90));
    assert_refused(&merged, words);
}

#[test]
fn anchors() {
    assert_refused(&"- &a 0\n".repeat(51_000), "more than 50000 anchors");
}

#[test]
fn lesser_faults_stop_being_listed() {
    assert_eq!(load(&"a: 1\n".repeat(2000)).faults.len(), 500);
}
