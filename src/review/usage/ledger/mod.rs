//! Adds up who got what over a span of entries. Reports on a real log and on a simulated one are both made here.

mod fairness;
mod pools;
mod row;
mod rows;

use std::sync::Arc;

use fairness::{DemandKind, Fairness};
use row::{AdmittedAfterWait, RowQuota, integrate};
use rows::{RowId, Rows};
use rustc_hash::FxHashMap;

use super::{cost::PreemptionCost, dimension::Dimension, outages::UnheardEnd};
use crate::{
    api::{PoolOutcomes, UsageRow},
    model::{
        Admission, CohortName, Entry, Event, Millis, Outcome, Phase, QueueName, QuotaNodeKey, Seq, Submission, Time,
    },
    state::{PhaseChange, State, Transition, UnsavedWork, WideAmount, WorkloadStatus},
};

/// Follows the entries of a span, and adds up hours, waits and preemptions by some dimensions.
pub struct Ledger {
    cost: PreemptionCost,
    from: Time,
    now: Time,
    /// The live workloads, by the event that submitted each.
    workloads: FxHashMap<Seq, LedgerWorkload>,
    rows: Rows,
    fairness: Fairness,
    pools: PoolOutcomes,
}

/// What a ledger added up over its span.
#[derive(Debug, Clone, PartialEq)]
pub struct LedgerReport {
    /// The start of the span.
    pub from: Time,
    /// The end of the span.
    pub to: Time,
    /// A row for each combination of values in the ledger's dimensions.
    pub items: Vec<UsageRow>,
    /// The whole cluster.
    pub total: UsageRow,
    /// What the levels of concurrency pools wanted and got.
    pub pools: PoolOutcomes,
}

/// What the ledger knows of a live workload.
struct LedgerWorkload {
    submission: Arc<Submission>,
    submitted_at: Time,
    has_started: bool,
    row: RowId,
    /// Present while the workload holds quota.
    holding: Option<HeldQuota>,
    /// When its command ended, if the log has yet to follow.
    ended_unheard: Option<Time>,
    /// When the workload last became Pending.
    pending_since: Time,
    /// The queue whose demand the workload counts in while it waits.
    waits_in: Option<QueueName>,
}

struct HeldQuota {
    admission: Arc<Admission>,
    since: Time,
    is_preempted: bool,
    /// Since when the hours have been those of a wait for admission checks, if they are.
    only_reserved_since: Option<Time>,
}

impl Ledger {
    /// Begins at `from`, when the state was as given.
    pub fn new(state: &State, from: Time, by: Vec<Dimension>, cost: PreemptionCost) -> Self {
        let mut ledger = Self {
            cost,
            from,
            now: from,
            workloads: FxHashMap::default(),
            rows: Rows::new(by),
            fairness: Fairness::new(from),
            pools: PoolOutcomes::new(),
        };
        for workload in state.workloads().iter() {
            let is_preempted =
                matches!(workload.status, WorkloadStatus::Stopping { .. }) && workload.preempted_by.is_some();
            let holding = workload.held().map(|admission| HeldQuota {
                admission: admission.clone(),
                since: workload.since,
                is_preempted,
                only_reserved_since: workload.reported_wait.is_some().then_some(from),
            });
            if let Some(held) = &holding {
                ledger.change_used_demand(&held.admission, 1);
            }
            let known = LedgerWorkload {
                submission: workload.submission.clone(),
                submitted_at: workload.submitted_at,
                has_started: workload.attempt > 0,
                row: RowId::TOTAL,
                holding,
                ended_unheard: None,
                pending_since: workload.since,
                waits_in: None,
            };
            ledger.workloads.insert(workload.submitted_seq, known);
        }
        ledger.assign_rows(state);
        ledger
    }

    /// Takes in an entry, with the changes of phase that it made and the state after it.
    pub fn observe(&mut self, entry: &Entry, transitions: &[Transition], state: &State) {
        self.now = entry.time.max(self.from);
        if entry.events.iter().any(|(_, event)| event.object().is_some()) {
            self.assign_rows(state);
        }
        for transition in transitions {
            self.follow(transition, state);
        }
        for (_, event) in &entry.events {
            if let Event::UsageSampled(_) = event {
                self.fairness.close_interval(self.now, state);
            } else if let Event::DemandSampled { pool, .. } = event
                && let Some(after) = state.pools().get(pool)
            {
                pools::add_sample(&mut self.pools, pool, after);
            } else if let Event::WorkloadUpdated { workload, .. }
            | Event::WorkloadWithheld { workload, .. }
            | Event::WaitReported { workload, .. } = event
                && let Some(live) = state.workload(workload)
                && let Some(mut updated) = self.workloads.remove(&live.submitted_seq)
            {
                updated.pending_since = live.since;
                if live.phase() == Phase::Admitted {
                    self.set_only_reserved(&mut updated, live.reported_wait.is_some());
                }
                self.update_waiting_demand(&mut updated, live.submitted_seq, state);
                self.workloads.insert(live.submitted_seq, updated);
            }
        }
    }

    /// Stops counting the hours of a run, at a time before the next entry.
    pub(super) fn end_run(&mut self, UnheardEnd { time, submitted_seq }: UnheardEnd) {
        let Some(mut workload) = self.workloads.remove(&submitted_seq) else { return };
        if workload.holding.is_some() {
            self.now = time.max(self.now);
            self.release(&mut workload);
            workload.ended_unheard = Some(time);
        }
        self.workloads.insert(submitted_seq, workload);
    }

    /// Ends the span at `to`, when the state was as given.
    pub fn finish(mut self, to: Time, state: &State) -> LedgerReport {
        self.now = to.max(self.now);
        self.fairness.close_interval(self.now, state);
        for mut workload in std::mem::take(&mut self.workloads).into_values() {
            let is_withheld = state.workload(&workload.submission.key).is_some_and(|live| live.withheld.is_some());
            if workload.holding.is_none() && workload.ended_unheard.is_none() && !is_withheld {
                let wait = self.now - workload.pending_since;
                self.rows.post(workload.row, |row| row.still_waiting.push(wait));
            }
            self.release(&mut workload);
        }
        self.rows.advance(self.now);
        let mut items = self.rows.report();
        for row in &mut items {
            self.add_fairness_error(row);
        }
        let mut total = self.rows.total();
        for (resource, usage) in &mut total.resources {
            usage.fairness_error = self.fairness.error(resource);
        }
        LedgerReport { from: self.from, to: self.now, items, total, pools: self.pools }
    }

    fn follow(&mut self, transition: &Transition, state: &State) {
        let Transition { submission, submitted_seq, change, .. } = transition;
        let mut workload = self.workloads.remove(submitted_seq).unwrap_or_else(|| LedgerWorkload {
            submission: submission.clone(),
            submitted_at: self.now,
            has_started: false,
            row: self.rows.of_workload(state, submission, None),
            holding: None,
            ended_unheard: None,
            pending_since: self.now,
            waits_in: None,
        });
        match change {
            PhaseChange::Submitted => self.rows.post(workload.row, |row| row.submitted += 1),
            PhaseChange::Admitted { admission, .. } => self.admit(&mut workload, admission, transition),
            PhaseChange::Preempted(work) => self.preempt(&mut workload, *work),
            PhaseChange::Resized { held } => self.resize(&mut workload, submission, held.as_ref()),
            PhaseChange::Evicted => {}
            PhaseChange::Released(_) => {
                self.release(&mut workload);
                workload.pending_since = self.now;
            }
            PhaseChange::Finished(outcome) => {
                if let Some(ended_at) = workload.holding.as_ref().map(|_| self.now).or(workload.ended_unheard)
                    && matches!(outcome, Outcome::Succeeded | Outcome::Failed)
                {
                    let turnaround = ended_at - workload.submitted_at;
                    self.rows.post(workload.row, |row| row.turnarounds.push(turnaround));
                }
                self.rows.post(workload.row, |row| {
                    row.finished += 1;
                    row.timed_out += usize::from(*outcome == Outcome::TimedOut);
                });
                self.release(&mut workload);
            }
        }
        self.update_waiting_demand(&mut workload, *submitted_seq, state);
        if !matches!(change, PhaseChange::Finished(_)) {
            self.workloads.insert(*submitted_seq, workload);
        }
    }

    fn admit(&mut self, workload: &mut LedgerWorkload, admission: &Arc<Admission>, transition: &Transition) {
        // A record of Kueue can lack the end of the run before, and then the wait is not known.
        self.release(workload);
        if transition.was == Phase::Pending {
            let is_first = !workload.has_started;
            self.rows.post(workload.row, |row| {
                row.starts.push(AdmittedAfterWait { admission: admission.clone(), wait: transition.elapsed, is_first });
            });
        }
        workload.has_started = true;
        self.hold(
            workload,
            HeldQuota { admission: admission.clone(), since: self.now, is_preempted: false, only_reserved_since: None },
        );
    }

    fn hold(&mut self, workload: &mut LedgerWorkload, held: HeldQuota) {
        self.rows.post_usage(workload.row, &held.admission, self.now, |account, amount| account.usage += amount);
        self.change_used_demand(&held.admission, 1);
        workload.holding = Some(held);
    }

    /// If the run is preempted later, the pods that have ended by now do not count among its preempted hours.
    fn resize(&mut self, workload: &mut LedgerWorkload, submission: &Arc<Submission>, held: Option<&Arc<Admission>>) {
        self.move_waiting_demand(workload, None);
        workload.submission = submission.clone();
        let (Some(before), Some(admission)) = (&mut workload.holding, held) else { return };
        let only_reserved_since = before.only_reserved_since.and(Some(self.now));
        let after = HeldQuota { admission: admission.clone(), only_reserved_since, ..*before };
        before.is_preempted = false;
        self.release(workload);
        self.hold(workload, after);
    }

    fn preempt(&mut self, workload: &mut LedgerWorkload, work: UnsavedWork) {
        let Some(held) = &mut workload.holding else { return };
        held.is_preempted = true;
        let lost = self.cost.lost(&workload.submission, work);
        let unsaved = self.cost.unsaved_time(&workload.submission, work);
        self.rows.post(workload.row, |row| row.preemptions.push(held.admission.clone()));
        self.rows.post_usage(workload.row, &held.admission, self.now, |account, amount| {
            integrate(&mut account.integrals.lost, amount, lost);
            integrate(&mut account.integrals.unsaved, amount, unsaved);
        });
    }

    /// Notes whether a workload that holds quota waits for admission checks from now on.
    fn set_only_reserved(&mut self, workload: &mut LedgerWorkload, is_only_reserved: bool) {
        let Some(held) = &mut workload.holding else { return };
        if let Some(since) = std::mem::replace(&mut held.only_reserved_since, is_only_reserved.then_some(self.now)) {
            let length = self.now - since;
            self.rows.post_usage(workload.row, &held.admission, self.now, |account, amount| {
                integrate(&mut account.integrals.reserved, amount, length);
            });
        }
    }

    /// Ends a workload's use of quota, if it holds any.
    fn release(&mut self, workload: &mut LedgerWorkload) {
        workload.ended_unheard = None;
        self.set_only_reserved(workload, false);
        let Some(HeldQuota { admission, since, is_preempted, .. }) = workload.holding.take() else { return };
        let preempted_time = if is_preempted { self.now - since.max(self.from) } else { Millis::ZERO };
        self.rows.post_usage(workload.row, &admission, self.now, |account, amount| {
            account.usage -= amount;
            integrate(&mut account.integrals.preempted, amount, preempted_time);
        });
        self.change_used_demand(&admission, -1);
    }

    /// Counts a workload in its queue's demand for as long as it is in that queue's line or has a claim.
    fn update_waiting_demand(&mut self, workload: &mut LedgerWorkload, submitted_seq: Seq, state: &State) {
        let pending = state
            .workload(&workload.submission.key)
            .filter(|live| live.submitted_seq == submitted_seq && live.phase() == Phase::Pending);
        let queue = pending.and_then(|live| match state.queueing(live) {
            (Some(queue), None) => queue.queue_name(),
            _ => None,
        });
        self.move_waiting_demand(workload, queue);
    }

    fn move_waiting_demand(&mut self, workload: &mut LedgerWorkload, queue: Option<&QueueName>) {
        if queue == workload.waits_in.as_ref() {
            return;
        }
        for (resource, amount) in workload.submission.total_requests() {
            if let Some(earlier) = &workload.waits_in {
                self.fairness.change(earlier, &resource, DemandKind::Waiting, -WideAmount::from(amount), self.now);
            }
            if let Some(queue) = queue {
                self.fairness.change(queue, &resource, DemandKind::Waiting, amount.into(), self.now);
            }
        }
        workload.waits_in = queue.cloned();
    }

    /// Adds an admission to its queue's demand, or with a `sign` of −1 takes it off.
    fn change_used_demand(&mut self, admission: &Admission, sign: WideAmount) {
        for (flavor_resource, amount) in admission.usage() {
            let amount = sign * WideAmount::from(*amount);
            self.fairness.change(
                &admission.cluster_queue,
                &flavor_resource.resource,
                DemandKind::Used,
                amount,
                self.now,
            );
        }
    }

    /// Sets every quota and usage afresh. When objects change, so may the quotas and the row of any workload.
    fn assign_rows(&mut self, state: &State) {
        self.rows.reset_accounts(state, self.now);
        let mut workloads = std::mem::take(&mut self.workloads);
        for (submitted_seq, workload) in &mut workloads {
            self.update_waiting_demand(workload, *submitted_seq, state);
            let admission = workload.holding.as_ref().map(|held| &held.admission);
            workload.row =
                self.rows.of_workload(state, &workload.submission, admission.map(|held| &held.cluster_queue));
            if let Some(admission) = admission {
                self.rows.post_usage(workload.row, admission, self.now, |account, amount| account.usage += amount);
            }
        }
        self.workloads = workloads;
    }

    /// Gives a row its fairness error, if the row is that of a whole queue or cohort.
    fn add_fairness_error(&self, row: &mut UsageRow) {
        if self.rows.quota() == RowQuota::Unknown || self.rows.dimensions().contains(&Dimension::Flavor) {
            return;
        }
        let node = match (row.group.get("queue"), row.group.get("cohort")) {
            (Some(queue), _) => QuotaNodeKey::Queue(QueueName::trusted(queue)),
            (None, Some(cohort)) => QuotaNodeKey::Cohort(CohortName::trusted(cohort)),
            (None, None) => return,
        };
        for (resource, usage) in &mut row.resources {
            usage.fairness_error = self.fairness.error_of(&node, resource);
            usage.contested = self.fairness.contested_hours(&node, resource);
        }
    }
}
