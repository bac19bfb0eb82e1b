//! One of several daemons on a log in PostgreSQL. It follows until the leader falls silent, and leads until a commit fails.

use std::{
    fmt,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use super::{
    MAX_QUEUED_WRITES, StartError, WriteError,
    desk::WriterResources,
    writer::{Message, Writer},
};
use crate::{
    engine::Engine,
    model::Object,
    store::{
        Result, StoreError,
        postgres::{Address, HeadStatus},
        projections::Projections,
    },
};

const POLL: Duration = Duration::from_millis(100);
/// So many entries at once are a backlog, and are sealed without passing through sled.
const BULK: usize = 4096;

pub struct ReplicationConfig {
    pub database: Address,
    /// At which the other daemons reach this one.
    pub own_url: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReplicaRole {
    Leader,
    /// With the leader's term and address, while there is one.
    Follower(Option<(i64, String)>),
    /// It cannot reach the database.
    CutOff,
}

#[derive(Debug, Clone)]
pub struct ReplicaStatus {
    pub part: ReplicaRole,
    /// When it last knew that it had the whole log.
    pub checked: Instant,
}

impl fmt::Display for ReplicaRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leader => f.write_str("leads"),
            Self::Follower(Some((term, leader))) => write!(f, "follows {leader}, in term {term}"),
            Self::Follower(None) => f.write_str("waits for a leader"),
            Self::CutOff => f.write_str("is cut off from the database"),
        }
    }
}

/// Brings the copy up to the database's head.
pub(super) fn catch_up(desk: &mut WriterResources) -> Result<HeadStatus> {
    let mut look = desk.database.as_mut().ok_or(StoreError::Fenced)?.look()?;
    let mut keyring = look.keyring.take();
    while let Some(database) = &mut desk.database {
        let records = match database.records(desk.appender.log().head(), &look) {
            // A database that has lost events must not also cost the folder its tokens.
            Err(error @ (StoreError::Behind { .. } | StoreError::Diverged { .. })) => return Err(error),
            read => desk.keep(keyring.take()).and(read)?,
        };
        match records.len() {
            0 => break,
            1..BULK => desk.appender.append(&records)?,
            _ => desk.appender.append_sealed(&records)?,
        }
        desk.appender.maintain(true)?;
        desk.watchers.0.announce(records.iter().filter_map(|record| record.entry().ok()));
    }
    desk.clock.not_before(desk.appender.log().head().time);
    Ok(look)
}

/// `objects` are applied when it first leads, but for those that have changed since now. A failover must undo nothing.
pub(super) fn run(
    mut desk: WriterResources,
    projections: &Projections,
    own_url: &str,
    mut objects: Vec<Object>,
    inbox: &Receiver<Message>,
) -> Result<()> {
    let at_start = projections.peek(|state| state.shared_objects())?;
    while follow(&mut desk, own_url, inbox)? {
        let state = projections.peek(Clone::clone)?;
        objects.retain(|object| state.objects().get(&object.key) == at_start.get(&object.key));
        let mut writer = Writer::new(Engine::new(state), desk);
        let led = match writer.begin(Vec::new(), objects.clone()) {
            Err(StartError::Store(error)) => Err(error),
            begun => {
                begun.unwrap_or_else(|error| tracing::error!(%error, "it leads without them"));
                objects.clear();
                writer.run(inbox)
            }
        };
        let is_stopping = writer.is_stopping;
        // Those who wait for the writer learn from its end that their writes may or may not be in the log.
        desk = writer.into_desk();
        match led {
            Err(error @ (StoreError::Away { .. } | StoreError::Fenced)) if !is_stopping => {
                tracing::warn!(%error, "it drops its state, and resumes from the log")
            }
            led => {
                desk.database.iter_mut().for_each(|database| database.step_down());
                return led.and_then(|()| desk.appender.close());
            }
        }
        desk.stand(ReplicaRole::Follower(None), None);
    }
    desk.appender.close()
}

/// Returns true when it has won the lead, and false when it is told to stop.
fn follow(desk: &mut WriterResources, own_url: &str, inbox: &Receiver<Message>) -> Result<bool> {
    let mut waiting = Vec::<Message>::new();
    loop {
        let began = Instant::now();
        let looked = catch_up(desk).and_then(|look| match (look.leader.clone(), &mut desk.database) {
            (None, Some(database)) => Ok(if database.take_the_lead(&look, own_url)? {
                ReplicaRole::Leader
            } else {
                ReplicaRole::Follower(None)
            }),
            (leader, _) => Ok(ReplicaRole::Follower(leader.map(|leader| (look.term, leader)))),
        });
        let has_won = matches!(looked, Ok(ReplicaRole::Leader));
        match looked {
            // It leads only from its first commit on.
            Ok(ReplicaRole::Leader) => desk.stand(ReplicaRole::Follower(None), Some(began)),
            Ok(part) => desk.stand(part, Some(began)),
            Err(error @ StoreError::Away { .. }) => {
                if desk.standing.borrow().part != ReplicaRole::CutOff {
                    tracing::warn!(%error, "writes are refused, and reads go on");
                }
                desk.stand(ReplicaRole::CutOff, None);
            }
            Err(error) => return Err(error),
        }
        waiting.drain(..).filter_map(Message::into_reply).for_each(|reply| _ = reply.send(Err(WriteError::NotLeader)));
        if has_won {
            return Ok(true);
        }
        desk.appender.maintain(true)?;
        match inbox.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) => {}
            first => waiting
                .extend([first.unwrap_or(Message::Stop)].into_iter().chain(inbox.try_iter().take(MAX_QUEUED_WRITES))),
        }
        if waiting.iter().any(|message| matches!(message, Message::Stop)) {
            return Ok(false);
        }
    }
}
