//! An estimated start and its assumptions, as sentences.

use super::AddSentences;
use crate::{
    api::{ForecastBasis, StartEstimate, StartOutlook},
    model::Time,
    render::words::count,
};

impl AddSentences for StartEstimate {
    fn add_sentences(&mut self) {
        self.summary = summary(self);
        self.assumptions = self.basis.as_ref().map(assumptions).unwrap_or_default();
    }
}

fn summary(estimate: &StartEstimate) -> String {
    let shown = |time: Option<Time>| time.map(|time| time.whole_seconds().to_string()).unwrap_or_default();
    let [expected, earliest, latest, end] =
        [estimate.expected, estimate.earliest, estimate.latest, estimate.forecast_end].map(shown);
    match estimate.outlook {
        StartOutlook::Estimated if estimate.latest.is_some() => {
            format!("It is expected to start at about {expected}, and probably between {earliest} and {latest}.")
        }
        StartOutlook::Estimated => format!(
            "It is expected to start at about {expected}, and probably not before {earliest}. It may be much later: \
             in some futures it still waited when the forecast ended."
        ),
        StartOutlook::AfterForecast => {
            format!("It has no estimated start: the forecast reaches {end}, and in most futures it still waits then.")
        }
        StartOutlook::NoBasis => "There is no basis for an estimated start: too few jobs have finished lately to say \
                                  how long those without a run-time limit will run."
            .into(),
        StartOutlook::TooFarBack => {
            "It has no estimated start: it is further back in line than a forecast looks.".into()
        }
        StartOutlook::Blocked => {
            "It has no estimated start, because it cannot start until something is changed.".into()
        }
    }
}

fn assumptions(basis: &ForecastBasis) -> Vec<String> {
    let past = basis.past.rounded();
    let mut sentences = vec![format!(
        "The forecast plays {} by fairlog's rules, in which no quota changes and no workload is withdrawn.",
        count(basis.plays, "future")
    )];
    if basis.to_their_limit + basis.endless == 0 {
        sentences.push(format!(
            "It assumes that jobs run as long as similar ones among the {} that finished in the last {past}, and no \
             longer than their limits.",
            basis.finished
        ));
    }
    if basis.to_their_limit > 0 {
        let workloads = count(basis.to_their_limit, "workload");
        sentences.push(format!("For want of a history, it assumes that a run lasts until its limit ({workloads})."));
    }
    if basis.endless > 0 {
        sentences
            .push(format!("It assumes that a run without a limit never ends ({}).", count(basis.endless, "workload")));
    }
    sentences.push(match basis.arrivals {
        0 => "It assumes that nothing more is submitted.".into(),
        _ => format!("It assumes that new jobs arrive as they did during parts of the last {past}."),
    });
    if basis.left_out > 0 {
        sentences.push(format!("It leaves out {} at the back of the lines.", count(basis.left_out, "workload")));
    }
    sentences
}
