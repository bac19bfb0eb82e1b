//! `fairlog restore` and `import`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::backup::{describe_contents, read_records};
use crate::{
    cli::output::{note, say},
    store::{
        BulkLoader,
        backup::ExportHeader,
        format::EntryRecord,
        postgres::{self, DatabaseAddress},
    },
};

/// The arguments of `fairlog restore` and `fairlog import`.
#[derive(Args)]
pub struct RestoreCommand {
    /// What `backup` wrote for `restore`, or what `export` wrote for `import`; - is standard input
    file: PathBuf,
    /// A new folder for the store
    #[arg(long, value_name = "DIR", required_unless_present = "log")]
    data: Option<PathBuf>,
    /// An empty PostgreSQL database, in place of a folder
    #[arg(long, value_name = "postgres://...", conflicts_with = "data")]
    log: Option<String>,
}

/// What becomes of the named tokens in a backup.
#[derive(Clone, Copy)]
pub enum NamedTokens {
    /// They go into the new store, as with `restore`.
    Keep,
    /// They are left out, as with `import`.
    LeaveOut,
}

impl RestoreCommand {
    /// Makes a store in a folder or a database, and prints what it holds.
    pub fn run(self, tokens: NamedTokens) -> Result<()> {
        if let Some(dir) = &self.data {
            let mut store = BulkLoader::new(dir)?;
            let header = self.load(tokens, |record| store.add(record))?;
            let contents = describe_contents(&header);
            store.keep_tokens(&header.tokens.unwrap_or_default())?;
            store.finish()?;
            say(format!("{} now holds {contents}", dir.display()))
        } else {
            let address: DatabaseAddress = self.log.as_deref().unwrap_or_default().parse()?;
            let mut database = postgres::DatabaseImport::begin(address.clone())?;
            let header = self.load(tokens, |record| database.add(record))?;
            let contents = describe_contents(&header);
            database.finish(&header.tokens.unwrap_or_default())?;
            say(format!("Now {address} holds {contents}"))
        }
    }

    /// Passes on each record of the file, and gives its header with only the tokens to keep.
    fn load(
        &self,
        tokens: NamedTokens,
        add: impl FnMut(EntryRecord) -> crate::store::Result<()>,
    ) -> Result<ExportHeader> {
        let mut header = read_records(&self.file, add)?;
        match tokens {
            NamedTokens::Keep => {
                ensure!(header.tokens.is_some(), "this is an export, which has no tokens; use `fairlog import`");
            }
            NamedTokens::LeaveOut => {
                if header.tokens.take().is_some_and(|tokens| !tokens.0.is_empty()) {
                    note("warning", "this backup's named tokens are left out; `fairlog restore` takes them along");
                }
            }
        }
        Ok(header)
    }
}
