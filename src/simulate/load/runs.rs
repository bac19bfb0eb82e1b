//! Puts rows from several files together, so that each run of each job counts once.
//!
//! A row is one *run*: a wait, and then the time for which the job held its resources. A requeued job has several.

use std::{cmp::Reverse, ops::Range};

use rustc_hash::FxHashMap;

use super::steps::NEVER;
use crate::{
    model::{LabelValue, Millis, Time},
    simulate::{
        job_names,
        trace::{RecordedJob, RecordedState},
    },
};

/// The `line` of a run that was read back from the store.
pub const STORED: u64 = 0;
/// A row that is submitted later than this after a run has ended is another job, which has got the same id.
const MAX_REQUEUE_DELAY: Millis = Millis::HOUR;

/// Numbers new rows from 1, and gives each an id that a label can hold and that is the same in every file.
pub fn identify(rows: &mut [RecordedJob]) {
    let mut repeats = FxHashMap::<u64, u32>::default();
    for (line, row) in (STORED + 1..).zip(rows) {
        row.line = line;
        match &row.id {
            Some(id) if id.parse::<LabelValue>().is_ok() => {}
            Some(id) => row.id = Some(job_names::distinct(id)),
            None => {
                // Rows without ids that are alike are as many jobs, as when a sweep is submitted.
                let hash = fingerprint(row);
                let repeat = repeats.entry(hash).and_modify(|count| *count += 1).or_insert(1);
                row.id = Some(format!("row-{hash:012x}-{repeat}"));
            }
        }
    }
}

/// A hash of what a job's row says from its submission on.
fn fingerprint(row: &RecordedJob) -> u64 {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&row.submit.0.to_le_bytes());
    for text in [Some(row.queue.as_str()), row.user.as_deref(), row.name.as_deref()] {
        hasher.update(text.unwrap_or_default().as_bytes()).update(b"\n");
    }
    let mut bytes = [0; 8];
    hasher.finalize_xof().fill(&mut bytes[..6]);
    u64::from_le_bytes(bytes)
}

/// Leaves out the rows that lie outside a window, and what the others say of the time after it. Returns how many go.
pub fn cut(rows: &mut Vec<RecordedJob>, from: Option<Time>, to: Option<Time>) -> usize {
    let count = rows.len();
    if let Some(from) = from {
        rows.retain(|row| row.end.is_none_or(|end| end >= from));
    }
    if let Some(to) = to {
        rows.retain(|row| row.submit <= to);
        for row in rows.iter_mut().filter(|row| row.end.is_none_or(|end| end > to)) {
            row.state = RecordedState::Unfinished;
            row.end = None;
            row.start = row.start.filter(|start| *start <= to);
        }
    }
    count - rows.len()
}

/// The last time at which a row says that something happened. A time of eligibility may lie in the future.
pub fn last_time(row: &RecordedJob) -> Time {
    row.end.or(row.running_until).or(row.start).unwrap_or(row.submit).max(row.submit)
}

/// Sorts the rows by job and time, and keeps the best of those that tell of one run. Returns how many go.
pub fn merge(rows: &mut Vec<RecordedJob>) -> usize {
    let count = rows.len();
    let rank = |row: &RecordedJob| (end_of_wait(row), !is_instant(row), is_unfinished(row), Reverse(row.line));
    rows.sort_unstable_by(|a, b| job(a).cmp(&job(b)).then_with(|| rank(a).cmp(&rank(b))));
    rows.dedup_by(|row, kept| job(row) == job(kept) && is_same_run(row, kept));

    let mut is_kept = Vec::with_capacity(rows.len());
    for of_job in rows.chunk_by(|a, b| job(a) == job(b)) {
        // Only the nearest rows can tell how a wait went on, so a job with many rows takes no quadratic time.
        let neighbours = |index: usize| [of_job.get(index.wrapping_sub(1)), of_job.get(index + 1)];
        is_kept.extend(of_job.iter().enumerate().map(|(index, row)| {
            !neighbours(index).into_iter().flatten().any(|other| tells_how_wait_ended(other, row))
        }));
    }
    let mut is_kept = is_kept.into_iter();
    rows.retain(|_| is_kept.next().unwrap_or(true));
    count - rows.len()
}

/// What is the same in every row of a job. A user's job that waits can be moved to another account.
pub fn job(row: &RecordedJob) -> (Option<&str>, Option<&str>, Option<&str>) {
    (row.id.as_deref(), row.user.as_deref(), row.user.is_none().then_some(row.queue.as_str()))
}

/// When the row's job started or gave up. One that still waits sorts last.
fn end_of_wait(row: &RecordedJob) -> Time {
    row.start.or(row.end).unwrap_or(NEVER)
}

fn is_unfinished(row: &RecordedJob) -> bool {
    row.end.is_none() || row.state == RecordedState::Unfinished
}

/// Whether a run was stopped in the second in which it began, so that the next may begin in that second too.
fn is_instant(row: &RecordedJob) -> bool {
    is_interrupted(row) && row.start == row.end
}

/// Whether a run was stopped, so that its job may have another.
pub fn is_interrupted(row: &RecordedJob) -> bool {
    row.start.is_some() && row.end.is_some() && row.state.may_go_on()
}

/// Whether two rows of one job are parts of one run, whose size changed between them.
pub fn is_resize(row: &RecordedJob, next: &RecordedJob) -> bool {
    row.state == RecordedState::Resized && is_interrupted(row) && next.start == row.end
}

fn is_same_run(a: &RecordedJob, b: &RecordedJob) -> bool {
    end_of_wait(a) == end_of_wait(b) && is_instant(a) == is_instant(b)
}

/// Whether `waiting` is an early view of a wait whose end `other` has.
fn tells_how_wait_ended(other: &RecordedJob, waiting: &RecordedJob) -> bool {
    let is_open = |row: &RecordedJob| row.start.is_none() && is_unfinished(row);
    if !is_open(waiting) {
        return false;
    }
    if is_open(other) {
        return other.line > waiting.line;
    }
    other.state != RecordedState::Requeued && (other.submit >= waiting.submit || end_of_wait(other) > waiting.submit)
}

/// Ends, at the store's end, the stored jobs that were unfinished then and that the new rows lack. Returns how many.
pub fn end_forgotten(rows: &mut [RecordedJob], end_of_store: Time) -> usize {
    let forgotten = rows.iter_mut().filter(|row| row.line == STORED && row.end.is_none());
    forgotten.map(|row| row.end = Some(end_of_store)).count()
}

/// The runs of each job in merged rows, with the jobs in order of submission.
pub fn jobs(rows: &[RecordedJob]) -> Vec<Range<usize>> {
    let goes_on = |run: &RecordedJob, next: &RecordedJob| {
        job(run) == job(next)
            && run.queue == next.queue
            && is_interrupted(run)
            && next.submit <= last_time(run) + MAX_REQUEUE_DELAY
    };
    let mut jobs = Vec::<Range<usize>>::new();
    for runs in rows.chunk_by(goes_on) {
        let first = jobs.last().map_or(0, |job| job.end);
        jobs.push(first..first + runs.len());
    }
    // The shorter id comes first, so that 99 is submitted before 100.
    jobs.sort_by_key(|runs| (rows[runs.start].submit, rows[runs.start].id.as_ref().map(String::len)));
    jobs
}
