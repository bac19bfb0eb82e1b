//! Turns the names in a trace into valid ones, and keeps different queues apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::{QueueName, quoted};

/// Leaves room for the suffix that makes a name unique.
const MAX_NAME_BYTES: usize = 200;
/// How many hexadecimal digits tell apart the queues whose valid names are the same.
const SUFFIX_DIGITS: usize = 6;

/// The nearest valid name: `Team_A` becomes `team-a`, and `Müller` becomes `muller`.
pub fn to_valid_name(text: &str) -> Option<String> {
    let lower = deunicode::deunicode(text).to_lowercase();
    if lower.len() <= MAX_NAME_BYTES && lower.parse::<QueueName>().is_ok() {
        return Some(lower);
    }
    let words: Vec<&str> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut name = words.join("-");
    name.truncate(MAX_NAME_BYTES);
    let name = name.trim_end_matches('-');
    (!name.is_empty()).then(|| name.to_owned())
}

/// A queue for each spelling that has a letter or a digit. Only spellings that differ in nothing but case share one.
pub fn queue_names(spellings: &BTreeSet<String>, warnings: &mut Vec<String>) -> HashMap<String, QueueName> {
    let mut by_valid_name = BTreeMap::<String, Vec<&String>>::new();
    for spelling in spellings {
        if let Some(name) = to_valid_name(spelling) {
            by_valid_name.entry(name).or_default().push(spelling);
        }
    }
    let mut queues = HashMap::new();
    for (name, spellings) in by_valid_name {
        let has_clash = spellings.iter().any(|spelling| spelling.to_lowercase() != spellings[0].to_lowercase());
        let mut outcomes = Vec::new();
        for spelling in spellings {
            let lower = spelling.to_lowercase();
            // The suffix depends on the spelling alone, so that it is the same in the next file.
            let queue = if has_clash && lower != name {
                QueueName::trusted(format!("{name}-{}", &blake3::hash(lower.as_bytes()).to_hex()[..SUFFIX_DIGITS]))
            } else {
                QueueName::trusted(&name)
            };
            outcomes.push(format!("{} is the queue {queue}", quoted(spelling)));
            queues.insert(spelling.clone(), queue);
        }
        if outcomes.len() > 1 {
            warnings.push(format!("some names are alike: {}", outcomes.join(", and ")));
        }
    }
    queues
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_with_a_letter_or_a_digit_becomes_a_valid_name() {
        for (text, expected) in
            [("team.a", Some("team.a")), (" Team_A!", Some("team-a")), ("Zoë", Some("zoe")), ("***", None)]
        {
            assert_eq!(to_valid_name(text).as_deref(), expected);
        }
        assert_eq!(to_valid_name(&"x".repeat(300)), Some("x".repeat(MAX_NAME_BYTES)));
    }
}
