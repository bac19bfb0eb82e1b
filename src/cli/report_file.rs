//! The file that a report is saved in.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::output::note;
use crate::render::report::Report;

/// A place that is known to take a report. An older report stays there until the new one is whole.
pub struct ReportFile {
    path: PathBuf,
    draft: NamedTempFile,
}

impl ReportFile {
    /// Checks the place before the long work begins.
    pub fn prepare(path: &Path) -> Result<Self> {
        // This also keeps a slip of the hand from replacing a trace or a policy.
        let is_html =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"));
        ensure!(
            is_html,
            "{}: a report is a web page, so its name must end in .html; for a PDF, print it from a browser",
            path.display()
        );
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(folder.is_dir(), "{}: there is no folder {}", path.display(), folder.display());
        let draft = NamedTempFile::new_in(folder).with_context(|| path.display().to_string())?;
        Ok(Self { path: path.into(), draft })
    }

    /// Saves the report, and says where.
    pub fn write(mut self, report: &Report) -> Result<()> {
        let place = || self.path.display().to_string();
        self.draft.write_all(report.html().as_bytes()).with_context(place)?;
        self.draft.persist(&self.path).map_err(|failed| failed.error).with_context(place)?;
        note("wrote", self.path.display());
        Ok(())
    }
}
