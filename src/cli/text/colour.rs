//! Colours text for a terminal. That happens last, so that no user's text can carry an escape sequence through.

use anstyle::{AnsiColor, Style};

/// Makes the headings of tables bold, and gives each state of a workload its colour.
pub fn with_colour(text: &str) -> String {
    let coloured = text.split('\n').map(|line| {
        if is_heading(line) {
            return styled(line, Style::new().bold());
        }
        let words = line.split(' ').map(|word| colour_of(word).map_or(word.into(), |it| styled(word, it.on_default())));
        words.collect::<Vec<_>>().join(" ")
    });
    coloured.collect::<Vec<_>>().join("\n")
}

fn is_heading(line: &str) -> bool {
    let is_title =
        |title: &str| title.len() > 1 && title.chars().all(|letter| letter.is_ascii_uppercase() || letter == ' ');
    line.split_once("  ").is_some_and(|(first, _)| is_title(first))
}

fn colour_of(word: &str) -> Option<AnsiColor> {
    match word {
        "Admitted" | "Succeeded" | "[held]" => Some(AnsiColor::Green),
        "Pending" | "Stopping" => Some(AnsiColor::Yellow),
        "Failed" | "TimedOut" | "LeaseExpired" | "[broken" => Some(AnsiColor::Red),
        "Cancelled" | "Deleted" => Some(AnsiColor::Magenta),
        _ => None,
    }
}

fn styled(text: &str, style: Style) -> String {
    format!("{style}{text}{style:#}")
}
