//! The one kind of table that the console has: with its total, pages, sorting, a search and a download.
//!
//! A listing keeps its state in the parameters `ID.q`, `ID.sort` and `ID.page` of the page's address. With `csv=ID`, the
//! page's answer is the listing as CSV.

mod columns;

use std::cmp::Ordering;

use columns::{Column, ColumnStyle, Value};
use maud::{Markup, html};

use super::{parts, view::PageContext};
use crate::render::words::count;

/// How many rows a page of a listing has.
pub(super) const ROWS_PER_PAGE: usize = 50;

/// A table with a row for each of some items. `columns` has the methods that add its columns.
pub(super) struct Listing<'a, T> {
    view: &'a PageContext<'a>,
    /// Tells the listing from the others of its page.
    id: String,
    /// What one row is, such as "workload".
    noun: &'static str,
    items: &'a [T],
    columns: Vec<Column<'a>>,
    /// Whether the last item is the total, which is on every page and is not sorted.
    has_total: bool,
}

/// The column by which the reader has sorted.
#[derive(Clone, Copy, PartialEq)]
struct SortOrder {
    column: usize,
    is_descending: bool,
}

impl<'a, T> Listing<'a, T> {
    /// Begins a listing without columns. Until the reader sorts it, the items keep their order.
    pub fn new(view: &'a PageContext<'a>, id: &str, noun: &'static str, items: &'a [T]) -> Self {
        Self { view, id: id.into(), noun, items, columns: Vec::new(), has_total: false }
    }

    /// Takes the last item for the total.
    pub fn with_total(self) -> Self {
        Self { has_total: true, ..self }
    }

    /// The page of the listing that the address asks for, or a note if there are no items.
    pub fn draw(&self, if_empty: &str) -> Markup {
        let all = self.items.len().saturating_sub(self.has_total.into());
        let total_row = self.has_total.then_some(all).filter(|_| !self.items.is_empty());
        let matching = self.matching_rows(all);
        if self.view.text("csv") == Some(&self.id) {
            self.view.answer_with_csv(self.csv(matching.iter().copied().chain(total_row)));
        }
        if all == 0 {
            return parts::empty(if_empty);
        }
        let pages = matching.len().div_ceil(ROWS_PER_PAGE).max(1);
        let page = self.parameter("page").and_then(|page| page.parse().ok()).unwrap_or(1).clamp(1, pages);
        let shown = matching.chunks(ROWS_PER_PAGE).nth(page - 1).unwrap_or_default();
        let first = (page - 1) * ROWS_PER_PAGE;
        let page_link = |page: usize, label| html! { a.button href=(self.link("page", &page.to_string())) { (label) } };
        html! {
            section.listing id=(self.id) {
                .row {
                    span.total {
                        @if pages > 1 { (first + 1) " to " (first + shown.len()) " of " }
                        @if matching.len() < all { (matching.len()) " found among " }
                        (count(all, self.noun))
                    }
                    @if page > 1 { (page_link(page - 1, "‹ Previous")) }
                    @if page < pages { (page_link(page + 1, "Next ›")) }
                    (self.search_form())
                    a href=(self.view.with_lists(&[("csv", &self.id)])) download { "CSV" }
                }
                (self.table(shown, total_row, true))
            }
        }
    }

    /// All rows as they are, for a few items that stand for a listing on another page.
    pub fn draw_excerpt(&self) -> Markup {
        self.table(&Vec::from_iter(0..self.items.len()), None, false)
    }

    /// Like [`Self::draw`], folded away under a summary until the reader has searched, sorted or paged the listing.
    pub fn draw_folded(&self, summary: &str, if_empty: &str) -> Markup {
        let is_in_use = ["q", "sort", "page"].iter().any(|name| self.parameter(name).is_some());
        html! { details open[is_in_use] { summary { (summary) } (self.draw(if_empty)) } }
    }

    fn key(&self, name: &str) -> String {
        format!("{}.{name}", self.id)
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.view.text(&self.key(name))
    }

    /// The address of the listing's first page, with one of its parameters changed.
    fn link(&self, name: &str, value: &str) -> String {
        format!("{}#{}", self.view.with_lists(&[(&self.key("page"), &""), (&self.key(name), &value)]), self.id)
    }

    fn sort_order(&self) -> Option<SortOrder> {
        let text = self.parameter("sort")?;
        let title = text.strip_prefix('-').unwrap_or(text);
        let column = self.columns.iter().position(|column| column.value.is_some() && column.title == title)?;
        Some(SortOrder { column, is_descending: title != text })
    }

    fn matching_rows(&self, all: usize) -> Vec<usize> {
        let mut rows = Vec::from_iter(0..all);
        for word in self.parameter("q").unwrap_or_default().to_lowercase().split_whitespace() {
            let holds_word = |value: Value| value.shown(self.view).to_lowercase().contains(word);
            rows.retain(|row| self.columns.iter().filter_map(|column| column.value_of(*row)).any(holds_word));
        }
        let Some(SortOrder { column, is_descending }) = self.sort_order() else { return rows };
        let mut keyed: Vec<_> = rows.into_iter().map(|row| (self.columns[column].value_of(row), row)).collect();
        keyed.sort_by(|(left, _), (right, _)| match (left, right) {
            (Some(left), Some(right)) if is_descending => right.compare(left),
            (Some(left), Some(right)) => left.compare(right),
            _ => Ordering::Equal,
        });
        keyed.into_iter().map(|(_, row)| row).collect()
    }

    fn search_form(&self) -> Markup {
        let key = self.key("q");
        html! {
            form action={(self.view.path) "#" (self.id)} {
                (self.view.hidden_with_lists(&[&key, &self.key("page")]))
                input type="search" name=(key) value=[self.parameter("q")] placeholder="Search this table"
                    aria-label="Search this table";
            }
        }
    }

    fn table(&self, rows: &[usize], total_row: Option<usize>, is_sortable: bool) -> Markup {
        let row = |row: usize| html! { tr { @for column in &self.columns { (column.cell(self.view, row)) } } };
        html! {
            .scroll tabindex="0" {
                table.stacks {
                    thead { tr { @for index in 0..self.columns.len() { (self.heading(index, is_sortable)) } } }
                    tbody { @for index in rows { (row(*index)) } }
                    @if let Some(index) = total_row { tfoot { (row(index)) } }
                }
            }
        }
    }

    /// The first click on a column of numbers puts the highest first.
    fn heading(&self, index: usize, is_sortable: bool) -> Markup {
        let Column { title, style, value, .. } = &self.columns[index];
        let descends = self.sort_order().filter(|order| order.column == index).map(|order| order.is_descending);
        let sign = if descends.map_or(*style == ColumnStyle::Number, |descends| !descends) { "-" } else { "" };
        html! {
            th.number[*style == ColumnStyle::Number] scope="col"
                aria-sort=[descends.map(|descends| if descends { "descending" } else { "ascending" })] {
                @if is_sortable && value.is_some() {
                    a href=(self.link("sort", &format!("{sign}{title}"))) title="Sort" { (title) }
                } @else {
                    (title)
                }
            }
        }
    }

    fn csv(&self, rows: impl Iterator<Item = usize>) -> csv::Result<Vec<u8>> {
        let columns = || self.columns.iter().filter(|column| column.value.is_some());
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(columns().map(Column::csv_title))?;
        for row in rows {
            csv.write_record(columns().filter_map(|column| column.value_of(row)).map(|value| value.exact()))?;
        }
        csv.into_inner().map_err(|error| error.into_error().into())
    }
}
