//! `fairlog events` and `preemptions`.

use std::{thread, time::Duration};

use anyhow::Result;
use clap::Args;

use crate::{
    api::{EventView, EventsQuery, ListOrder, Page, PreemptionsQuery, When},
    cli::{
        flags::{DEFAULT_ROWS, comma_separated, parse_field},
        output::{OutputFlag, note},
        text,
    },
    client::{Client, Received, Unavailable},
};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// The part of the log to list.
#[derive(Args)]
struct LogRangeFlags {
    /// The first moment: a time, a sequence number, or a span such as '2h ago'
    #[arg(long, value_name = "WHEN", alias = "since")]
    from: Option<When>,
    /// The last moment
    #[arg(long, value_name = "WHEN", visible_alias = "at")]
    to: Option<When>,
    /// The most to list [default: all from --from, or else the last 50]
    #[arg(long)]
    limit: Option<usize>,
}

/// The arguments of `fairlog preemptions`.
#[derive(Args)]
pub struct PreemptionsCommand {
    #[command(flatten)]
    range: LogRangeFlags,
    /// The ClusterQueue of the victim
    #[arg(short, long)]
    queue: Option<String>,
    /// The ClusterQueue of the preemptor
    #[arg(long, value_name = "QUEUE")]
    by_queue: Option<String>,
    /// The victim, as NAMESPACE/NAME
    #[arg(long)]
    workload: Option<String>,
    /// The preemptor, as NAMESPACE/NAME
    #[arg(long, value_name = "WORKLOAD")]
    by: Option<String>,
    /// InClusterQueue, InCohortReclamation, InCohortReclaimWhileBorrowing or InCohortFairSharing
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    output: OutputFlag,
}

impl PreemptionsCommand {
    /// Prints the preemptions from `--from` on, or else the latest. Either way the oldest comes first.
    pub fn run(self, client: &Client) -> Result<()> {
        let mut query = PreemptionsQuery {
            from: self.range.from,
            to: self.range.to,
            queue: self.queue,
            by_queue: self.by_queue,
            workload: self.workload,
            by: self.by,
            reason: parse_field("reason", self.reason.as_deref())?,
            limit: self.range.limit,
            ..PreemptionsQuery::default()
        };
        let page = if query.from.is_some() {
            client.preemptions(query)?
        } else {
            query.order = Some(ListOrder::Newest);
            query.limit = query.limit.or(Some(DEFAULT_ROWS));
            client.preemptions(query)?.reversed()?
        };
        self.output.format.show_page(&page, |page| text::events::preemptions(&page.items))
    }
}

/// The arguments of `fairlog events`.
#[derive(Args)]
pub struct EventsCommand {
    #[command(flatten)]
    range: LogRangeFlags,
    /// Only events after this one
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// Only these types, such as WorkloadPreempted,ObjectApplied
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<String>,
    /// Only those of this workload, as NAMESPACE/NAME
    #[arg(long)]
    workload: Option<String>,
    /// Only those of this object, as KIND/NAME
    #[arg(long)]
    object: Option<String>,
    /// Go on as new events come, also across restarts of the daemon. With -o json, one line an event
    #[arg(short, long, conflicts_with = "to")]
    follow: bool,
    #[command(flatten)]
    output: OutputFlag,
}

impl EventsCommand {
    /// Prints the events, and with `--follow` all later ones too.
    pub fn run(self, client: &Client) -> Result<()> {
        let filter = EventsQuery {
            after: self.after,
            types: comma_separated(&self.types),
            workload: self.workload.clone(),
            object: parse_field("object", self.object.as_deref())?,
            ..EventsQuery::default()
        };
        let page = self.list(client, filter.clone())?;
        if !self.follow {
            return self.output.format.show_page(&page, |page| text::events::list(&page.items));
        }
        let after = page.seq().map(|seq| seq.0).max(self.after);
        for event in page.into_items()? {
            self.output.format.show_line(&event, text::events::line)?;
        }
        self.follow(client, EventsQuery { after, ..filter })
    }

    /// The events from `--from` or `--after` on, or else the latest. Either way the oldest comes first.
    fn list(&self, client: &Client, filter: EventsQuery) -> Result<Received<Page<EventView>>> {
        let mut query =
            EventsQuery { from: self.range.from.clone(), to: self.range.to.clone(), limit: self.range.limit, ..filter };
        if query.from.is_some() || query.after.is_some() {
            return client.events(query);
        }
        query.order = Some(ListOrder::Newest);
        query.limit = query.limit.or(Some(DEFAULT_ROWS));
        client.events(query)?.reversed()
    }

    /// Prints events as they come. Whenever the daemon has been away, it resumes after the last event that it saw.
    fn follow(&self, client: &Client, mut query: EventsQuery) -> Result<()> {
        let mut is_waiting = false;
        loop {
            // A stream ends without a reason, so only the next call tells an absent daemon from a revoked token.
            let events = match client.follow_events(&query) {
                Err(error) if error.is::<Unavailable>() => {
                    if !is_waiting {
                        note("note", "the daemon has gone; waiting for it to come back");
                    }
                    is_waiting = true;
                    thread::sleep(RECONNECT_PAUSE);
                    continue;
                }
                answer => answer?,
            };
            is_waiting = false;
            for event in events {
                if let Some(seq) = event.seq() {
                    query.after = Some(seq.0);
                }
                self.output.format.show_line(&event, text::events::line)?;
            }
        }
    }
}
