//! Errors and warnings about input.

use std::{cell::RefCell, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// More than anybody reads, and a bound on what a hostile file can make us hold.
const MAX_PROBLEMS: usize = 1000;

/// One thing that is wrong, or not honoured, and where.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The cause and the fix.
    pub message: String,
}

impl Problem {
    pub fn at_line(line: u32, message: impl Into<String>) -> Self {
        Self { line: Some(line), message: message.into(), ..Self::default() }
    }

    pub fn in_field(field: &str, message: impl fmt::Display) -> Self {
        Self { field: Some(field.into()), message: message.to_string(), ..Self::default() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!("line {line}"));
        [&self.file, &line, &self.object, &self.field]
            .into_iter()
            .flatten()
            .try_for_each(|part| write!(f, "{part}: "))?;
        f.write_str(&self.message)
    }
}

/// Everything that is wrong with an input.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn in_file(mut self, file: &str) -> Self {
        self.0.iter_mut().for_each(|problem| problem.file = Some(file.into()));
        self
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

/// A valid input, and what in it is not honoured.
#[derive(Debug)]
pub struct Checked<T> {
    pub value: T,
    pub warnings: Vec<Problem>,
}

/// Collects problems while an input is read.
#[derive(Default)]
pub struct Report {
    errors: RefCell<Vec<Problem>>,
    warnings: RefCell<Vec<Problem>>,
}

impl Report {
    /// The errors and the warnings, for input that is in force somewhere else and so cannot be refused.
    pub fn take_problems(&self) -> Vec<Problem> {
        [self.errors.take(), self.warnings.take()].concat()
    }

    pub(super) fn error(&self, problem: impl FnOnce() -> Problem) {
        push(&mut self.errors.borrow_mut(), problem);
    }

    pub(super) fn warn(&self, problem: impl FnOnce() -> Problem) {
        push(&mut self.warnings.borrow_mut(), problem);
    }

    /// Gives the value only if nothing was wrong: after an error, readers go on with stand-ins.
    pub fn finish<T>(self, value: Option<T>) -> Result<Checked<T>, Problems> {
        let [mut errors, mut warnings] = [self.errors.into_inner(), self.warnings.into_inner()];
        errors.sort_by_key(|problem| problem.line.unwrap_or(u32::MAX));
        warnings.sort_by_key(|problem| problem.line.unwrap_or(u32::MAX));
        match value {
            Some(value) if errors.is_empty() => Ok(Checked { value, warnings }),
            _ => Err(Problems(errors)),
        }
    }
}

fn push(problems: &mut Vec<Problem>, problem: impl FnOnce() -> Problem) {
    match problems.len() {
        ..MAX_PROBLEMS => problems.push(problem()),
        MAX_PROBLEMS => problems.push(Problem { message: "and more like these".into(), ..Problem::default() }),
        _ => {}
    }
}
