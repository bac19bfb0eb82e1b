//! Adds up who got what over a span of entries. Reports on a real log and on a simulated one are both made here.

mod fairness;
mod penalty;
mod pools;
mod report;

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use fairness::{Demand, Fairness};
pub use penalty::{PreemptionCost, WorkKept};
pub use pools::{LevelOutcome, PoolOutcomes};
pub use report::{ResourceUsage, SizeWaits, UsageReport, UsageRow, Waits};
use rustc_hash::FxHashMap;

use crate::{
    model::{
        Admission, Entry, Event, FlavorResource, Invalid, LabelKey, Millis, Outcome, Phase, QueueName, Seq, Submission,
        Time, not_one_of,
    },
    state::{PhaseChange, QuotaNodeRef, State, Transition, UNLIMITED, WideAmount, WorkloadStatus},
};

/// What rows are told apart by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dimension {
    Queue,
    /// The cohort that a queue is directly in.
    Cohort,
    Namespace,
    LocalQueue,
    Flavor,
    Label(LabelKey),
}

impl FromStr for Dimension {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().split_once(':') {
            Some(("label", key)) => key.parse().map(Self::Label),
            _ => [Self::Queue, Self::Cohort, Self::Namespace, Self::LocalQueue, Self::Flavor]
                .into_iter()
                .find(|dimension| dimension.to_string().eq_ignore_ascii_case(text.trim()))
                .ok_or_else(|| {
                    not_one_of(text, &["queue", "cohort", "namespace", "localQueue", "flavor", "label:KEY"])
                }),
        }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue => f.write_str("queue"),
            Self::Cohort => f.write_str("cohort"),
            Self::Namespace => f.write_str("namespace"),
            Self::LocalQueue => f.write_str("localQueue"),
            Self::Flavor => f.write_str("flavor"),
            Self::Label(key) => write!(f, "label:{key}"),
        }
    }
}

/// A row's value in each dimension, with the flavor left empty. The total has no values.
type Group = Vec<String>;

pub struct Ledger {
    by: Vec<Dimension>,
    penalty: PreemptionCost,
    from: Time,
    now: Time,
    /// By the event that submitted each.
    live: FxHashMap<Seq, Tracked>,
    /// The total first.
    books: Vec<Book>,
    places: BTreeMap<Group, usize>,
    fairness: Fairness,
    pools: PoolOutcomes,
}

const TOTAL: usize = 0;

/// What the ledger knows of a live workload.
struct Tracked {
    submission: Arc<Submission>,
    submitted_at: Time,
    started: bool,
    book: usize,
    run: Option<Run>,
    /// When it last became Pending.
    pending_since: Time,
    /// The queue whose demand it counts in while it waits.
    waits_in: Option<QueueName>,
}

struct Run {
    admission: Arc<Admission>,
    began: Time,
    preempted: bool,
}

#[derive(Default)]
struct Book {
    submitted: usize,
    finished: usize,
    accounts: BTreeMap<FlavorResource, Account>,
    starts: Vec<Start>,
    /// From submission to finish.
    turnarounds: Vec<Millis>,
    preemptions: Vec<Arc<Admission>>,
    still_waiting: Vec<Millis>,
}

/// An admission, with the wait that it ended.
struct Start {
    admission: Arc<Admission>,
    wait: Millis,
    is_first: bool,
}

/// One pair of one row. Its areas are amounts times milliseconds, and exact.
#[derive(Default)]
struct Account {
    quota: WideAmount,
    level: WideAmount,
    until: Time,
    unlimited: bool,
    areas: Areas,
}

#[derive(Debug, Clone, Copy, Default)]
struct Areas {
    nominal: WideAmount,
    used: WideAmount,
    unused: WideAmount,
    borrowed: WideAmount,
    preempted: WideAmount,
    unsaved: WideAmount,
    lost: WideAmount,
}

fn grow(area: &mut WideAmount, amount: WideAmount, span: Millis) {
    *area = area.saturating_add(amount.saturating_mul(span.0.into()));
}

impl Account {
    fn advance(&mut self, now: Time) -> &mut Self {
        let span = now - std::mem::replace(&mut self.until, now);
        self.unlimited |= self.quota >= UNLIMITED && span > Millis::ZERO;
        grow(&mut self.areas.nominal, self.quota, span);
        grow(&mut self.areas.used, self.level, span);
        grow(&mut self.areas.unused, (self.quota - self.level).max(0), span);
        grow(&mut self.areas.borrowed, (self.level - self.quota).max(0), span);
        self
    }
}

impl Ledger {
    /// Begins at `from`, when the state was as given.
    pub fn new(state: &State, from: Time, by: Vec<Dimension>, penalty: PreemptionCost) -> Self {
        let mut ledger = Self {
            by,
            penalty,
            from,
            now: from,
            live: FxHashMap::default(),
            books: vec![Book::default()],
            places: BTreeMap::new(),
            fairness: Fairness::new(from),
            pools: PoolOutcomes::new(),
        };
        for workload in state.workloads().iter() {
            let run = workload.held().cloned().map(|admission| Run {
                admission,
                began: workload.since,
                preempted: matches!(workload.status, WorkloadStatus::Stopping { .. })
                    && workload.preempted_by.is_some(),
            });
            if let Some(run) = &run {
                ledger.count_use(&run.admission, 1);
            }
            let tracked = Tracked {
                submission: workload.submission.clone(),
                submitted_at: workload.submitted_at,
                started: workload.attempt > 0,
                book: TOTAL,
                run,
                pending_since: workload.since,
                waits_in: None,
            };
            ledger.live.insert(workload.submitted_seq, tracked);
        }
        ledger.take_stock(state);
        ledger
    }

    /// Takes in an entry, with the changes of phase that it made and the state after it.
    pub fn observe(&mut self, entry: &Entry, transitions: &[Transition], state: &State) {
        self.now = entry.time.max(self.from);
        if entry.events.iter().any(|(_, event)| event.object().is_some()) {
            self.take_stock(state);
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
                pools::observe(&mut self.pools, pool, after);
            } else if let Event::WorkloadUpdated { workload, .. } = event
                && let Some(submitted_seq) = state.workload(workload).map(|workload| workload.submitted_seq)
                && let Some(mut tracked) = self.live.remove(&submitted_seq)
            {
                self.update_waiting(&mut tracked, submitted_seq, state);
                self.live.insert(submitted_seq, tracked);
            }
        }
    }

    fn follow(&mut self, transition: &Transition, state: &State) {
        let Transition { submission, submitted_seq, change, elapsed, .. } = transition;
        let now = self.now;
        let mut tracked = self.live.remove(submitted_seq).unwrap_or_else(|| Tracked {
            submission: submission.clone(),
            submitted_at: now,
            started: false,
            book: self.book_of(state, submission, None),
            run: None,
            pending_since: now,
            waits_in: None,
        });
        let books = [TOTAL, tracked.book];
        match change {
            PhaseChange::Submitted => {
                for book in books {
                    self.books[book].submitted += 1;
                }
            }
            PhaseChange::Admitted { admission, .. } => {
                self.end_run(&mut tracked);
                // A record of Kueue can lack the end of the run before, and then the wait is not known.
                if transition.was == Phase::Pending {
                    for book in books {
                        self.books[book].starts.push(Start {
                            admission: admission.clone(),
                            wait: *elapsed,
                            is_first: !tracked.started,
                        });
                    }
                }
                tracked.started = true;
                self.post(tracked.book, admission, |account, amount| account.level += amount);
                self.count_use(admission, 1);
                tracked.run = Some(Run { admission: admission.clone(), began: now, preempted: false });
            }
            PhaseChange::Preempted(work) => {
                if let Some(run) = &mut tracked.run {
                    run.preempted = true;
                    for book in books {
                        self.books[book].preemptions.push(run.admission.clone());
                    }
                    let lost = self.penalty.lost(submission, *work);
                    let unsaved = self.penalty.unsaved_time(submission, *work);
                    self.post(tracked.book, &run.admission, |account, amount| {
                        grow(&mut account.areas.lost, amount, lost);
                        grow(&mut account.areas.unsaved, amount, unsaved);
                    });
                }
            }
            PhaseChange::Evicted => {}
            PhaseChange::Released(_) => {
                self.end_run(&mut tracked);
                tracked.pending_since = now;
            }
            PhaseChange::Finished(outcome) => {
                let ran_to_its_end = tracked.run.is_some() && matches!(outcome, Outcome::Succeeded | Outcome::Failed);
                self.end_run(&mut tracked);
                for book in books {
                    self.books[book].finished += 1;
                    if ran_to_its_end {
                        self.books[book].turnarounds.push(now - tracked.submitted_at);
                    }
                }
            }
        }
        self.update_waiting(&mut tracked, *submitted_seq, state);
        if !matches!(change, PhaseChange::Finished(_)) {
            self.live.insert(*submitted_seq, tracked);
        }
    }

    /// Counts a workload in its queue's demand for as long as it is in that queue's line or has a claim.
    fn update_waiting(&mut self, tracked: &mut Tracked, submitted_seq: Seq, state: &State) {
        let workload = state
            .workload(&tracked.submission.key)
            .filter(|workload| workload.submitted_seq == submitted_seq && workload.phase() == Phase::Pending);
        let queue = workload.and_then(|workload| match state.queueing(workload) {
            (Some(node), None) => node.queue().map(|queue| &queue.name),
            _ => None,
        });
        if queue == tracked.waits_in.as_ref() {
            return;
        }
        for (resource, amount) in tracked.submission.total_requests() {
            if let Some(queue) = &tracked.waits_in {
                self.fairness.change(queue, &resource, Demand::Waiting, -WideAmount::from(amount), self.now);
            }
            if let Some(queue) = queue {
                self.fairness.change(queue, &resource, Demand::Waiting, amount.into(), self.now);
            }
        }
        tracked.waits_in = queue.cloned();
    }

    /// Adds a grant to its queue's demand, or with a `sign` of −1 takes it off.
    fn count_use(&mut self, admission: &Admission, sign: WideAmount) {
        for (flavor_resource, amount) in admission.usage() {
            self.fairness.change(
                &admission.cluster_queue,
                &flavor_resource.resource,
                Demand::Used,
                sign * WideAmount::from(*amount),
                self.now,
            );
        }
    }

    fn end_run(&mut self, tracked: &mut Tracked) {
        let Some(Run { admission, began, preempted }) = tracked.run.take() else { return };
        let in_vain = if preempted { self.now - began.max(self.from) } else { Millis::ZERO };
        self.post(tracked.book, &admission, |account, amount| {
            account.level -= amount;
            grow(&mut account.areas.preempted, amount, in_vain);
        });
        self.count_use(&admission, -1);
    }

    /// Changes the accounts of a grant's pairs, in a row and in the total.
    fn post(&mut self, book: usize, admission: &Admission, change: impl Fn(&mut Account, WideAmount)) {
        for (flavor_resource, amount) in admission.usage() {
            [TOTAL, book].into_iter().for_each(|book| change(self.account(book, flavor_resource), (*amount).into()));
        }
    }

    fn account(&mut self, book: usize, flavor_resource: &FlavorResource) -> &mut Account {
        self.books[book].accounts.entry(flavor_resource.clone()).or_default().advance(self.now)
    }

    /// Sets every quota and level afresh, for objects have changed and rows may have too.
    fn take_stock(&mut self, state: &State) {
        for account in self.books.iter_mut().flat_map(|book| book.accounts.values_mut()) {
            account.advance(self.now);
            (account.quota, account.level) = (0, 0);
        }
        for node in state.nodes() {
            let tree = &node.tree_state.tree;
            let has_row = self.has_quota() && (node.queue().is_some() || !self.by.contains(&Dimension::Queue));
            for cell in node.cells().filter(|cell| tree[*cell].nominal > 0 || node.queue().is_some()) {
                let book =
                    has_row.then(|| self.book(self.group(Some(node), node.queue().map(|queue| &queue.name), None)));
                for book in book.into_iter().chain([TOTAL]) {
                    self.account(book, tree.flavor_resource_of(cell)).quota += tree[cell].nominal;
                }
            }
        }
        let mut live = std::mem::take(&mut self.live);
        for (submitted_seq, tracked) in &mut live {
            self.update_waiting(tracked, *submitted_seq, state);
            tracked.book =
                self.book_of(state, &tracked.submission, tracked.run.as_ref().map(|run| &run.admission.cluster_queue));
            if let Some(run) = &tracked.run {
                self.post(tracked.book, &run.admission, |account, amount| account.level += amount);
            }
        }
        self.live = live;
    }

    /// Quota belongs to queues and cohorts, and cannot be split by anything finer.
    fn has_quota(&self) -> bool {
        self.by.iter().all(|dimension| matches!(dimension, Dimension::Queue | Dimension::Cohort | Dimension::Flavor))
    }

    fn book_of(&mut self, state: &State, submission: &Submission, holding: Option<&QueueName>) -> usize {
        let queue = holding.or_else(|| Some(&state.objects().local_queue(&submission.local_queue())?.cluster_queue));
        self.book(self.group(queue.and_then(|queue| state.queue(queue)), queue, Some(submission)))
    }

    fn group(
        &self,
        node: Option<QuotaNodeRef<'_>>,
        queue: Option<&QueueName>,
        submission: Option<&Submission>,
    ) -> Group {
        let value = |dimension: &Dimension| match dimension {
            Dimension::Queue => queue.map(ToString::to_string),
            Dimension::Cohort => Some(node?.path().find(|node| node.queue().is_none())?.key().name().into()),
            Dimension::Namespace => Some(submission?.key.namespace().into()),
            Dimension::LocalQueue => Some(submission?.local_queue().to_string()),
            Dimension::Flavor => None,
            Dimension::Label(key) => submission?.labels.get(key).map(ToString::to_string),
        };
        self.by.iter().map(|dimension| value(dimension).unwrap_or_default()).collect()
    }

    fn book(&mut self, group: Group) -> usize {
        *self.places.entry(group).or_insert_with(|| {
            self.books.push(Book::default());
            self.books.len() - 1
        })
    }
}
