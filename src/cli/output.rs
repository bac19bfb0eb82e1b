//! Writes to standard output and standard error: text for people, and JSON or YAML for programs.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::text::colour::with_colour;
use crate::{api::Page, client::Received};

/// How often a progress bar is drawn again.
pub const PROGRESS_TICK: Duration = Duration::from_millis(200);

/// The form in which an answer is printed.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    #[default]
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
}

/// The flag `-o`.
#[derive(Args, Clone, Copy)]
pub struct OutputFlag {
    /// How to print the answer
    #[arg(short = 'o', long = "output", value_enum, default_value_t, value_name = "FORMAT")]
    pub format: OutputFormat,
}

impl OutputFormat {
    /// Prints an answer as it came, or as `as_text` words it, followed by any gaps in the record.
    pub fn show<T: DeserializeOwned>(self, answer: &Received<T>, as_text: impl FnOnce(&T) -> String) -> Result<()> {
        self.show_json_or(answer.json(), || {
            let mut text = format!("{}\n", as_text(&answer.parse()?).trim_end());
            for gap in answer.gaps() {
                text += &format!("\n{}.", gap.summary);
            }
            Ok(text)
        })
    }

    /// Prints a list like [`Self::show`], and says so if it goes on.
    pub fn show_page<T: DeserializeOwned>(
        self,
        page: &Received<Page<T>>,
        as_text: impl FnOnce(&Page<T>) -> String,
    ) -> Result<()> {
        self.show(page, as_text)?;
        if page.has_more() {
            note("note", "there are more; raise --limit to see them");
        }
        Ok(())
    }

    /// Prints one item of a stream on one line. Every format but text gives JSON.
    pub fn show_line<T: DeserializeOwned>(self, item: &Received<T>, as_text: impl FnOnce(&T) -> String) -> Result<()> {
        match self {
            Self::Text => say(as_text(&item.parse()?)),
            Self::Json | Self::Yaml => print(&item.json().to_string()),
        }
    }

    /// Prints some JSON in this format, or else the text for people.
    pub fn show_json_or(self, json: &Value, text: impl FnOnce() -> Result<String>) -> Result<()> {
        match self {
            Self::Text => say(text()?),
            Self::Json => print(&serde_json::to_string_pretty(json)?),
            Self::Yaml => print(&yaml(json)?),
        }
    }
}

/// The same data as YAML.
pub fn yaml(json: &Value) -> Result<String> {
    Ok(serde_saphyr::to_string(json)?)
}

/// Prints data for a program, unchanged but for ending in exactly one newline.
pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{}", text.trim_end())?)
}

/// Prints text for people. It may hold what users wrote, which must not steer the terminal.
pub fn say(text: impl AsRef<str>) -> Result<()> {
    let text = without_control_characters(text.as_ref());
    if anstream::AutoStream::choice(&io::stdout()) == anstream::ColorChoice::Never {
        return print(&text);
    }
    print(&with_colour(&text))
}

/// Prints a line on standard error, after a label such as `warning`.
pub fn note(label: &str, text: impl Display) {
    let style = match label {
        "error" => AnsiColor::Red.on_default().bold(),
        "warning" => AnsiColor::Yellow.on_default().bold(),
        _ => Style::new().bold(),
    };
    // One write keeps the line whole beside a command's own output.
    let line = format!("{style}{label}:{style:#} {}\n", without_control_characters(&text.to_string()));
    let _ = anstream::stderr().write_all(line.as_bytes());
}

fn without_control_characters(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}
