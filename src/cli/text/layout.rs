//! Lays out tables and sentences for a terminal.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};

use crate::render::tables::{ReportTable, TableColumn};

const MIN_LAST_COLUMN_WIDTH: u16 = 50;

/// A table as `kubectl` prints one, with its footnote. On a terminal, the last column wraps.
pub fn table(report: &ReportTable) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(report.columns.iter().map(heading));
    for row in &report.rows {
        table.add_row(row.iter().map(|cell| if cell.is_empty() { "-".into() } else { one_line(cell) }));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index + 1 == report.columns.len() {
            column.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(MIN_LAST_COLUMN_WIDTH)));
        } else {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    match report.footnote {
        Some(footnote) => format!("{}\n{footnote}", table.trim_fmt()),
        None => table.trim_fmt(),
    }
}

fn heading(column: &TableColumn) -> String {
    let title = column.title.to_uppercase();
    match &column.resource {
        Some(resource) => format!("{resource} {title}"),
        None => title,
    }
}

/// Adds a table to the parts of a text, unless it has no rows.
pub fn push_table(parts: &mut Vec<String>, report: &ReportTable) {
    if !report.rows.is_empty() {
        parts.push(table(report));
    }
}

/// A sentence under an indent. It is folded only for a terminal, so that `grep` sees it whole.
pub fn wrapped(sentence: &str, indent: &str) -> String {
    let width = Table::new().width().map_or(usize::MAX, |width| usize::from(width).clamp(40, 120));
    let hanging = format!("{indent}  ");
    let options = textwrap::Options::new(width)
        .initial_indent(indent)
        .subsequent_indent(&hanging)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(one_line(sentence).trim_end(), options)
}

/// Text without its line breaks, with which a user could forge a line of the output.
pub fn one_line(text: &str) -> String {
    text.replace('\n', " ")
}

/// A user's text in quotes, escaped as in JSON.
pub fn in_quotes(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
