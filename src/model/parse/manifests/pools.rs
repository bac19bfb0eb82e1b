//! Reads a ConcurrencyPool, and Kubernetes' PriorityLevelConfiguration.

use std::collections::BTreeSet;

use crate::model::{
    DEFAULT_LEVEL_SHARES, DEFAULT_LEVEL_WEIGHT, Invalid, LevelName, LevelTerms, PoolLevel, PoolSpec, PriorityLevelSpec,
    not_one_of,
    parse::{Field, Fields, values::unique_name},
};

/// How many priority levels a concurrency pool may have.
pub const MAX_LEVELS: usize = 256;
const MAX_INT32: u32 = i32::MAX as u32;
/// Holds a level's weight in a cluster: an API server drops a field that it does not know, but keeps an annotation.
const WEIGHT_ANNOTATION: &str = "fairlog.dev/weight";

/// Whether a priority level's requests must wait for seats.
#[derive(Clone, Copy)]
enum PriorityLevelType {
    Limited,
    Exempt,
}

impl PriorityLevelType {
    fn parse(text: &str) -> Result<Self, Invalid> {
        match text {
            "Limited" => Ok(Self::Limited),
            "Exempt" => Ok(Self::Exempt),
            _ => Err(not_one_of(text, &["Limited", "Exempt"])),
        }
    }

    /// The terms of a level of this type that sets none.
    fn default_terms(self) -> LevelTerms {
        let nominal_concurrency_shares = match self {
            Self::Limited => DEFAULT_LEVEL_SHARES,
            Self::Exempt => 0,
        };
        LevelTerms {
            nominal_concurrency_shares,
            lendable_percent: 0,
            borrowing_limit_percent: None,
            weight: DEFAULT_LEVEL_WEIGHT,
        }
    }
}

/// Reads the `spec` of a ConcurrencyPool.
pub(super) fn read_pool(fields: &mut Fields<'_, '_>) -> Option<PoolSpec> {
    let seats = fields.require("seats").and_then(|field| field.integer(1, MAX_INT32));
    let levels = fields.get("levels").map(|list| read_levels(&list)).unwrap_or_default();
    Some(PoolSpec { seats: seats?, levels })
}

fn read_levels(list: &Field<'_>) -> Vec<PoolLevel> {
    let mut names = BTreeSet::new();
    let levels = list.list(1, MAX_LEVELS, |item| item.fields(|fields| read_level(fields, &mut names)));
    if !levels.is_empty() && levels.iter().all(|level| level.terms.nominal_concurrency_shares == 0) {
        list.error("no level has any nominalConcurrencyShares, so the seats would be nobody's; give one some");
    }
    levels
}

fn read_level(fields: &mut Fields<'_, '_>, names: &mut BTreeSet<LevelName>) -> Option<PoolLevel> {
    let name = fields.require("name").and_then(|field| unique_name(&field, names));
    let exempt = fields.get("exempt").and_then(|field| field.boolean()).unwrap_or(false);
    let level_type = if exempt { PriorityLevelType::Exempt } else { PriorityLevelType::Limited };
    let terms = read_terms(fields, level_type.default_terms());
    Some(PoolLevel { name: name?, exempt, terms })
}

fn read_terms(fields: &mut Fields<'_, '_>, defaults: LevelTerms) -> LevelTerms {
    let mut integer = |key, min, max| fields.get(key).and_then(|field| field.integer(min, max));
    LevelTerms {
        nominal_concurrency_shares: integer("nominalConcurrencyShares", 0, MAX_INT32)
            .unwrap_or(defaults.nominal_concurrency_shares),
        lendable_percent: integer("lendablePercent", 0, 100).unwrap_or(defaults.lendable_percent),
        borrowing_limit_percent: integer("borrowingLimitPercent", 0, MAX_INT32),
        weight: integer("weight", 1, MAX_INT32).unwrap_or(defaults.weight),
    }
}

/// Reads a PriorityLevelConfiguration from its whole manifest, because its weight may be in an annotation.
pub(super) fn read_priority_level(manifest: &mut Fields<'_, '_>) -> Option<PriorityLevelSpec> {
    let annotation = manifest.whole().below(&["metadata", "annotations", WEIGHT_ANNOTATION]);
    let default_weight =
        annotation.and_then(|field| field.integer_or_string(1, MAX_INT32)).unwrap_or(DEFAULT_LEVEL_WEIGHT);
    manifest.require("spec")?.fields(|spec| read_priority_level_spec(spec, default_weight))
}

fn read_priority_level_spec(fields: &mut Fields<'_, '_>, default_weight: u32) -> Option<PriorityLevelSpec> {
    fields.misplaced("weight", "put the weight under spec.limited");
    let written_type = fields.require("type").and_then(|field| field.parse_with(PriorityLevelType::parse));

    // Without a valid type the rest is checked as for the usual one, so that all problems are reported at once.
    let level_type = written_type.unwrap_or(PriorityLevelType::Limited);
    let (own_key, other_key) = match level_type {
        PriorityLevelType::Limited => ("limited", "exempt"),
        PriorityLevelType::Exempt => ("exempt", "limited"),
    };
    fields.misplaced(other_key, "this does not go with the level's type; remove it, or change the type");
    let defaults = LevelTerms { weight: default_weight, ..level_type.default_terms() };
    let terms = fields.nested(own_key, |fields| {
        // What becomes of a request over the limit is the server's own business.
        fields.ignore(&["limitResponse"]);
        Some(read_terms(fields, defaults))
    });
    let terms = terms.unwrap_or(defaults);

    Some(match written_type? {
        PriorityLevelType::Limited => PriorityLevelSpec::Limited { limited: terms },
        PriorityLevelType::Exempt => PriorityLevelSpec::Exempt { exempt: terms },
    })
}
