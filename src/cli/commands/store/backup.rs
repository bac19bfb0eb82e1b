//! `fairlog backup` and `export`, and reading back what they wrote.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::{
    cli::{connection::ConnectionFlags, files, output::say},
    render::words::count,
    store::{
        Durability, Keyring,
        backup::{self, ExportHeader},
        format::EntryRecord,
        log::Log,
        postgres::Database,
        write_atomically,
    },
};

/// Reads and checks a backup or an export, and passes each record on.
pub(super) fn read_records(
    path: &Path,
    add: impl FnMut(EntryRecord) -> crate::store::Result<()>,
) -> Result<ExportHeader> {
    let read = || -> Result<ExportHeader> { Ok(backup::read(&mut files::unpacked(files::open(path)?)?, add)?) };
    read().with_context(|| path.display().to_string())
}

/// What a backup or an export holds, as the end of a sentence, and the head of its log.
pub(super) fn describe_contents(ExportHeader { events, chain, tokens, .. }: &ExportHeader) -> String {
    let mut contents = count(*events as usize, "event");
    if let Some(tokens) = tokens {
        contents += &format!(" and {}", count(tokens.0.len(), "named token"));
    }
    format!("{contents}.\nHead: {events}:{chain}")
}

/// The arguments of `fairlog backup`.
#[derive(Args)]
pub struct BackupCommand {
    /// The file to write, which is gzipped. An earlier one is replaced only by a whole backup
    file: PathBuf,
    /// The store's folder, which no daemon may be writing. Without it, the daemon gives its own log
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl BackupCommand {
    /// Writes the backup, and prints what it holds.
    pub fn run(self, connection: &ConnectionFlags) -> Result<()> {
        ensure!(
            self.file != Path::new("-"),
            "a backup is read back and checked, so it needs a file; `fairlog export` prints the log"
        );
        let header = match &self.data {
            Some(dir) => {
                let log = Log::open_read_only(dir)?;
                let tokens = Keyring::load(dir)?;
                self.write_and_check(|file| backup::write_backup(&log, tokens, file))?
            }
            None => {
                let mut download = connection.client()?.backup()?;
                self.write_and_check(|file| io::copy(&mut download, file).map(drop))?
            }
        };
        say(format!("Saved and checked {}", describe_contents(&header)))
    }

    /// Writes a temporary file, which takes the backup's name only once it has been read back whole.
    fn write_and_check(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<ExportHeader> {
        Ok(write_atomically(&self.file, Durability::Synced, |file, temporary_path| {
            write(file)?;
            file.flush()?;
            read_records(temporary_path, |_| Ok(())).map_err(|error| io::Error::other(format!("{error:#}")))
        })?)
    }
}

/// The arguments of `fairlog export`.
#[derive(Args)]
pub struct ExportCommand {
    /// The store's folder, which no daemon may be writing. Without it, the daemon gives its own log
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A log in PostgreSQL, which daemons may be writing
    #[arg(long, value_name = "postgres://...", conflicts_with = "data")]
    log: Option<String>,
}

impl ExportCommand {
    /// Prints the log of a folder, of a database or of the daemon.
    pub fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        if let Some(dir) = self.data {
            backup::write(&*Log::open_read_only(&dir)?, None, &mut out)?;
        } else if let Some(url) = self.log {
            let mut database = Database::open(url.parse()?);
            let (format, head, records) = database.whole_log()?;
            backup::write_records(format, head, records, None, &mut out)?;
        } else {
            io::copy(&mut connection.client()?.export()?, &mut out)?;
        }
        Ok(out.flush()?)
    }
}
