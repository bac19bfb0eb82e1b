//! Turns the names in a trace into valid ones, and keeps different queues apart.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    model::{Kind, Object, ObjectKey, Objects, QueueName, Spec, quoted},
    simulate::job_names::{distinct, labels},
};

/// The label by which a namespace tells the account that it stands for, if that is not its queue's name.
const ACCOUNT_LABEL: &str = "account";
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

/// The queue of each account that has been met. An account keeps its queue, whatever accounts come later.
#[derive(Debug, Clone, Default)]
pub struct QueueNames {
    /// By the account's name in lower case, in the form that a label can hold.
    by_account: BTreeMap<String, QueueName>,
}

impl QueueNames {
    /// The names in a log that was given `namespaces`.
    pub fn of_objects(objects: &Objects) -> Self {
        let queues = objects.of_kind(Kind::ClusterQueue);
        let with_account = |queue: &Object| {
            let namespace = distinct(&queue.key.name);
            let account = match objects.get(&namespace_key(&namespace)).map(|object| &object.spec) {
                Some(Spec::Namespace(labels)) => labels.get(ACCOUNT_LABEL).map(ToString::to_string),
                _ => None,
            };
            (account.unwrap_or(namespace), QueueName::trusted(&*queue.key.name))
        };
        Self { by_account: queues.map(with_account).collect() }
    }

    /// The objects by which a log remembers these names.
    pub fn namespaces(&self) -> impl Iterator<Item = Object> {
        self.by_account.iter().filter_map(|(account, queue)| {
            let namespace = distinct(queue.as_str());
            let spec = Spec::Namespace(Arc::new(labels([(ACCOUNT_LABEL, Some(account.as_str()))])));
            (namespace != *account).then(|| Object { key: namespace_key(&namespace), spec })
        })
    }

    /// A queue for each spelling that has a letter or a digit. Only spellings that differ in nothing but case share one.
    pub fn assign(&mut self, spellings: &BTreeSet<String>, warnings: &mut Vec<String>) -> HashMap<String, QueueName> {
        let mut by_valid_name = BTreeMap::<String, Vec<&String>>::new();
        for spelling in spellings {
            if let Some(name) = to_valid_name(spelling) {
                by_valid_name.entry(name).or_default().push(spelling);
            }
        }
        let taken: BTreeSet<String> = self.by_account.values().map(ToString::to_string).collect();
        let mut queues = HashMap::new();
        for (name, spellings) in by_valid_name {
            let has_clash = spellings.iter().any(|spelling| spelling.to_lowercase() != spellings[0].to_lowercase());
            let mut outcomes = Vec::new();
            let mut has_suffix = false;
            for spelling in spellings {
                let lower = spelling.to_lowercase();
                let queue = self.by_account.entry(distinct(&lower)).or_insert_with(|| {
                    if taken.contains(&name) || has_clash && lower != name {
                        let suffix = &blake3::hash(lower.as_bytes()).to_hex()[..SUFFIX_DIGITS];
                        QueueName::trusted(format!("{name}-{suffix}"))
                    } else {
                        QueueName::trusted(&name)
                    }
                });
                has_suffix |= queue.as_str() != name;
                outcomes.push(format!("{} is the queue {queue}", quoted(spelling)));
                queues.insert(spelling.clone(), queue.clone());
            }
            if outcomes.len() > 1 || has_suffix {
                warnings.push(format!("some names are alike: {}", outcomes.join(", and ")));
            }
        }
        queues
    }
}

fn namespace_key(name: &str) -> ObjectKey {
    ObjectKey { kind: Kind::Namespace, name: name.into() }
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
