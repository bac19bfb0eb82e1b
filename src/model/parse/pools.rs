//! Reads pools, Kubernetes' priority levels, and samples of demand.

use std::collections::BTreeSet;

use super::{Field, Fields, Problem, Problems, queues::once, read_one};
use crate::model::{
    DEFAULT_LEVEL_SHARES, DEFAULT_LEVEL_WEIGHT, Demands, Invalid, Level, LevelDemand, LevelName, LevelTerms, PoolSpec,
    PriorityLevelSpec, not_one_of, quoted,
};

pub const MAX_LEVELS: usize = 256;
const MAX_NUMBER: u32 = i32::MAX as u32;
const MAX_DEMAND: f64 = 1e12;
/// An API server drops a field that it does not know, but keeps an annotation.
const WEIGHT_ANNOTATION: &str = "fairlog.dev/weight";
const GAUGE_PREFIX: &str = "apiserver_flowcontrol_demand_seats_";

pub(super) fn pool(fields: &mut Fields<'_, '_>) -> Option<PoolSpec> {
    let (seats, mut names) = (fields.require("seats").and_then(|field| field.integer(1, MAX_NUMBER)), BTreeSet::new());
    let mut level = |fields: &mut Fields<'_, '_>| {
        let name = fields.require("name").and_then(|field| once(&field, &mut names));
        let exempt = fields.get("exempt").and_then(|field| field.boolean()).unwrap_or(false);
        let terms = terms(fields, exempt, None);
        Some(Level { name: name?, exempt, terms })
    };
    let levels = fields.get("levels").map(|list| {
        let levels = list.list(1, MAX_LEVELS, |field| field.fields(&mut level));
        if !levels.is_empty() && levels.iter().all(|level| level.terms.nominal_concurrency_shares == 0) {
            list.error("no level has any nominalConcurrencyShares, so the seats would be nobody's; give one some");
        }
        levels
    });
    Some(PoolSpec { seats: seats?, levels: levels.unwrap_or_default() })
}

fn default_terms(exempt: bool, weight: Option<u32>) -> LevelTerms {
    let nominal_concurrency_shares = if exempt { 0 } else { DEFAULT_LEVEL_SHARES };
    LevelTerms {
        nominal_concurrency_shares,
        lendable_percent: 0,
        borrowing_limit_percent: None,
        weight: weight.unwrap_or(DEFAULT_LEVEL_WEIGHT),
    }
}

fn terms(fields: &mut Fields<'_, '_>, exempt: bool, weight: Option<u32>) -> LevelTerms {
    let (mut number, defaults) =
        (|key, min, max| fields.get(key).and_then(|field| field.integer(min, max)), default_terms(exempt, weight));
    LevelTerms {
        nominal_concurrency_shares: number("nominalConcurrencyShares", 0, MAX_NUMBER)
            .unwrap_or(defaults.nominal_concurrency_shares),
        lendable_percent: number("lendablePercent", 0, 100).unwrap_or(0),
        borrowing_limit_percent: number("borrowingLimitPercent", 0, MAX_NUMBER),
        weight: number("weight", 1, MAX_NUMBER).unwrap_or(defaults.weight),
    }
}

/// `fields` are those of the whole manifest.
pub(super) fn priority_level(fields: &mut Fields<'_, '_>) -> Option<PriorityLevelSpec> {
    let annotation = fields.whole().below(&["metadata", "annotations", WEIGHT_ANNOTATION]);
    let weight = annotation.and_then(|field| field.integer(1, MAX_NUMBER));
    fields.require("spec")?.fields(|fields| {
        fields.misplaced("weight", "put the weight under spec.limited");
        let kinds = ["Limited", "Exempt"];
        let kind = fields.require("type").and_then(|field| {
            field
                .parse_with(|text| kinds.into_iter().find(|kind| *kind == text).ok_or_else(|| not_one_of(text, &kinds)))
        });
        let exempt = kind == Some("Exempt");
        let (block, other) = if exempt { ("exempt", "limited") } else { ("limited", "exempt") };
        fields.misplaced(other, "this does not go with the level's type; remove it, or change the type");
        let read = |fields: &mut Fields<'_, '_>| {
            // What becomes of a request over the limit is the server's own business.
            fields.ignore(&["limitResponse"]);
            Some(terms(fields, exempt, weight))
        };
        let terms = fields.nested(block, read).unwrap_or(default_terms(exempt, weight));
        kind.map(|_| {
            if exempt {
                PriorityLevelSpec::Exempt { exempt: terms }
            } else {
                PriorityLevelSpec::Limited { limited: terms }
            }
        })
    })
}

/// A sample, as JSON or YAML, or as the Prometheus text of a kube-apiserver's `/metrics`.
pub fn read_demands(text: &str) -> Result<Demands, Problems> {
    if text.lines().any(|line| line.starts_with("# TYPE ") || line.starts_with(GAUGE_PREFIX)) {
        return gauges(text);
    }
    let seats = |field: Field<'_>| field.parse_with(|text| demand_seats(text).map_err(Invalid));
    let demand = |_: &LevelName, field: Field<'_>| {
        field.fields(|fields| {
            let [high, mean, stdev] =
                ["high", "mean", "stdev"].map(|key| fields.get(key).and_then(seats).unwrap_or(0.0));
            Some(LevelDemand { high, mean, stdev })
        })
    };
    read_one(text, |root| root.fields(|fields| Some(fields.require("levels")?.map(MAX_LEVELS, demand))))
        .map(|checked| checked.value)
}

fn demand_seats(text: &str) -> Result<f64, String> {
    let seats = text.parse::<f64>().ok().filter(|seats| (0.0..=MAX_DEMAND).contains(seats));
    seats.map(f64::abs).ok_or_else(|| {
        format!("{} is not a number of seats; use a finite number from 0 to {MAX_DEMAND:e}", quoted(text))
    })
}

fn gauges(text: &str) -> Result<Demands, Problems> {
    let (mut demands, mut seen) = (Demands::new(), BTreeSet::new());
    for (line, rest) in
        (1..).zip(text.lines()).filter_map(|(line, text)| Some((line, text.trim().strip_prefix(GAUGE_PREFIX)?)))
    {
        let Some((gauge @ ("high_watermark" | "average" | "stdev"), rest)) = rest.split_once('{') else { continue };
        let problem =
            |field: String, message: String| Problem { field: Some(field), ..Problem::at_line(line, message) };
        let labelled = rest
            .rsplit_once('}')
            .and_then(|(labels, value)| Some((labels.split_once("priority_level=\"")?.1.split_once('"')?.0, value)));
        let (level, value) = labelled.ok_or_else(|| {
            problem(format!("{GAUGE_PREFIX}{gauge}"), "it has no priority_level, or is cut short".into())
        })?;
        let problem = |message: String| problem(format!("{GAUGE_PREFIX}{gauge} of {}", quoted(level)), message);
        let name: LevelName = level.parse().map_err(|invalid: Invalid| problem(invalid.0))?;
        if !seen.insert((level, gauge)) || demands.len() > MAX_LEVELS {
            return Err(problem(
                "it is given twice, or there are too many levels; send one scrape of one server".into(),
            )
            .into());
        }
        let (seats, demand) = (
            demand_seats(value.split_whitespace().next().unwrap_or("")).map_err(problem)?,
            demands.entry(name).or_default(),
        );
        match gauge {
            "high_watermark" => demand.high = seats,
            "average" => demand.mean = seats,
            _ => demand.stdev = seats,
        }
    }
    if demands.is_empty() || seen.len() != 3 * demands.len() {
        let message = format!(
            "each level needs the gauges {GAUGE_PREFIX}high_watermark, _average and _stdev; send all of a kube-apiserver's /metrics"
        );
        return Err(Problem { message, ..Problem::default() }.into());
    }
    Ok(demands)
}
