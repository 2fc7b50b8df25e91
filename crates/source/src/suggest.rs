//! Finds the word that was probably meant.

/// The candidate that `word` is most likely a slip for, if any is near enough.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing costs the product of the lengths, and no name is this long.
    const LONGEST: usize = 256;
    if word.len() > LONGEST {
        return None;
    }
    let word = fold(word);
    let allowed = (word.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len() <= LONGEST)
        .map(|candidate| (fold(candidate), candidate))
        .filter(|(folded, _)| folded.chars().count().abs_diff(word.chars().count()) <= allowed)
        .map(|(folded, candidate)| (strsim::osa_distance(&word, &folded), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Help for a `word` that is none of the `candidates`: the nearest, or else the first few.
pub fn suggest(word: &str, candidates: &[&str]) -> String {
    const SHOWN: usize = 20;
    if let Some(meant) = closest(word, candidates.iter().copied()) {
        return format!("did you mean `{meant}`?");
    }
    let shown: Vec<_> = candidates.iter().take(SHOWN).map(|name| format!("`{name}`")).collect();
    let rest = if candidates.len() > SHOWN { ", ..." } else { "" };
    match shown.as_slice() {
        [] => "there is none to choose from".to_owned(),
        [only] => format!("the only choice is {only}"),
        _ => format!("choose from {}{rest}", shown.join(", ")),
    }
}

/// Case and separators are the commonest slips, so they cost nothing.
fn fold(word: &str) -> String {
    word.replace(['-', '_'], "").to_lowercase()
}
