//! Checks that new files were read as those of the store were, and works out the periods that no file covers.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::runs::{is_interrupted, job};
use crate::{
    model::{Invalid, Millis, ResourceName, Time},
    simulate::trace::RecordedJob,
};

/// Time zones differ by a multiple of this.
const ZONE_STEP: Millis = Millis::MINUTE.times(15);
const MAX_ZONE_DIFFERENCE: Millis = Millis::HOUR.times(26);
/// A shorter period between two files may just have been quiet.
const SHORTEST_UNCOVERED: Millis = Millis::DAY;

/// Refuses rows that would count a job twice, or end a resource's history, because a flag of the earlier load is missing.
pub fn check_same_reading(stored: &[RecordedJob], new: &[RecordedJob]) -> Result<(), Invalid> {
    let mut new_rows = FxHashMap::<_, Vec<&RecordedJob>>::default();
    new.iter().for_each(|row| new_rows.entry(job(row)).or_default().push(row));
    for earlier in stored.iter().filter(|run| !is_interrupted(run)) {
        if let Some([row]) = new_rows.get(&job(earlier)).map(Vec::as_slice)
            && is_in_another_zone(earlier, row)
        {
            return Err(Invalid(format!(
                "the store says that job {} was submitted at {}, and the files say {}; give the --time-zone of the earlier load",
                row.id.as_deref().unwrap_or_default(),
                earlier.submit,
                row.submit
            )));
        }
    }
    // CPUs and devices are read by default, and a month may well have no job that uses a device.
    let is_optional = |resource: &&ResourceName| resource.as_str() != "cpu" && !resource.as_str().contains('/');
    match resources(stored).difference(&resources(new)).copied().find(is_optional) {
        Some(lacking) => Err(Invalid(format!(
            "the store has {lacking}, and none was read from the files; give the --map {lacking}=COLUMN of the earlier load"
        ))),
        None => Ok(()),
    }
}

fn resources(rows: &[RecordedJob]) -> BTreeSet<&ResourceName> {
    rows.iter().flat_map(|row| &row.requests).map(|(resource, _)| resource).collect()
}

/// Whether every time that two rows both have differs by the same difference of zones.
fn is_in_another_zone(one: &RecordedJob, other: &RecordedJob) -> bool {
    let shift = other.submit - one.submit;
    let mut later_times = [one.start.zip(other.start), one.end.zip(other.end)].into_iter().flatten();
    shift != Millis::ZERO
        && shift.0 % ZONE_STEP.0 == 0
        && shift.0.abs() <= MAX_ZONE_DIFFERENCE.0
        && later_times.all(|(time, other_time)| other_time - time == shift)
}

/// What is left uncovered once files that cover `new` are added to a store that spans `stored`, and had these `periods`.
pub fn uncovered(periods: Vec<(Time, Time)>, stored: (Time, Time), new: (Time, Time)) -> Vec<(Time, Time)> {
    let outside_new = periods.into_iter().flat_map(|(from, to)| [(from, to.min(new.0)), (from.max(new.1), to)]);
    let between = (new.1.min(stored.1), new.0.max(stored.0));
    let mut left: Vec<_> = outside_new.chain([between]).filter(|(from, to)| *to - *from > SHORTEST_UNCOVERED).collect();
    left.sort();
    left
}
