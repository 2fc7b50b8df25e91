//! Makes text safe to show on a terminal.

/// `text` with a visible stand-in for each character that a terminal would obey rather than show.
/// Newlines and tabs stay.
pub fn printable(text: &str) -> String {
    const CONTROL_PICTURES: u32 = 0x2400;
    let shown = |letter: char| match letter {
        '\n' | '\t' => letter,
        ..' ' => char::from_u32(CONTROL_PICTURES + u32::from(letter)).unwrap_or(' '),
        // The other controls, and the marks that reorder text.
        '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            char::REPLACEMENT_CHARACTER
        }
        _ => letter,
    };
    text.chars().map(shown).collect()
}
