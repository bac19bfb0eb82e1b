//! Carries out each kind of request, in memory. Nothing here touches the store.

use std::sync::Arc;

use super::{
    Applied, PoolView, TokenChange, WorkloadChange, WorkloadReceipt, WorkloadView, Writer, WriterRequest,
    leases::is_owner_absent, limits::check_pending_limit, request::HeldReply,
};
use crate::{
    daemon::WriteError,
    engine::{Command, ObjectChanges, ObservedEvents, Origin, Refusal, WorkloadTarget},
    model::{LevelDemands, Outcome, PoolName, Submission, WorkloadKey},
    review,
    store::Keyring,
};

impl Writer {
    /// Carries a request out in memory, and returns its reply. Only `Stop` has none.
    pub(super) fn handle(&mut self, request: WriterRequest) -> Option<HeldReply> {
        let room = if self.disk.has_room_for_writes() { Ok(()) } else { Err(WriteError::DiskFull) };
        Some(match request {
            WriterRequest::Submit { origin, submission, reply } => {
                HeldReply::Workload(reply, room.and_then(|()| self.submit(&origin, submission)))
            }
            WriterRequest::ChangeWorkload { origin, target, change, reply } => {
                HeldReply::Workload(reply, room.and_then(|()| self.change_workload(&origin, target, change)))
            }
            WriterRequest::Cancel { origin, targets, reply } => {
                HeldReply::Workloads(reply, room.and_then(|()| self.cancel(&origin, targets)))
            }
            WriterRequest::ChangeObjects { origin, change, reply } => {
                HeldReply::Objects(reply, room.and_then(|()| self.change_objects(&origin, change)))
            }
            WriterRequest::SamplePool { origin, pool, demands, reply } => {
                HeldReply::Pool(reply, room.and_then(|()| self.sample_pool(&origin, pool, demands)))
            }
            WriterRequest::Observe { events, reply } => HeldReply::Empty(reply, room.map(|()| self.observe(events))),
            WriterRequest::ScheduleHandedOverTrees { reply } => {
                HeldReply::Empty(reply, room.map(|()| self.schedule_handed_over_trees()))
            }
            WriterRequest::ChangeTokens { origin, change, reply } => {
                HeldReply::Empty(reply, self.change_tokens(&origin, change))
            }
            WriterRequest::RenewLease { target, reply } => HeldReply::Renewal(reply, self.renew_lease(target)),
            // Like any reply, this one is sent only after a commit, which only the leader can make.
            WriterRequest::ConfirmLeadership { reply } => HeldReply::Empty(reply, Ok(())),
            WriterRequest::Stop => {
                self.is_stopping = true;
                return None;
            }
        })
    }

    fn submit(&mut self, origin: &Origin, submission: Arc<Submission>) -> Result<WorkloadReceipt, WriteError> {
        let now = self.fire_timers_before_request();
        if self.finished_uids.contains(&submission.uid) {
            return Err(WriteError::UidJustFinished);
        }
        check_pending_limit(self.engine.state(), &submission, self.resources.max_pending_per_queue)?;
        let key = submission.key.clone();
        let is_new = self.engine.state().workload(&key).is_none();
        if is_new {
            self.namespace_memory.check(&submission)?;
        }
        let changed = self.decide(now, origin, vec![Command::Submit(submission)])?;
        let state = self.engine.state();
        let workload = state.workload(&key).ok_or(Refusal::UnknownWorkload(key))?;
        if is_new {
            self.namespace_memory.add(&workload.submission);
        }
        let view = WorkloadView {
            never_fits_because: review::never_fits(state, workload),
            ..review::workload_view(state, workload)
        };
        Ok(WorkloadReceipt { view, changed })
    }

    fn change_workload(
        &mut self,
        origin: &Origin,
        target: WorkloadTarget,
        change: WorkloadChange,
    ) -> Result<WorkloadReceipt, WriteError> {
        let now = self.fire_timers_before_request();
        let key = target.key.clone();
        // A workload that finishes leaves the state, so its last view must be made beforehand.
        let outcome = match change {
            WorkloadChange::Finish(outcome) => Some(outcome),
            _ => self.engine.state().workload(&key).and_then(|workload| workload.ends_as),
        };
        let final_view = outcome.and_then(|outcome| Some(self.live_view(&key)?.ended(outcome, now)));
        let changed = self.decide(now, origin, change.into_commands(target, now))?;
        let view = self.live_view(&key).or(final_view).ok_or(Refusal::UnknownWorkload(key))?;
        Ok(WorkloadReceipt { view, changed })
    }

    /// Cancels those of some workloads that are still live, in one entry.
    fn cancel(&mut self, origin: &Origin, targets: Vec<WorkloadTarget>) -> Result<Vec<WorkloadView>, WriteError> {
        let now = self.fire_timers_before_request();
        let live = targets.into_iter().filter_map(|target| {
            let view = self.live_view(&target.key).filter(|view| target.uid.is_none_or(|uid| uid == view.uid))?;
            Some((Command::Cancel(target), view))
        });
        let (commands, before): (Vec<Command>, Vec<WorkloadView>) = live.unzip();
        self.decide(now, origin, commands)?;
        let after =
            |view: WorkloadView| self.live_view(&view.workload).unwrap_or_else(|| view.ended(Outcome::Cancelled, now));
        Ok(before.into_iter().map(after).collect())
    }

    fn change_objects(&mut self, origin: &Origin, change: ObjectChanges) -> Result<Applied, WriteError> {
        let now = self.fire_timers_before_request();
        let named = change.apply.iter().map(|object| object.key.clone()).collect();
        let objects_before = self.engine.state().shared_objects();
        let changed = self.decide(now, origin, vec![Command::ChangeObjects(change)])?;
        let entry = if changed { self.uncommitted_entries.last() } else { None };
        Ok(review::applied(named, &objects_before, entry, self.engine.state()))
    }

    fn sample_pool(&mut self, origin: &Origin, pool: PoolName, demands: LevelDemands) -> Result<PoolView, WriteError> {
        let now = self.fire_timers_before_request();
        self.decide(now, origin, vec![Command::SampleDemand { pool: pool.clone(), demands }])?;
        Ok(review::pool_view(self.engine.state(), &pool).ok_or(Refusal::UnknownPool(pool))?)
    }

    pub(super) fn observe(&mut self, observations: Vec<ObservedEvents>) {
        let now = self.resources.clock.now();
        self.engine.schedule_handed_over_trees(false);
        for events in observations {
            self.uncommitted_entries.extend(self.engine.observe(now, events));
        }
    }

    fn schedule_handed_over_trees(&mut self) {
        self.engine.schedule_handed_over_trees(true);
        let now = self.fire_timers_before_request();
        self.resume_scheduling(now);
    }

    fn change_tokens(&mut self, origin: &Origin, change: TokenChange) -> Result<(), WriteError> {
        // A leaked token can be revoked even while ordinary writes are refused for want of room.
        if !self.disk.has_room_for_timers() {
            return Err(WriteError::DiskFull);
        }
        let mut keyring = match &self.uncommitted_keyring {
            Some(keyring) => keyring.clone(),
            None => Keyring::clone(&self.resources.keyring.borrow()),
        };
        let event = change.apply_to(&mut keyring)?;
        let now = self.fire_timers_before_request();
        self.decide(now, origin, vec![Command::LogEvents(vec![event])])?;
        self.uncommitted_keyring = Some(keyring);
        Ok(())
    }

    fn renew_lease(&mut self, WorkloadTarget { key, uid, .. }: WorkloadTarget) -> Result<WorkloadView, WriteError> {
        let state = self.engine.state();
        let workload = state.workload(&key).filter(|workload| uid.is_none_or(|uid| uid == workload.submission.uid));
        let workload = workload.ok_or_else(|| Refusal::UnknownWorkload(key.clone()))?;
        self.leases.renew(&workload.submission, self.lease_clock.now());
        if is_owner_absent(workload) {
            if !self.disk.has_room_for_timers() {
                return Err(WriteError::DiskFull);
            }
            let now = self.fire_timers_before_request();
            self.decide(now, &Origin::fairlog(), vec![Command::Withhold { target: key.clone().into(), reason: None }])?;
        }
        Ok(self.live_view(&key).ok_or(Refusal::UnknownWorkload(key))?)
    }

    fn live_view(&self, key: &WorkloadKey) -> Option<WorkloadView> {
        let state = self.engine.state();
        state.workload(key).map(|workload| review::workload_view(state, workload))
    }
}
