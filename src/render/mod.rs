//! Turns the API's data into words, tables, charts, CSV and Markdown, for the server, the CLI and the console alike.
//!
//! Nothing here reads the log or the state. So whatever is taken out of an answer before it gets here is in no sentence.

mod csv;
pub mod html;
mod markdown;
pub mod report;
pub mod sentences;
pub mod tables;
pub mod words;

pub use csv::{simulation_csv, spreadsheet_text, usage_csv};
pub use markdown::audit_markdown;
pub use sentences::AddSentences;
