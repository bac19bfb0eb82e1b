//! Reads a sample of the demand in a concurrency pool.

mod prometheus;

use super::{Field, Fields, MAX_LEVELS, Problems, read_one};
use crate::model::{Invalid, LevelDemand, LevelDemands, quoted};

const MAX_DEMAND_SEATS: f64 = 1e12;

/// Reads a sample from JSON or YAML, or from the Prometheus text of a kube-apiserver's `/metrics`.
pub fn read_demands(text: &str) -> Result<LevelDemands, Problems> {
    if prometheus::looks_like_metrics(text) {
        return Ok(prometheus::read_demands(text)?);
    }
    Ok(read_one(text, |root| root.fields(read_sample))?.value)
}

fn read_sample(fields: &mut Fields<'_, '_>) -> Option<LevelDemands> {
    Some(fields.require("levels")?.map(MAX_LEVELS, |_, level: Field<'_>| level.fields(read_level_demand)))
}

fn read_level_demand(fields: &mut Fields<'_, '_>) -> Option<LevelDemand> {
    let mut seats = |key| fields.get(key).and_then(|field| field.parse_with(parse_seats)).unwrap_or(0.0);
    Some(LevelDemand { high: seats("high"), mean: seats("mean"), stdev: seats("stdev") })
}

fn parse_seats(text: &str) -> Result<f64, Invalid> {
    match text.parse::<f64>() {
        // `abs` turns -0 into 0.
        Ok(seats) if (0.0..=MAX_DEMAND_SEATS).contains(&seats) => Ok(seats.abs()),
        _ => {
            let fix = format!("use a finite number from 0 to {MAX_DEMAND_SEATS:e}");
            Err(Invalid(format!("{} is not a number of seats; {fix}", quoted(text))))
        }
    }
}
