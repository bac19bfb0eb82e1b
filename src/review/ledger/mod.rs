//! Adds up who got what over a span of entries. Reports on a real log and on a simulated one are both made here.

mod fairness;
mod penalty;
mod pools;
mod report;

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    str::FromStr,
    sync::Arc,
};

use fairness::Fairness;
pub use penalty::{Keeps, Penalty};
pub use pools::{LevelOutcome, PoolOutcomes};
pub use report::*;

use crate::{
    model::{
        Entry, Event, Grant, Invalid, LabelKey, Millis, Pair, QueueName, Submission, Time, WorkloadKey, not_one_of,
    },
    state::{NodeRef, State, Status, Total, UNLIMITED},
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
    penalty: Penalty,
    from: Time,
    now: Time,
    live: HashMap<WorkloadKey, Tracked>,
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
}

struct Run {
    grant: Arc<Grant>,
    began: Time,
    preempted: bool,
}

#[derive(Default)]
struct Book {
    submitted: usize,
    finished: usize,
    accounts: BTreeMap<Pair, Account>,
    /// Each first admission, with its wait.
    starts: Vec<(Arc<Grant>, Millis)>,
    preemptions: Vec<Arc<Grant>>,
    still_waiting: Vec<Millis>,
}

/// One pair of one row. Its areas are amounts times milliseconds, and exact.
#[derive(Default)]
struct Account {
    quota: Total,
    level: Total,
    until: Time,
    unlimited: bool,
    areas: Areas,
}

#[derive(Debug, Clone, Copy, Default)]
struct Areas {
    nominal: Total,
    used: Total,
    unused: Total,
    borrowed: Total,
    preempted: Total,
    lost: Total,
}

fn grow(area: &mut Total, amount: Total, span: Millis) {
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
    pub fn new(state: &State, from: Time, by: Vec<Dimension>, penalty: Penalty) -> Self {
        let (live, books, places) = (HashMap::new(), vec![Book::default()], BTreeMap::new());
        let mut ledger = Self {
            by,
            penalty,
            from,
            now: from,
            live,
            books,
            places,
            fairness: Fairness::new(state, from),
            pools: PoolOutcomes::new(),
        };
        for workload in state.workloads().iter() {
            let run = workload.held().cloned().map(|grant| Run {
                grant,
                began: workload.since,
                preempted: matches!(workload.status, Status::Stopping { .. }) && workload.preempted_by.is_some(),
            });
            let (submission, submitted_at) = (workload.submission.clone(), workload.submitted_at);
            ledger.live.insert(
                workload.key().clone(),
                Tracked { submission, submitted_at, started: workload.attempt > 0, book: TOTAL, run },
            );
        }
        ledger.take_stock(state);
        ledger
    }

    /// `state` is that after the entry.
    pub fn observe(&mut self, entry: &Entry, state: &State) {
        self.now = entry.time.max(self.from);
        if entry.events.iter().any(|(_, event)| event.object().is_some()) {
            self.take_stock(state);
        }
        for (_, event) in &entry.events {
            match event {
                Event::UsageSampled(sample) => self.fairness.observe(sample, entry.time, state),
                Event::DemandSampled { pool, .. } => {
                    state.pools().get(pool).into_iter().for_each(|after| pools::observe(&mut self.pools, pool, after))
                }
                Event::WorkloadSubmitted { submission, .. } => {
                    let book = self.book_of(state, submission, None);
                    [TOTAL, book].into_iter().for_each(|book| self.books[book].submitted += 1);
                    let tracked = Tracked {
                        submission: submission.clone(),
                        submitted_at: entry.time,
                        started: false,
                        book,
                        run: None,
                    };
                    self.live.insert(submission.key.clone(), tracked);
                }
                _ => {
                    let Some((key, mut tracked)) = event.workload().and_then(|key| self.live.remove_entry(key)) else {
                        continue;
                    };
                    self.follow(&mut tracked, event);
                    if !matches!(event, Event::WorkloadFinished { .. }) {
                        self.live.insert(key, tracked);
                    }
                }
            }
        }
    }

    fn follow(&mut self, tracked: &mut Tracked, event: &Event) {
        let (now, books) = (self.now, [TOTAL, tracked.book]);
        match event {
            Event::WorkloadAdmitted { grant, .. } => {
                if !std::mem::replace(&mut tracked.started, true) {
                    books
                        .into_iter()
                        .for_each(|book| self.books[book].starts.push((grant.clone(), now - tracked.submitted_at)));
                }
                self.post(tracked.book, grant, |account, amount| account.level += amount);
                tracked.run = Some(Run { grant: grant.clone(), began: now, preempted: false });
            }
            Event::WorkloadPreempted(_) => {
                let Some(run) = &mut tracked.run else { return };
                run.preempted = true;
                books.into_iter().for_each(|book| self.books[book].preemptions.push(run.grant.clone()));
                let lost = self.penalty.lost(now - run.began);
                self.post(tracked.book, &run.grant, |account, amount| grow(&mut account.areas.lost, amount, lost));
            }
            Event::WorkloadReleased { .. } => self.end_run(tracked),
            Event::WorkloadFinished { .. } => {
                self.end_run(tracked);
                books.into_iter().for_each(|book| self.books[book].finished += 1);
            }
            _ => {}
        }
    }

    fn end_run(&mut self, tracked: &mut Tracked) {
        let Some(Run { grant, began, preempted }) = tracked.run.take() else { return };
        let in_vain = if preempted { self.now - began.max(self.from) } else { Millis::ZERO };
        self.post(tracked.book, &grant, |account, amount| {
            account.level -= amount;
            grow(&mut account.areas.preempted, amount, in_vain);
        });
    }

    /// Changes the accounts of a grant's pairs, in a row and in the total.
    fn post(&mut self, book: usize, grant: &Grant, change: impl Fn(&mut Account, Total)) {
        for (pair, amount) in grant.usage() {
            [TOTAL, book].into_iter().for_each(|book| change(self.account(book, pair), (*amount).into()));
        }
    }

    fn account(&mut self, book: usize, pair: &Pair) -> &mut Account {
        self.books[book].accounts.entry(pair.clone()).or_default().advance(self.now)
    }

    /// Sets every quota and level afresh, for objects have changed and rows may have too.
    fn take_stock(&mut self, state: &State) {
        for account in self.books.iter_mut().flat_map(|book| book.accounts.values_mut()) {
            account.advance(self.now);
            (account.quota, account.level) = (0, 0);
        }
        for node in state.nodes() {
            let tree = &node.book.tree;
            let has_row = self.has_quota() && (node.queue().is_some() || !self.by.contains(&Dimension::Queue));
            for cell in node.cells().filter(|cell| tree[*cell].nominal > 0 || node.queue().is_some()) {
                let book =
                    has_row.then(|| self.book(self.group(Some(node), node.queue().map(|queue| &queue.name), None)));
                for book in book.into_iter().chain([TOTAL]) {
                    self.account(book, tree.pair_of(cell)).quota += tree[cell].nominal;
                }
            }
        }
        let mut live = std::mem::take(&mut self.live);
        for tracked in live.values_mut() {
            tracked.book =
                self.book_of(state, &tracked.submission, tracked.run.as_ref().map(|run| &run.grant.cluster_queue));
            if let Some(run) = &tracked.run {
                self.post(tracked.book, &run.grant, |account, amount| account.level += amount);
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

    fn group(&self, node: Option<NodeRef<'_>>, queue: Option<&QueueName>, submission: Option<&Submission>) -> Group {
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
