//! Makes a log from files: the output of `kubectl get`, and saved watch streams.

use super::{
    cluster_tracker::ClusterTracker,
    gap,
    saved_objects::{SavedObjects, SavedTimeline, WatchEventType},
};
use crate::{
    engine::{Engine, ObservedEvents},
    model::{
        Entry, Event, GapCause, Kind, LogMode, Object,
        parse::{Problem, Problems, unlimited_documents},
    },
    render::sentences,
    state::State,
};

const HOW_TO_SAVE: &str =
    "save them with `kubectl get workloads,clusterqueues,localqueues,cohorts,resourceflavors -A -o yaml`";

/// Makes a log of what Kueue did from saved files. Call `read` for each file, and then `into_entries`.
#[derive(Default)]
pub struct FileRecorder {
    saved: SavedObjects,
}

impl FileRecorder {
    /// Reads the text of one file, and returns why any object was skipped. Fails if no object could be read.
    pub fn read(&mut self, text: &str) -> Result<Vec<Problem>, Problems> {
        let count_before = self.saved.count();
        let mut skipped = self.saved.add_file(&unlimited_documents(text)?);
        if self.saved.count() == count_before {
            skipped.push(Problem::at_line(1, format!("none of Kueue's objects can be read here; {HOW_TO_SAVE}")));
            return Err(Problems(skipped));
        }
        Ok(skipped)
    }

    /// Returns the log's entries, and warnings about what the log lacks. `supplied` objects override the files'.
    pub fn into_entries(self, supplied: Vec<Object>) -> (Vec<Entry>, Vec<String>) {
        let SavedTimeline { initial, events, start, assumes_constant_quota, past, unreadable } =
            self.saved.into_timeline();
        let mut tracker = ClusterTracker::new(supplied);
        tracker.fill_from(past);
        let mut facts = tracker.start_log(initial, start, None);
        for fact in &mut facts {
            fact.at.get_or_insert(start);
        }
        for event in events {
            let new_facts = match event.event_type {
                WatchEventType::Added | WatchEventType::Modified => tracker.observe_change(event.observation),
                WatchEventType::Deleted => tracker.observe_deletion(event.observation),
            };
            for fact in new_facts {
                let at = event.seen.or(fact.source_time).unwrap_or(start);
                facts.push(ObservedEvents { at: Some(at), ..fact });
            }
        }

        let warnings = warnings(&tracker, &facts);
        let end = facts.iter().filter_map(|fact| fact.at).max().unwrap_or(start);
        facts.extend(tracker.note_not_modelled(unreadable));
        if assumes_constant_quota {
            facts.push(ObservedEvents { at: Some(end), ..gap(start, GapCause::FilledIn) });
        }
        let mut engine = Engine::in_mode(State::default(), LogMode::Observing);
        let entries = facts.into_iter().flat_map(|fact| engine.observe(end, fact)).collect();
        (entries, warnings)
    }
}

fn warnings(tracker: &ClusterTracker, facts: &[ObservedEvents]) -> Vec<String> {
    let events = || facts.iter().flat_map(|fact| &fact.events);
    let mut warnings = Vec::new();
    if !tracker.has_any(Kind::Configuration) {
        warnings.push(
            "there is no Configuration, so fair sharing is taken to be off; \
             give Kueue's ConfigMap with --from-file, or a Configuration with -f"
                .into(),
        );
    }
    if !events().any(|event| event.object().is_some_and(|key| key.kind == Kind::ClusterQueue)) {
        warnings.push(format!("no file has a ClusterQueue, so there is no quota and no share; {HOW_TO_SAVE}"));
    } else if !events().any(|event| event.workload().is_some()) {
        warnings.push(format!("no file has a Workload, so nothing is recorded as running; {HOW_TO_SAVE}"));
    }
    for event in events() {
        if let Event::FeatureNotModelled { .. } = event {
            warnings.push(sentences::event(event));
        }
    }
    warnings
}
