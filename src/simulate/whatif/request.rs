//! Reads the body of a what-if.

use crate::{
    api::When,
    model::{
        Millis, Object, QueueName, Seq,
        parse::{ConfigurationPatch, Fields, Manifests},
    },
    review::{PreemptionCost, WorkKept},
    simulate::{BuiltInPolicy, TeamWeight},
};

/// The most policies that one what-if compares.
pub const MAX_ALTERNATIVES: usize = 8;
/// The most recorded changes that one policy leaves out.
const MAX_LEFT_OUT: usize = 10_000;
/// The most teams whose weights one policy changes.
const MAX_WEIGHTS: usize = 10_000;
const MAX_NAME_LENGTH: usize = 100;

/// A what-if, once its body has been checked.
#[derive(Debug, Clone, Default)]
pub struct WhatIfRequest {
    /// The start of the span. By default just before the first change that is left out, or else the start of the log.
    pub from: Option<When>,
    /// The end of the span. By default it is now.
    pub to: Option<When>,
    /// The policies to compare with what happened.
    pub alternatives: Vec<Alternative>,
    /// What a preempted job must do again.
    pub cost: PreemptionCost,
}

/// One policy of a what-if: what it does otherwise than the log.
#[derive(Debug, Clone, Default)]
pub struct Alternative {
    /// What the answer calls the policy.
    pub name: String,
    /// A built-in policy that is put in force at the start of the span, after `changes` and before `patches`.
    pub built_in: Option<BuiltInPolicy>,
    /// The weights that teams have from the start of the span.
    pub weights: Vec<TeamWeight>,
    /// The objects that are applied at the start of the span.
    pub changes: Vec<Object>,
    /// Changes to the Configuration that is in force at the start of the span, in order.
    pub patches: Vec<ConfigurationPatch>,
    /// The events of recorded changes to leave out.
    pub without: Vec<Seq>,
}

impl WhatIfRequest {
    /// Reads the fields of a body. The `changes` and `without` at its top hold for every policy.
    pub fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let common = Alternative { name: "what-if".into(), ..Alternative::default() }.extended(fields);
        let read_policy = |fields: &mut Fields<'_, '_>| {
            let name = fields.require("name").and_then(|name| name.short_text(MAX_NAME_LENGTH));
            let policy = common.clone().extended(fields);
            Some(Alternative { name: name?, ..policy })
        };
        let policies = fields.list("policies", MAX_ALTERNATIVES, |field| field.fields(read_policy));
        let cost = read_cost(fields);
        Some(Self {
            from: fields.parse("from"),
            to: fields.parse("to"),
            alternatives: if policies.is_empty() { vec![common] } else { policies },
            cost: cost?,
        })
    }
}

fn read_cost(fields: &mut Fields<'_, '_>) -> Option<PreemptionCost> {
    let overhead = fields.get("restartCost").and_then(|field| field.parse());
    let checkpoint = fields.get("checkpoint").and_then(|field| match field.parse()? {
        Millis::ZERO => field.refuse("this must be longer than 0s; leave it out for jobs that keep all their work"),
        interval => Some(interval),
    });
    let restart = fields.get("restart").filter(|field| field.boolean() == Some(true));
    let keeps = match (restart, checkpoint) {
        (Some(field), Some(_)) => field.refuse("a job either restarts or has checkpoints; give one of the two")?,
        (Some(_), None) => WorkKept::Nothing,
        (None, Some(interval)) => WorkKept::Checkpoints(interval),
        (None, None) => WorkKept::Everything,
    };
    Some(PreemptionCost { keeps, overhead: overhead.unwrap_or_default() })
}

impl Alternative {
    /// Whether the policy is that of the log itself.
    pub(super) fn changes_nothing(&self) -> bool {
        self.built_in.is_none()
            && self.weights.is_empty()
            && self.changes.is_empty()
            && self.patches.is_empty()
            && self.without.is_empty()
    }

    /// Adds the changes that some fields name. An object replaces an earlier one of the same name.
    fn extended(mut self, fields: &mut Fields<'_, '_>) -> Self {
        let mut own = Manifests::for_what_if();
        if let Some(field) = fields.get("changes") {
            own.read(field);
        }
        let (objects, mut patches) = own.into_changes();
        let mut all = Manifests::default();
        for object in self.changes.into_iter().chain(objects) {
            all.add(object);
        }
        self.patches.extend(patches.pop());
        self.without.extend(fields.list("without", MAX_LEFT_OUT, |field| field.integer(1, u64::MAX).map(Seq)));
        self.built_in = fields.parse("builtIn").or(self.built_in);
        if let Some(field) = fields.get("weights") {
            let weights = field.map(MAX_WEIGHTS, |_: &QueueName, weight| weight.parse());
            self.weights.extend(weights.into_iter().map(|(team, weight)| TeamWeight { team, weight }));
        }
        Self { changes: all.into_objects(), ..self }
    }
}
