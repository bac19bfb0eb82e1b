//! The writer thread of a daemon that shares its log in PostgreSQL with others.
//!
//! A replica follows until the leader falls silent and it wins the lead. It then leads until a commit fails.

use std::{
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::{
    MAX_QUEUED_WRITES, ReplicaRole, StartError, WriteError,
    activity::WriterActivity,
    writer::{HEARTBEAT_INTERVAL, Writer, WriterRequest, WriterResources},
};
use crate::{
    engine::Engine,
    model::LogMode,
    model::Object,
    store::{
        Result, StoreError,
        postgres::{Database, HeadStatus},
        projections::Projections,
    },
};

/// How often an idle follower asks the database for new entries.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// This many entries at once are a backlog, and are sealed without passing through sled.
const BACKLOG_ENTRIES: usize = 4096;

/// Why a replica has ceased to follow.
#[derive(PartialEq)]
enum FollowerExit {
    WonLead,
    ToldToStop,
}

/// Follows and leads by turns, until the daemon is told to stop or its store fails.
///
/// `objects` are applied when this replica first leads. Those that have changed in the log since the replica started
/// are left out, because a failover must undo nothing.
pub(super) fn run(
    mut resources: WriterResources,
    projections: &Projections,
    mode: LogMode,
    own_url: &str,
    mut objects: Vec<Object>,
    inbox: &Receiver<WriterRequest>,
) -> Result<()> {
    let objects_at_start = projections.peek(|state| state.shared_objects())?;
    while follow(&mut resources, own_url, inbox)? == FollowerExit::WonLead {
        let state = projections.peek(Clone::clone)?;
        objects.retain(|object| state.objects().get(&object.key) == objects_at_start.get(&object.key));
        let database = resources.database.as_ref().ok_or(StoreError::Fenced)?.with_own_connection();
        let activity = resources.activity.clone();
        let mut writer = Writer::new(Engine::in_mode(state, mode), resources);
        let outcome = thread::scope(|scope| {
            // Dropped when the term ends, which ends the other thread.
            let (_in_term, term_ended) = crossbeam_channel::unbounded();
            scope.spawn(|| keep_the_lead_while_deciding(database, &activity, term_ended));
            lead(&mut writer, &mut objects, inbox)
        });
        let is_stopping = writer.is_stopping();
        // This drops the unsent replies, which tells their callers that their writes may or may not be in the log.
        resources = writer.into_resources();
        match outcome {
            Err(error @ (StoreError::Unavailable { .. } | StoreError::Fenced)) if !is_stopping => {
                tracing::warn!(%error, "it drops its state, and resumes from the log");
                resources.publish_role(ReplicaRole::Follower(None), None);
            }
            outcome => {
                if let Some(database) = &mut resources.database {
                    database.step_down();
                }
                outcome?;
                break;
            }
        }
    }
    resources.appender.close()
}

/// Runs the writer for one term. Empties `objects` once they have been applied or refused.
fn lead(writer: &mut Writer, objects: &mut Vec<Object>, inbox: &Receiver<WriterRequest>) -> Result<()> {
    match writer.log_start(Vec::new(), objects.clone()) {
        Ok(()) => {}
        Err(StartError::Store(error)) => return Err(error),
        Err(error) => tracing::error!(%error, "it leads without them"),
    }
    objects.clear();
    writer.run(inbox)
}

/// Sends the heartbeats that the writer cannot send during a long decision.
///
/// A successor would only begin the same decision again. A writer that waits for its disk is left to be replaced.
fn keep_the_lead_while_deciding(mut database: Database, activity: &WriterActivity, term_ended: Receiver<()>) {
    while term_ended.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if activity.is_deciding()
            && activity.busy_for() >= HEARTBEAT_INTERVAL
            && let Err(error) = database.keep_the_lead()
        {
            tracing::warn!(%error, "a heartbeat failed during a long decision");
        }
    }
}

/// Copies the leader's entries, and refuses all requests.
///
/// A request is refused only after a poll that began once it had arrived. `Daemon::wait_for_shared_log` relies on that.
fn follow(resources: &mut WriterResources, own_url: &str, inbox: &Receiver<WriterRequest>) -> Result<FollowerExit> {
    let mut requests = Vec::<WriterRequest>::new();
    loop {
        let has_won = poll_database(resources, own_url)?;
        for request in requests.drain(..) {
            request.refuse(WriteError::NotLeader);
        }
        if has_won {
            return Ok(FollowerExit::WonLead);
        }
        resources.appender.maintain()?;
        match inbox.recv_timeout(POLL_INTERVAL) {
            Ok(first) => {
                requests.push(first);
                requests.extend(inbox.try_iter().take(MAX_QUEUED_WRITES));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(FollowerExit::ToldToStop),
        }
        if requests.iter().any(|request| matches!(request, WriterRequest::Stop)) {
            return Ok(FollowerExit::ToldToStop);
        }
    }
}

/// Catches up, and publishes the role that results. Returns whether this replica has won the lead.
fn poll_database(resources: &mut WriterResources, own_url: &str) -> Result<bool> {
    let began = Instant::now();
    match catch_up_and_campaign(resources, own_url) {
        Ok(ReplicaRole::Leader) => {
            // The winner shows itself as the leader only from its first commit on.
            resources.publish_role(ReplicaRole::Follower(None), Some(began));
            return Ok(true);
        }
        Ok(role) => resources.publish_role(role, Some(began)),
        Err(error @ StoreError::Unavailable { .. }) => {
            if resources.replica_status.borrow().role != ReplicaRole::CutOff {
                tracing::warn!(%error, "writes are refused, and reads go on");
            }
            resources.publish_role(ReplicaRole::CutOff, None);
        }
        Err(error) => return Err(error),
    }
    Ok(false)
}

/// Copies the new entries, and tries to take the lead if nobody has it.
fn catch_up_and_campaign(resources: &mut WriterResources, own_url: &str) -> Result<ReplicaRole> {
    let head = copy_new_entries(resources)?;
    if let Some(leader) = head.leader {
        return Ok(ReplicaRole::Follower(Some((head.term, leader))));
    }
    if let Some(database) = &mut resources.database
        && database.take_the_lead(&head, own_url)?
    {
        return Ok(ReplicaRole::Leader);
    }
    Ok(ReplicaRole::Follower(None))
}

/// Brings the local copy of the log and of the tokens up to the database's head, which it returns.
pub(super) fn copy_new_entries(resources: &mut WriterResources) -> Result<HeadStatus> {
    let mut head = resources.database.as_mut().ok_or(StoreError::Fenced)?.head_status()?;
    let mut new_keyring = head.keyring.take();
    while let Some(database) = &mut resources.database {
        let fetched = database.records(resources.appender.log().head(), &head);
        // A database that has lost events must not also cost the folder its tokens.
        let has_lost_events = matches!(fetched, Err(StoreError::Behind { .. } | StoreError::Diverged { .. }));
        if !has_lost_events && let Some(keyring) = new_keyring.take() {
            resources.install_keyring(keyring)?;
        }
        let records = fetched?;
        match records.len() {
            0 => break,
            1..BACKLOG_ENTRIES => resources.appender.append(&records)?,
            _ => resources.appender.append_sealed(&records)?,
        }
        resources.appender.maintain()?;
        resources.watchers.notify(records.iter().filter_map(|record| record.entry().ok()));
    }
    resources.clock.advance_to(resources.appender.log().head().time);
    Ok(head)
}
