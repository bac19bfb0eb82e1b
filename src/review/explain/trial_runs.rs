//! Tries a change on a copy of the state, to see whether it would admit a waiting workload.

use std::sync::Arc;

use crate::{
    api::{Remedy, RemedyChange},
    engine::{Command, Engine, Origin},
    model::{Event, Object, Phase, QueueSpec, Spec},
    review::{
        error::{Cancel, Result},
        moments::Moment,
    },
    state::{QuotaNodeRef, State, Workload},
};

/// A waiting workload at one moment, for which changes are tried.
pub(super) struct TrialRuns<'a> {
    pub moment: &'a Moment,
    pub workload: &'a Workload,
    pub cancel: &'a Cancel,
}

impl TrialRuns<'_> {
    /// Runs the scheduler on a state after some commands. It is a remedy if the workload is then admitted or has a claim.
    pub fn run(&self, change: RemedyChange, state: State, commands: Vec<Command>) -> Result<Option<Remedy>> {
        self.cancel.check()?;
        let mut engine = Engine::new(state);
        let entry = engine.decide(self.moment.time, &Origin::fairlog(), commands).entry;
        let workload = engine.state().workload(self.workload.key());
        if !workload.is_some_and(|workload| workload.admission().is_some() && workload.phase() != Phase::Stopping) {
            return Ok(None);
        }
        let mut preempts = Vec::new();
        for (_, event) in entry.into_iter().flat_map(|entry| entry.events) {
            if let Event::WorkloadPreempted(preempted) = event {
                preempts.push(preempted.workload);
            }
        }
        Ok(Some(Remedy { kind: change.kind(), summary: String::new(), change, manifest: None, preempts }))
    }

    /// Tries one command on the state of the moment.
    pub fn with_command(&self, change: RemedyChange, command: Command) -> Result<Option<Remedy>> {
        self.run(change, State::clone(&self.moment.state), vec![command])
    }

    /// Tries applying one object.
    pub fn with_object(&self, change: RemedyChange, object: Object) -> Result<Option<Remedy>> {
        let remedy = self.with_command(change, Command::apply(vec![object.clone()]))?;
        Ok(remedy.map(|remedy| Remedy { manifest: Some(object), ..remedy }))
    }

    /// Tries an edit of a ClusterQueue. An edit that changes nothing is no remedy.
    pub fn with_queue_edit(
        &self,
        change: RemedyChange,
        queue: QuotaNodeRef<'_>,
        edit: impl FnOnce(&mut QueueSpec),
    ) -> Result<Option<Remedy>> {
        let Some(before) = queue.queue_spec() else { return Ok(None) };
        let mut spec = before.clone();
        edit(&mut spec);
        if spec == *before {
            return Ok(None);
        }
        self.with_object(change, Object { key: queue.key().into(), spec: Spec::ClusterQueue(Arc::new(spec)) })
    }
}
