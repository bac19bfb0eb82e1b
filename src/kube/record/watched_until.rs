//! A file in the store's folder that says until when the cluster was watched.
//!
//! On a quiet cluster the last event may be minutes older than the recorder's stop. The file lets the gap begin at that
//! stop, also after a crash. Without it the gap only begins earlier, so it is neither synced nor backed up.

use std::fs;

use crate::{
    model::{Seq, Time},
    review::Review,
    store::{self, Durability, log::Log, write_atomically},
};

const FILE: &str = "watched-until";

/// Notes that the log has all that the cluster showed until a time.
pub(super) fn write(log: &Log, time: Time) -> Result<(), store::StoreError> {
    let seq = log.head().seq;
    write_atomically(&log.dir().join(FILE), Durability::Unsynced, |file, _| writeln!(file, "{} {time}", seq.0))
}

/// The latest time until which the cluster is known to have been watched.
pub(super) fn read(review: &Review<'_>) -> Time {
    let state = review.latest();
    let noted = || {
        let text = fs::read_to_string(review.reader.log().dir().join(FILE)).ok()?;
        let (seq, time) = text.trim().split_once(' ')?;
        let time: Time = time.parse().ok()?;
        // The note does not hold for a log that has since been put back to an earlier state.
        (Seq(seq.parse().ok()?) <= state.seq() && time <= review.now).then_some(time)
    };
    noted().map_or(state.time(), |time| time.max(state.time()))
}
