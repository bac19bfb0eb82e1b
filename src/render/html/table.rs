//! Tables as HTML.

use maud::{Markup, html};

use crate::render::tables::{ColumnKind, ReportTable};

/// Draws a table.
pub fn draw_table(table: &ReportTable) -> Markup {
    draw_table_with(table, |_, _| None)
}

/// Draws a table with other markup in some cells. `custom_cell` is given the indexes of a row and a column.
pub fn draw_table_with(table: &ReportTable, custom_cell: impl Fn(usize, usize) -> Option<Markup>) -> Markup {
    html! {
        .scroll tabindex="0" { table {
            thead { tr { @for column in &table.columns {
                th.number[column.kind == ColumnKind::Number] scope="col" {
                    @if let Some(resource) = &column.resource { (resource) " " }
                    (column.title)
                }
            } } }
            tbody { @for (row_index, row) in table.rows.iter().enumerate() { tr {
                @for (column_index, (cell, column)) in row.iter().zip(&table.columns).enumerate() {
                    @match custom_cell(row_index, column_index) {
                        Some(markup) => (markup),
                        None => td.number[column.kind == ColumnKind::Number] { (cell_text(cell)) },
                    }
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
