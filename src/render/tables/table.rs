//! A table, and a way to build one column by column.

use crate::model::ResourceName;

/// Titles, and rows of cells.
#[derive(Debug, Default)]
pub struct ReportTable {
    /// The columns, from left to right.
    pub columns: Vec<TableColumn>,
    /// The rows, each with a cell for every column. An empty cell has no value.
    pub rows: Vec<Vec<String>>,
    /// A sentence to show under the table, which explains a mark in its cells.
    pub footnote: Option<&'static str>,
}

/// The head of one column.
#[derive(Debug)]
pub struct TableColumn {
    /// The title, which a terminal shows in capitals.
    pub title: String,
    /// The resource that the column counts. Its name goes before the title, and keeps its case.
    pub resource: Option<ResourceName>,
    /// What the column's cells hold.
    pub kind: ColumnKind,
    /// The figures that the cells round, if they do.
    pub exact: Option<ExactFigures>,
}

/// The figures of a column as they are, to sort and to download.
#[derive(Debug)]
pub struct ExactFigures {
    /// Their unit, where the title does not say it.
    pub unit: Option<&'static str>,
    /// One for each row.
    pub figures: Vec<Option<f64>>,
}

/// What the cells of a column hold, which decides how they may be aligned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnKind {
    /// Names or words.
    Text,
    /// Counts, amounts or lengths of time.
    Number,
}

/// Builds a table with a row for each of some items, so that each title stands beside the code for its cells.
pub struct TableBuilder<'a, T> {
    items: &'a [T],
    table: ReportTable,
}

impl<'a, T> TableBuilder<'a, T> {
    /// Begins a table without columns.
    pub fn new(items: &'a [T]) -> Self {
        Self::extending(ReportTable { rows: vec![Vec::new(); items.len()], ..ReportTable::default() }, items)
    }

    /// Goes on with a table that was built from the same items.
    pub fn extending(table: ReportTable, items: &'a [T]) -> Self {
        Self { items, table }
    }

    /// Adds a column of names or words.
    pub fn text<Cell: ToString>(self, title: &str, cell: impl Fn(&'a T) -> Cell) -> Self {
        self.column(TableColumn { title: title.into(), resource: None, kind: ColumnKind::Text, exact: None }, cell)
    }

    /// Adds a column of numbers.
    pub fn number<Cell: ToString>(self, title: &str, cell: impl Fn(&'a T) -> Cell) -> Self {
        self.column(TableColumn { title: title.into(), resource: None, kind: ColumnKind::Number, exact: None }, cell)
    }

    /// Adds a column of the hours of a resource, whose title names the resource.
    pub fn hours_of(self, resource: Option<&ResourceName>, cell: impl Fn(&'a T) -> String) -> Self {
        self.column(
            TableColumn { title: "hours".into(), resource: resource.cloned(), kind: ColumnKind::Number, exact: None },
            cell,
        )
    }

    /// Gives the last column the figures that its cells round.
    pub fn exactly(mut self, unit: Option<&'static str>, figure: impl Fn(&'a T) -> Option<f64>) -> Self {
        if let Some(column) = self.table.columns.last_mut() {
            column.exact = Some(ExactFigures { unit, figures: self.items.iter().map(figure).collect() });
        }
        self
    }

    /// Puts a sentence under the table.
    pub fn footnote(mut self, sentence: &'static str) -> Self {
        self.table.footnote = Some(sentence);
        self
    }

    /// The items that the rows are for.
    pub fn items(&self) -> &'a [T] {
        self.items
    }

    /// The finished table.
    pub fn build(self) -> ReportTable {
        self.table
    }

    fn column<Cell: ToString>(mut self, column: TableColumn, cell: impl Fn(&'a T) -> Cell) -> Self {
        self.table.columns.push(column);
        for (row, item) in self.table.rows.iter_mut().zip(self.items) {
            row.push(cell(item).to_string());
        }
        self
    }
}
