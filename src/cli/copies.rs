//! `fairlog backup`, `restore`, `export`, `import` and `salvage`.

use std::{
    io::{self, BufWriter, Write},
    ops::RangeInclusive,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{
    client::{Connection, Query},
    files,
    output::{note, say},
};
use crate::{
    model::Seq,
    render::words::{count, listed},
    store::{
        BulkLoader, Keyring,
        export::{self, Header},
        format::Record,
        log::{Log, salvage},
        postgres::{self, Address, Database},
        write_whole,
    },
};

/// A store was made, and lacks something.
const INCOMPLETE: u8 = 3;

type Fill = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()>>;

fn read(path: &Path, each: impl FnMut(Record) -> crate::store::Result<()>) -> Result<Header> {
    let read = || -> Result<Header> { Ok(export::read(&mut files::unpacked(files::open(path)?)?, each)?) };
    read().with_context(|| path.display().to_string())
}

fn contents(Header { events, chain, tokens, .. }: &Header) -> String {
    let tokens =
        tokens.as_ref().map(|tokens| format!(" and {}", count(tokens.0.len(), "named token"))).unwrap_or_default();
    format!("{}{tokens}.\nHead: {events}:{chain}", count(*events as usize, "event"))
}

#[derive(Args)]
pub struct Backup {
    /// The file to write, which is gzipped. An earlier one is replaced only by a whole backup
    file: PathBuf,
    /// The store's folder, which no daemon may be writing. Without it, the daemon gives its own log
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl Backup {
    pub fn run(self, connection: &Connection) -> Result<()> {
        ensure!(
            self.file != Path::new("-"),
            "a backup is read back and checked, so it needs a file; `fairlog export` prints the log"
        );
        let write: Fill = match &self.data {
            Some(dir) => {
                let (log, tokens) = (Log::open_read_only(dir)?, Keyring::load(dir)?);
                Box::new(move |file| export::backup(&log, tokens, file))
            }
            None => {
                let mut download = connection.connect()?.download("/v1/backup", &Query::default())?;
                Box::new(move |file| io::copy(&mut download, file).map(drop))
            }
        };
        let header = write_whole(&self.file, true, |file, draft| {
            write(file).and_then(|()| file.flush())?;
            read(draft, |_| Ok(())).map_err(|error| io::Error::other(format!("{error:#}")))
        })?;
        say(format!("Saved and checked {}", contents(&header)))
    }
}

#[derive(Args)]
pub struct Export {
    /// The store's folder, which no daemon may be writing. Without it, the daemon gives its own log
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A log in PostgreSQL, which daemons may be writing
    #[arg(long, value_name = "postgres://...", conflicts_with = "data")]
    log: Option<String>,
}

impl Export {
    pub fn run(self, connection: &Connection) -> Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        match (self.data, self.log) {
            (Some(dir), _) => export::write(&*Log::open_read_only(&dir)?, None, &mut out)?,
            (_, Some(url)) => {
                let mut database = Database::open(url.parse()?);
                let (format, head, records) = database.whole_log()?;
                export::write_records(format, head, records, None, &mut out)?;
            }
            _ => _ = io::copy(&mut connection.connect()?.download("/v1/export", &Query::default())?, &mut out)?,
        }
        Ok(out.flush()?)
    }
}

#[derive(Args)]
pub struct Import {
    /// What `backup` wrote for `restore`, or what `export` wrote for `import`; - is standard input
    file: PathBuf,
    /// A new folder for the store
    #[arg(long, value_name = "DIR", required_unless_present = "log")]
    data: Option<PathBuf>,
    /// An empty PostgreSQL database, in place of a folder
    #[arg(long, value_name = "postgres://...", conflicts_with = "data")]
    log: Option<String>,
}

impl Import {
    /// Only `restore` takes a backup's tokens along.
    pub fn run(self, with_tokens: bool) -> Result<()> {
        let load = |add: &mut dyn FnMut(Record) -> crate::store::Result<()>| {
            let header = read(&self.file, add)?;
            ensure!(
                header.tokens.is_some() || !with_tokens,
                "this is an export, which has no tokens; use `fairlog import`"
            );
            if !with_tokens && header.tokens.as_ref().is_some_and(|tokens| !tokens.0.is_empty()) {
                note("warning", "this backup's named tokens are left out; `fairlog restore` takes them along");
            }
            let header = Header { tokens: header.tokens.filter(|_| with_tokens), ..header };
            Ok((contents(&header), header.tokens.unwrap_or_default()))
        };
        let Some(dir) = self.data else {
            let address: Address = self.log.unwrap_or_default().parse()?;
            let mut database = postgres::Import::begin(address.clone())?;
            let (contents, keyring) = load(&mut |record| database.add(record))?;
            database.finish(&keyring)?;
            return say(format!("Now {address} holds {contents}"));
        };
        let mut store = BulkLoader::new(&dir)?;
        let (contents, keyring) = load(&mut |record| store.add(record))?;
        store.keep_tokens(&keyring)?;
        store.finish()?;
        say(format!("{} now holds {contents}", dir.display()))
    }
}

#[derive(Args)]
pub struct Salvage {
    /// The damaged store. It is only read
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// A new folder for what is intact
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
}

impl Salvage {
    pub fn run(self) -> Result<ExitCode> {
        let it = salvage(&self.data, &self.into)?;
        let ranges = |ranges: &[RangeInclusive<Seq>]| {
            listed(ranges.iter().map(|range| format!("{} to {}", range.start(), range.end())))
        };
        let mut lines: Vec<String> = it.damage.iter().map(|damage| format!("Found: {damage}.")).collect();
        lines.push(match it.head.seq {
            Seq(0) => format!("{} holds no events.", self.into.display()),
            last => format!("{} holds events 1 to {last}, up to {}.", self.into.display(), it.head.time),
        });
        lines.push(match (it.missing.is_empty(), it.knows_end) {
            (true, true) => "No event is missing.".into(),
            (true, false) => {
                "No event is known to be missing, but without the head marker the end cannot be vouched for.".into()
            }
            (false, _) => format!("Missing: events {}.", ranges(&it.missing)),
        });
        lines.extend(it.unlinked.map(|(path, stretches)| {
            format!(
                "Events {} are intact but follow a gap, so they are only in {}.",
                ranges(&stretches),
                path.display()
            )
        }));
        say(lines.join("\n"))?;
        Ok(if it.missing.is_empty() && it.knows_end { ExitCode::SUCCESS } else { INCOMPLETE.into() })
    }
}
