//! Tables as HTML.

use maud::{Markup, html};

use crate::render::tables::{ColumnKind, ReportTable};

/// Draws a table.
pub fn draw_table(table: &ReportTable) -> Markup {
    html! {
        .scroll tabindex="0" { table {
            thead { tr { @for column in &table.columns {
                th.number[column.kind == ColumnKind::Number] scope="col" {
                    @if let Some(resource) = &column.resource { (resource) " " }
                    (column.title)
                }
            } } }
            tbody { @for row in &table.rows { tr {
                @for (cell, column) in row.iter().zip(&table.columns) {
                    td.number[column.kind == ColumnKind::Number] { (cell_text(cell)) }
                }
            } } }
        } }
        @if let Some(footnote) = table.footnote { p.hint { (footnote) } }
    }
}

/// The text of a table's cell, with the dash and the arrow that a browser can show.
pub fn cell_text(cell: &str) -> String {
    if cell.is_empty() { "–".into() } else { cell.replace(" -> ", " → ") }
}
