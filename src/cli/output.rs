//! Tables for people, and JSON and YAML for programs.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, ValueEnum};
use comfy_table::{ContentArrangement, Table, presets};
use serde::Serialize;
use serde_json::Value;

use crate::model::{Figure, Millis, Time};

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
}

#[derive(Args, Clone, Copy)]
pub struct Output {
    #[arg(short = 'o', long = "output", value_enum, default_value_t, value_name = "FORMAT")]
    pub format: Format,
}

impl Output {
    pub fn is_text(self) -> bool {
        self.format == Format::Text
    }

    pub fn show(self, value: &Value, for_people: impl FnOnce(&Value) -> String) -> Result<()> {
        match self.format {
            Format::Text => {
                let gaps = value["gaps"].items().iter().map(|gap| format!("\n{}.", gap["summary"].text()));
                let gaps: String = gaps.collect();
                say(format!("{}\n{gaps}", for_people(value).trim_end()))
            }
            Format::Json => print(&serde_json::to_string_pretty(value)?),
            Format::Yaml => print(&yaml(value)),
        }
    }
}

pub fn yaml(value: &impl Serialize) -> String {
    serde_saphyr::to_string(value).unwrap_or_else(|error| error.to_string())
}

pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{}", text.trim_end())?)
}

/// Prints text that may hold what users wrote, which must not steer the terminal.
pub fn say(text: impl AsRef<str>) -> Result<()> {
    print(&inert(text.as_ref()))
}

fn inert(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// A sentence under an indent. It is folded only for a terminal, so that `grep` sees it whole.
pub fn wrapped(text: &str, indent: &str) -> String {
    let width = Table::new().width().map_or(usize::MAX, |width| usize::from(width).clamp(40, 120));
    let hanging = format!("{indent}  ");
    textwrap::fill(
        text.trim_end(),
        textwrap::Options::new(width)
            .initial_indent(indent)
            .subsequent_indent(&hanging)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
}

/// A line on standard error.
pub fn note(level: &str, text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr().lock(), "{level}: {}", inert(&text.to_string()));
}

/// Columns as `kubectl` prints them. On a terminal, the last one wraps.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_header(header.to_vec());
    table.add_rows(
        rows.into_iter().map(|row| row.into_iter().map(|cell| if cell.is_empty() { "-".into() } else { cell })),
    );
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_constraint(match index + 1 == header.len() {
            true => comfy_table::ColumnConstraint::LowerBoundary(comfy_table::Width::Fixed(50)),
            false => comfy_table::ColumnConstraint::ContentWidth,
        });
    }
    table.trim_fmt()
}

/// Reads the daemon's JSON for display. What is missing shows as nothing.
pub trait Shown {
    fn text(&self) -> String;
    fn items(&self) -> &[Value];
    fn members(&self) -> impl Iterator<Item = (&String, &Value)>;
    fn time(&self) -> Option<Time>;
    /// A time without its milliseconds.
    fn clock(&self) -> String;
    fn figure(&self) -> String;
    /// A map of resources to figures, without the zeros.
    fn figures(&self) -> String;
    fn share(&self) -> String;
    fn seconds(&self) -> String;
    fn percent(&self) -> String;
}

impl Shown for Value {
    fn text(&self) -> String {
        match self {
            Self::Null => String::new(),
            Self::String(text) => text.replace('\n', " "),
            other => other.to_string(),
        }
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn members(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn time(&self) -> Option<Time> {
        self.as_str()?.parse().ok()
    }

    fn clock(&self) -> String {
        self.time().map(|time| time.whole_seconds().to_string()).unwrap_or_default()
    }

    fn figure(&self) -> String {
        self.as_f64().map(|value| Figure(value).to_string()).unwrap_or_default()
    }

    fn figures(&self) -> String {
        let shown = self
            .members()
            .map(|(resource, value)| (resource, Figure(value.as_f64().unwrap_or(f64::INFINITY)).to_string()));
        shown
            .filter(|(_, figure)| figure != "0")
            .map(|(resource, figure)| format!("{resource}={figure}"))
            .collect::<Vec<_>>()
            .join(",")
    }

    fn share(&self) -> String {
        if self.as_i64() == Some(i64::MAX) { "infinite".into() } else { self.text() }
    }

    fn seconds(&self) -> String {
        self.as_f64().map(|seconds| Millis((seconds * 1000.0) as i64).rounded()).unwrap_or_default()
    }

    fn percent(&self) -> String {
        // Adding zero turns a negative zero into a plain one.
        self.as_f64().map(|part| format!("{:.1}%", (part * 1000.0).round() / 10.0 + 0.0)).unwrap_or_default()
    }
}
