//! Errors and warnings about input.

use std::{cell::RefCell, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How many problems of one severity are kept: more than anybody reads, and a bound on the memory that a file can take.
const MAX_PROBLEMS: usize = 1000;

/// One thing that is wrong, or not honoured, and where.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The file that has the problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The line of the file or of the request's body, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The object that has the problem, such as `ClusterQueue/vision`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// The path of the field, such as `podSets[0].count`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The cause and the fix.
    pub message: String,
}

impl Problem {
    /// A problem whose place is known only by its line.
    pub fn at_line(line: u32, message: impl Into<String>) -> Self {
        Self { line: Some(line), message: message.into(), ..Self::default() }
    }

    /// A problem whose place is known only by the path of its field.
    pub fn in_field(field: &str, message: impl fmt::Display) -> Self {
        Self { field: Some(field.into()), message: message.to_string(), ..Self::default() }
    }

    /// A problem of the input as a whole.
    pub(crate) fn without_place(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!("line {line}"));
        for part in [&self.file, &line, &self.object, &self.field].into_iter().flatten() {
            write!(f, "{part}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Everything that is wrong with an input. It prints as one problem a line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// Names the file in every problem.
    pub fn in_file(mut self, file: &str) -> Self {
        for problem in &mut self.0 {
            problem.file = Some(file.into());
        }
        self
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

/// A value that was read without errors, and the warnings about its input.
#[derive(Debug)]
pub struct Checked<T> {
    /// What the input says.
    pub value: T,
    /// What in the input is not honoured or is probably a mistake, in the order of the lines.
    pub warnings: Vec<Problem>,
}

/// How much a problem matters.
#[derive(Clone, Copy)]
pub(super) enum Severity {
    /// The input cannot be read as it is.
    Error,
    /// The input can be read as Kueue reads it, but that is so unlikely to be meant that its author must change it.
    StrictError,
    /// A part of the input is not honoured.
    Warning,
    /// The input is honoured, but its author probably wants something else.
    Advice,
}

/// Collects problems while an input is read, so that all of them are reported at once.
#[derive(Default)]
pub struct ProblemReport {
    errors: RefCell<Vec<Problem>>,
    strict_errors: RefCell<Vec<Problem>>,
    warnings: RefCell<Vec<Problem>>,
    advice: RefCell<Vec<Problem>>,
}

impl ProblemReport {
    /// Notes a problem. It is built only if there is room for it.
    pub(super) fn add(&self, severity: Severity, problem: impl FnOnce() -> Problem) {
        let mut problems = match severity {
            Severity::Error => self.errors.borrow_mut(),
            Severity::StrictError => self.strict_errors.borrow_mut(),
            Severity::Warning => self.warnings.borrow_mut(),
            Severity::Advice => self.advice.borrow_mut(),
        };
        if problems.len() < MAX_PROBLEMS {
            problems.push(problem());
        } else if problems.len() == MAX_PROBLEMS {
            problems.push(Problem::without_place("and more like these"));
        }
    }

    /// Ends the reading of input that was written for fairlog.
    ///
    /// The value is given only if there was no error, because after an error readers go on with stand-ins.
    pub fn finish<T>(self, value: Option<T>) -> Result<Checked<T>, Problems> {
        let errors = in_order_of_lines(self.errors.into_inner(), self.strict_errors.into_inner());
        let warnings = in_order_of_lines(self.warnings.into_inner(), self.advice.into_inner());
        match value {
            Some(value) if errors.is_empty() => Ok(Checked { value, warnings }),
            _ => Err(Problems(errors)),
        }
    }

    /// Ends the reading of input that is in force in a cluster and so cannot be refused.
    ///
    /// Gives what could not be read or is not honoured. Strict errors and advice are left out, because their fields
    /// were read just as the cluster reads them.
    pub fn take_problems(&self) -> Vec<Problem> {
        [self.errors.take(), self.warnings.take()].concat()
    }
}

fn in_order_of_lines(mut problems: Vec<Problem>, more: Vec<Problem>) -> Vec<Problem> {
    problems.extend(more);
    problems.sort_by_key(|problem| problem.line.unwrap_or(u32::MAX));
    problems
}
