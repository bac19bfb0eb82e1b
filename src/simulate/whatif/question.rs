//! Reads a what-if.

use crate::{
    api::When,
    model::{
        Millis, Object, Seq,
        parse::{ConfigurationPatch, Fields, Manifests},
    },
    review::{PreemptionCost, WorkKept},
};

pub const MAX_ALTERNATIVES: usize = 8;
const MAX_LEFT_OUT: usize = 10_000;

#[derive(Debug, Clone, Default)]
pub struct WhatIfRequest {
    pub from: Option<When>,
    pub to: Option<When>,
    pub alternatives: Vec<Alternative>,
    pub penalty: PreemptionCost,
}

#[derive(Debug, Clone, Default)]
pub struct Alternative {
    pub name: String,
    /// Applied at the start of the span.
    pub changes: Vec<Object>,
    /// Changes to the Configuration that is in force at the start of the span, in order.
    pub patches: Vec<ConfigurationPatch>,
    /// Recorded changes to leave out.
    pub without: Vec<Seq>,
}

impl WhatIfRequest {
    /// `changes` and `without` at the top hold for every policy.
    pub fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let common = Alternative { name: "what-if".into(), ..Alternative::default() }.extended(fields);
        let policy = |fields: &mut Fields<'_, '_>| {
            let name = fields.require("name").and_then(|name| name.short_text(100));
            let policy = common.clone().extended(fields);
            Some(Alternative { name: name?, ..policy })
        };
        let policies = fields.list("policies", MAX_ALTERNATIVES, |field| field.fields(policy));
        let mut span = |key| fields.get(key).and_then(|field| field.parse_with(Millis::parse_with_days));
        let (checkpoint, overhead) = (span("checkpoint"), span("restartCost").unwrap_or_default());
        let keeps = match (fields.get("restart").filter(|field| field.boolean() == Some(true)), checkpoint) {
            (Some(field), Some(_)) => field.refuse("a job either restarts or has checkpoints; give one of the two")?,
            (Some(_), None) => WorkKept::Nothing,
            (None, checkpoint) => checkpoint.map_or(WorkKept::Everything, WorkKept::Checkpoints),
        };
        let alternatives = if policies.is_empty() { vec![common] } else { policies };
        Some(Self {
            from: fields.parse("from"),
            to: fields.parse("to"),
            alternatives,
            penalty: PreemptionCost { keeps, overhead },
        })
    }
}

impl Alternative {
    fn extended(mut self, fields: &mut Fields<'_, '_>) -> Self {
        let mut manifests = Manifests::default();
        self.changes.into_iter().for_each(|object| _ = manifests.add(object));
        let mut own = Manifests::default();
        fields.get("changes").into_iter().for_each(|field| own.read(field));
        let (objects, mut patches) = own.into_changes();
        for object in objects {
            manifests.add(object);
        }
        self.patches.extend(patches.pop());
        self.without.extend(fields.list("without", MAX_LEFT_OUT, |field| field.integer(1, u64::MAX).map(Seq)));
        Self { changes: manifests.into_objects(), ..self }
    }
}
