//! `fairlog run`.

mod contact;
mod group;
mod members;
mod turns;

use std::{ffi::OsString, path::Path, process::ExitCode, sync::mpsc};

use anyhow::Result;
use clap::Args;
pub use group::guard;
use serde_json::json;
use turns::Runner;
use uuid::Uuid;

use super::{
    client::{Connection, Query},
    output::{Shown, note},
    workloads::{Traits, key, pair, path},
};
use crate::model::{Millis, lease_with_margin};

/// As `timeout` and `docker run` have it, so that it is not taken for the command's.
const OWN_FAILURE: u8 = 125;

#[derive(Args)]
pub struct Run {
    /// A LocalQueue of the namespace
    #[arg(short, long)]
    queue: String,
    /// What the command needs, such as nvidia.com/gpu=2,cpu=8
    #[arg(short, long = "request", value_name = "RESOURCE=AMOUNT", value_delimiter = ',', value_parser = pair, required = true)]
    requests: Vec<(String, String)>,
    /// The workload's name. Otherwise it is the program's, with a random ending
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    traits: Traits,
    /// How long the command has between SIGTERM and SIGKILL
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    grace_period: Millis,
    /// How long the command may run while no daemon answers
    #[arg(long, value_name = "DURATION", default_value = "20s")]
    lease: Millis,
    /// Once it has been stopped, exit with status 75 in place of waiting for another turn
    #[arg(long)]
    no_requeue: bool,
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, connection: &Connection) -> ExitCode {
        self.until_it_ends(connection)
            .inspect_err(|error| note("error", format!("{error:#}")))
            .unwrap_or(OWN_FAILURE)
            .into()
    }

    fn until_it_ends(self, connection: &Connection) -> Result<u8> {
        let (client, uid, (tell, news)) = (connection.connect()?, Uuid::new_v4(), mpsc::channel());
        let key = key(&self.name.unwrap_or_else(|| name_for(&self.command[0], uid)), self.traits.namespace.as_deref())?;
        // A command that is cut off hears of no preemption. So its quota must stay until its lease has stopped it.
        let kept = self.grace_period.max(Millis(lease_with_margin(self.lease.min(Millis::DAY)).as_millis() as i64));
        let mut body = self.traits.body(&key, &self.queue, self.requests)?;
        (body["uid"], body["lease"], body["gracePeriod"]) = (json!(uid), json!(self.lease), json!(kept));

        let (path, own) = (path(&key), Query::default().with("uid", Some(uid)));
        let [lease, grace, kept] = [self.lease, self.grace_period, kept].map(Millis::duration);
        let runner =
            Runner { client, path, own, lease, grace, kept, news, command: self.command, requeue: !self.no_requeue };
        let workload = runner.submit(&body)?;
        contact::hear_signals(tell.clone())?;
        // Such a wait would have no end. A queue that is there, and only stopped, is worth waiting for.
        if workload["neverFits"].is_string() && (workload["withheld"].is_null() || workload["clusterQueue"].is_null()) {
            runner.finish("Deleted")?;
            anyhow::bail!("{key} can never start: {}", workload["neverFits"].text());
        }
        contact::keep_renewing(&runner.client, &runner.path, &runner.own, lease, tell);
        runner.take_turns()
    }
}

fn name_for(program: &OsString, uid: Uuid) -> String {
    let program = Path::new(program).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = program.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let ending = &uid.simple().to_string()[..8];
    words.take(4).map(|word| &word[..word.len().min(20)]).chain([ending]).collect::<Vec<_>>().join("-")
}
