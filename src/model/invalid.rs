//! The error for text that is not a valid value, and helpers that word it.

/// A message that says why a piece of text is not a valid value, and what to write instead.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Quotes a user's text for a message. The text is escaped, and cut short after 80 characters.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The choice that `typed` most likely misspells, if any is near enough: one edit for every four letters.
pub fn closest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The cost of an edit distance grows with the length, so a huge input is cut short.
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    choices
        .into_iter()
        .map(|choice| (strsim::damerau_levenshtein(&typed, &choice.to_lowercase()), choice))
        .filter(|(distance, choice)| *distance <= choice.len().div_ceil(4))
        .min()
        .map(|(_, choice)| choice)
}

/// The error for a word that is not among `choices`. It lists them, and suggests the closest.
pub(crate) fn not_one_of(text: &str, choices: &[&str]) -> Invalid {
    let hint = closest(text, choices.iter().copied()).map(|choice| format!("; did you mean {choice}?"));
    Invalid(format!("{} is not one of {}{}", quoted(text), choices.join(", "), hint.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_keyword_gets_a_suggestion_and_an_unrelated_word_gets_none() {
        let choices = ["Hold", "HoldAndDrain"];
        assert_eq!(not_one_of("hodl", &choices).0, r#""hodl" is not one of Hold, HoldAndDrain; did you mean Hold?"#);
        assert_eq!(not_one_of("stop", &choices).0, r#""stop" is not one of Hold, HoldAndDrain"#);
    }

    #[test]
    fn quoted_text_stays_short_and_on_one_line() {
        assert_eq!(quoted("a\nb"), r#""a\nb""#);
        assert_eq!(quoted(&"é".repeat(81)), format!("\"{}\"...", "é".repeat(80)));
    }
}
