//! The syntax of names, labels and keys, which is Kubernetes' (rule M1).

use crate::model::{Invalid, quoted};

/// Accepts a DNS subdomain, such as `team-a.research`.
pub(super) fn check_subdomain(text: &str) -> Result<(), Invalid> {
    let rule = "at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end";
    require(text.len() <= 253 && text.split('.').all(is_dns_word), text, rule)
}

/// Accepts one part of a DNS name, such as `team-a`.
pub(super) fn check_dns_label(text: &str) -> Result<(), Invalid> {
    let rule = "at most 63 lower-case letters, digits and '-', with a letter or digit at each end";
    require(text.len() <= 63 && is_dns_word(text), text, rule)
}

/// Accepts the key of a label or the name of a resource, such as `nvidia.com/gpu`.
pub(super) fn check_label_key(text: &str) -> Result<(), Invalid> {
    let valid = match text.split_once('/') {
        Some((prefix, name)) => check_subdomain(prefix).is_ok() && is_label_word(name),
        None => is_label_word(text),
    };
    require(valid, text, "an optional domain and '/', then at most 63 letters, digits, '-', '_' and '.'")
}

/// Accepts the value of a label, which may be empty.
pub(super) fn check_label_value(text: &str) -> Result<(), Invalid> {
    let rule = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    require(text.is_empty() || is_label_word(text), text, rule)
}

/// Accepts `namespace/name`.
pub(super) fn check_namespaced(text: &str) -> Result<(), Invalid> {
    match text.split_once('/') {
        Some((namespace, name)) => check_dns_label(namespace).and(check_subdomain(name)),
        None => require(false, text, "NAMESPACE/NAME"),
    }
}

/// Accepts a short line of free text.
pub(super) fn check_line(text: &str) -> Result<(), Invalid> {
    let valid = (1..=320).contains(&text.len()) && !text.chars().any(char::is_control);
    require(valid, text, "1 to 320 bytes of text on one line")
}

/// Refuses `text` unless it is `valid`, with a message that gives the `rule` to follow.
fn require(valid: bool, text: &str, rule: &str) -> Result<(), Invalid> {
    if valid { Ok(()) } else { Err(Invalid(format!("{} is not valid; use {rule}", quoted(text)))) }
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn is_word(text: &str, is_allowed_at_end: fn(&u8) -> bool, also_allowed_inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(is_allowed_at_end)
        && bytes.last().is_some_and(is_allowed_at_end)
        && bytes.iter().all(|byte| is_allowed_at_end(byte) || also_allowed_inside.contains(byte))
}
