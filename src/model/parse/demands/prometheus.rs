//! Reads the demand of each priority level from a kube-apiserver's `/metrics`, in the Prometheus text format.
//!
//! Only three gauges matter, so every other line is passed over without being parsed.

use std::collections::BTreeSet;

use super::parse_seats;
use crate::model::{
    Invalid, LevelDemands, LevelName,
    parse::{MAX_LEVELS, Problem},
    quoted,
};

const GAUGE_PREFIX: &str = "apiserver_flowcontrol_demand_seats_";

/// The three gauges that describe a level's demand.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DemandGauge {
    HighWatermark,
    Average,
    Stdev,
}

impl DemandGauge {
    const ALL: [Self; 3] = [Self::HighWatermark, Self::Average, Self::Stdev];

    /// What follows [`GAUGE_PREFIX`] in the gauge's name.
    fn suffix(self) -> &'static str {
        match self {
            Self::HighWatermark => "high_watermark",
            Self::Average => "average",
            Self::Stdev => "stdev",
        }
    }
}

/// Whether a text is Prometheus metrics rather than JSON or YAML.
pub(super) fn looks_like_metrics(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("# TYPE ") || line.starts_with(GAUGE_PREFIX))
}

/// Reads one scrape of one server, which must have all three gauges of every level that it names.
pub(super) fn read_demands(text: &str) -> Result<LevelDemands, Problem> {
    let mut demands = LevelDemands::new();
    let mut seen = BTreeSet::new();
    for (line_number, line) in (1..).zip(text.lines()) {
        let Some((gauge, after_brace)) = split_gauge(line) else { continue };
        let Some((level, value)) = split_level_and_value(after_brace) else {
            let problem = Problem::at_line(line_number, "it has no priority_level, or is cut short");
            return Err(Problem { field: Some(format!("{GAUGE_PREFIX}{}", gauge.suffix())), ..problem });
        };
        let problem = |Invalid(message)| Problem {
            field: Some(format!("{GAUGE_PREFIX}{} of {}", gauge.suffix(), quoted(level))),
            ..Problem::at_line(line_number, message)
        };
        let name: LevelName = level.parse().map_err(problem)?;
        if !seen.insert((level, gauge)) || demands.len() > MAX_LEVELS {
            let message = "it is given twice, or there are too many levels; send one scrape of one server";
            return Err(problem(Invalid(message.into())));
        }
        let seats = parse_seats(value).map_err(problem)?;
        let demand = demands.entry(name).or_default();
        match gauge {
            DemandGauge::HighWatermark => demand.high = seats,
            DemandGauge::Average => demand.mean = seats,
            DemandGauge::Stdev => demand.stdev = seats,
        }
    }
    if demands.is_empty() || seen.len() != DemandGauge::ALL.len() * demands.len() {
        let fix = "send all of a kube-apiserver's /metrics";
        let message = format!("each level needs the gauges {GAUGE_PREFIX}high_watermark, _average and _stdev; {fix}");
        return Err(Problem::without_place(message));
    }
    Ok(demands)
}

/// Splits `name{labels} value` after its opening brace, if the name is that of a gauge of demand.
fn split_gauge(line: &str) -> Option<(DemandGauge, &str)> {
    let (suffix, after_brace) = line.trim().strip_prefix(GAUGE_PREFIX)?.split_once('{')?;
    let gauge = DemandGauge::ALL.into_iter().find(|gauge| gauge.suffix() == suffix)?;
    Some((gauge, after_brace))
}

/// Finds the `priority_level` and the value in `labels} value`, which a timestamp may follow.
fn split_level_and_value(after_brace: &str) -> Option<(&str, &str)> {
    let (labels, after_labels) = after_brace.rsplit_once('}')?;
    let (_, from_level) = labels.split_once("priority_level=\"")?;
    let (level, _) = from_level.split_once('"')?;
    Some((level, after_labels.split_whitespace().next().unwrap_or("")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LevelDemand;

    const SCRAPE: &str = r#"# TYPE apiserver_flowcontrol_demand_seats_average gauge
apiserver_flowcontrol_demand_seats_average{priority_level="low"} 1.5
apiserver_flowcontrol_demand_seats_smoothed{priority_level="low"} 9
apiserver_flowcontrol_demand_seats_stdev{job="api",priority_level="low"} 2e-1 1700000000
apiserver_flowcontrol_demand_seats_high_watermark{priority_level="low"} 3
"#;

    #[test]
    fn three_gauges_make_a_levels_demand() {
        let demand = LevelDemand { high: 3.0, mean: 1.5, stdev: 0.2 };
        assert_eq!(read_demands(SCRAPE), Ok(LevelDemands::from([(LevelName::trusted("low"), demand)])));
    }

    #[test]
    fn anything_but_one_whole_scrape_is_refused() {
        for (text, part) in [
            (SCRAPE.repeat(2), "line 7: apiserver_flowcontrol_demand_seats_average of \"low\": it is given twice"),
            (SCRAPE.replace("_stdev", "_other"), "each level needs the gauges"),
            (SCRAPE.replace("} 3", ""), "line 5: apiserver_flowcontrol_demand_seats_high_watermark: it has no"),
            (SCRAPE.replace("1.5", "NaN"), "\"NaN\" is not a number of seats"),
        ] {
            let message = read_demands(&text).unwrap_err().to_string();
            assert!(message.contains(part), "{message}");
        }
    }
}
