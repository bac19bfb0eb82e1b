//! Several policies on the same jobs, and what each would change, in words.

use serde_json::Value;

use super::{
    figures::{counted, fairness_error, grouped, hours, unit, unsaved_hours},
    highest_first,
};
use crate::{
    api::{
        Agreement, ChangeKind, DurationStats, ObjectAction, RecordSource, SimulationSummary, UsageRow, WhatIfAnswer,
        WhatIfPolicy,
    },
    model::{Kind, ResourceName},
    render::{
        sentences::field_change,
        tables::cells::{median, p95, percent},
        words::{listed, some_of},
    },
};

/// If less of the waits or the hours than this agrees, the report warns against reading a simulated wait as a forecast.
const GOOD_AGREEMENT: f64 = 0.8;

/// What a sentence calls a figure, and that figure of a row.
type Measure<'a> = (String, &'a dyn Fn(&UsageRow) -> String);

/// The runs that a report compares.
pub struct Comparison {
    /// What the log holds, if the policies are not compared with that but with a replay of it.
    pub(super) record: Option<Run>,
    /// What the policies are compared with.
    pub(super) reference: Run,
    pub(super) policies: Vec<Run>,
    /// How near the replay is to an observed record.
    agreement: Option<Agreement>,
    /// Sentences about what the simulations left out or assumed.
    pub(super) notes: Vec<String>,
}

/// The jobs under one policy.
pub(super) struct Run {
    pub summary: SimulationSummary,
    pub is_simulated: bool,
}

impl Run {
    fn simulated(summary: SimulationSummary) -> Self {
        Self { summary, is_simulated: true }
    }

    /// The run's name, which says so if the run is simulated.
    pub fn label(&self) -> String {
        if self.is_simulated { format!("{} (simulated)", self.summary.name) } else { self.summary.name.clone() }
    }

    pub fn total(&self) -> &UsageRow {
        &self.summary.total.usage
    }

    pub fn queue(&self, name: &str) -> Option<&UsageRow> {
        self.summary.queues.get(name).map(|queue| &queue.usage)
    }
}

impl Comparison {
    /// The runs of a what-if that was asked about some policies.
    pub fn of_what_if(answer: WhatIfAnswer, asked: &[WhatIfPolicy]) -> Self {
        let mut notes: Vec<String> = answer.warnings.iter().map(|warning| format!("{warning}.")).collect();
        notes.extend(asked.iter().zip(&answer.policies).filter_map(|(asked, played)| settings(asked, &played.changes)));
        let mut policies = Vec::new();
        for policy in answer.policies {
            notes.extend(policy.divergence.notes.iter().map(|note| format!("Under {}: {note}.", policy.summary.name)));
            policies.push(Run::simulated(policy.summary));
        }
        if answer.unknown_lengths > 0 {
            notes.push(format!(
                "The log does not have the full length of {}, which had timed out or had not ended. A simulation lets such a \
                 job run on.",
                counted(answer.unknown_lengths, "job")
            ));
        }
        let mut agreement = None;
        // Where older rules decided the log, the what-if has added a replay of its own after the policies.
        let mut replay = if policies.len() > asked.len() { policies.pop() } else { None };
        if let Some(baseline) = answer.baseline {
            if !baseline.not_modelled.is_empty() {
                notes.push(format!("The simulations leave out {}.", listed(&baseline.not_modelled)));
            }
            if !baseline.not_in_kueue.is_empty() {
                let settings = listed(&baseline.not_in_kueue);
                notes.push(format!(
                    "These settings are fairlog's own, and the cluster's scheduler lacks them: {settings}."
                ));
            }
            agreement = Some(baseline.agreement);
            replay = Some(Run::simulated(baseline.unchanged));
        }
        let logged = if answer.actual.name == RecordSource::Simulated.as_str() {
            Run::simulated(SimulationSummary { name: "the log".into(), ..answer.actual })
        } else {
            Run { summary: answer.actual, is_simulated: false }
        };
        match replay {
            Some(replay) => Self { record: Some(logged), reference: replay, policies, agreement, notes },
            None => Self { record: None, reference: logged, policies, agreement, notes },
        }
    }

    pub(super) fn of_simulations(first: &SimulationSummary, others: &[SimulationSummary]) -> Self {
        let policies = others.iter().cloned().map(Run::simulated).collect();
        Self { record: None, reference: Run::simulated(first.clone()), policies, agreement: None, notes: Vec::new() }
    }

    /// All runs, in the order of their columns.
    pub(super) fn runs(&self) -> Vec<&Run> {
        self.record.iter().chain([&self.reference]).chain(&self.policies).collect()
    }

    /// A warning for each run in which jobs did not run, because leaving jobs out flatters all its other figures.
    pub(super) fn jobs_that_never_ran(&self) -> Vec<String> {
        let first = self.record.as_ref().unwrap_or(&self.reference);
        let mut warnings = Vec::new();
        for run in self.runs() {
            let mut sentences = Vec::from_iter(never_fit(&run.summary));
            let fewer = first.total().first_waits.count.saturating_sub(run.total().first_waits.count);
            if fewer > 0 {
                sentences.push(format!(
                    "Only {} started by the end, against {} in {}. The waits of the other {} are not in its percentiles.",
                    counted(run.total().first_waits.count, "job"),
                    grouped(first.total().first_waits.count),
                    first.label(),
                    grouped(fewer)
                ));
            }
            if !sentences.is_empty() {
                warnings.push(format!("In {}: {}", run.label(), sentences.join(" ")));
            }
        }
        warnings
    }

    /// What the policies are compared with, and how far that can be trusted.
    pub(super) fn basis(&self, resource: &ResourceName) -> Vec<String> {
        let mut sentences =
            vec!["Each policy was simulated on the same jobs, with the same times of submission.".into()];
        let Some(record) = &self.record else {
            sentences.push(format!("It is compared with {}.", self.reference.label()));
            return sentences;
        };
        sentences.push(format!(
            "It is compared with {}, in which fairlog's rules schedule them with no change of policy.",
            self.reference.label()
        ));
        let Some(Agreement { waits, hours }) = &self.agreement else { return sentences };
        let of_waits = waits.map(|part| format!("{} of the first waits", percent(Some(part))));
        let of_hours = hours.get(resource).map(|part| format!("{} of the {}", percent(Some(*part)), unit(resource)));
        if of_waits.is_some() || of_hours.is_some() {
            sentences.push(format!(
                "That replay agrees with the record in {}.",
                listed(of_waits.into_iter().chain(of_hours))
            ));
        }
        if waits.iter().chain(hours.get(resource)).any(|part| *part < GOOD_AGREEMENT) {
            let [replayed, recorded] = [&self.reference, record].map(|run| or_none(median(&run.total().waits)));
            sentences.push(format!(
                "Its median wait is {replayed}, and the record's is {recorded}. So the simulated waits show how the policies \
                 differ from each other, and are no forecast for this cluster."
            ));
        }
        sentences
    }

    /// What one policy would change.
    pub(super) fn effects(&self, policy: &Run, resource: &ResourceName) -> Vec<String> {
        if policy.summary.queues == self.reference.summary.queues {
            return vec![format!("Every queue would have the same figures as in {}.", self.reference.label())];
        }
        let unit = unit(resource);
        let measures: [Measure<'_>; 6] = [
            ("the median wait".into(), &|row| median(&row.waits)),
            ("the 95% mark of waits".into(), &|row| p95(&row.waits)),
            ("the number of preemptions".into(), &|row| grouped(row.preemptions)),
            (format!("the unsaved {unit}"), &|row| hours(resource, unsaved_hours(row, resource))),
            ("the fairness error".into(), &|row| percent(fairness_error(row, resource))),
            (format!("the {unit} used"), &|row| hours(resource, row.used_hours(resource))),
        ];
        let changes = measures.iter().filter_map(|(name, figure)| {
            let [before, after] = [&self.reference, policy].map(|run| or_none(figure(run.total())));
            (before != after).then(|| format!("{name} from {before} to {after}"))
        });
        let changes: Vec<String> = changes.collect();
        let mut sentences = vec![if changes.is_empty() {
            "It would not change the waits, the preemptions or the hours of the cluster as a whole.".into()
        } else {
            format!("It would change {}.", listed(changes))
        }];
        sentences.extend(self.queues_most_affected(policy));
        sentences
    }

    /// The queue whose waits would shrink most under a policy, and the one whose waits would grow most.
    fn queues_most_affected(&self, policy: &Run) -> Vec<String> {
        let waits = self.reference.summary.queues.iter().filter_map(|(name, queue)| {
            let change = WaitChange { queue: name, before: queue.usage.waits, after: policy.queue(name)?.waits };
            (change.before.count > 0 && change.after.count > 0 && p95(&change.before) != p95(&change.after))
                .then_some(change)
        });
        let ranked = highest_first(waits, WaitChange::seconds_saved);
        let gains = ranked.first().filter(|change| change.seconds_saved() > 0.0).map(|change| ("gain", change));
        let loses = ranked.last().filter(|change| change.seconds_saved() < 0.0).map(|change| ("lose", change));
        let sentence = |(verb, WaitChange { queue, before, after }): (&str, &WaitChange<'_>)| {
            format!(
                "The queue {queue} would {verb} most: its 95% mark would go from {} to {}.",
                p95(before),
                p95(after)
            )
        };
        gains.into_iter().chain(loses).map(sentence).collect()
    }
}

/// The waits of one queue in the reference, and under a policy.
struct WaitChange<'a> {
    queue: &'a str,
    before: DurationStats,
    after: DurationStats,
}

impl WaitChange<'_> {
    fn seconds_saved(&self) -> f64 {
        self.before.p95_seconds.0 - self.after.p95_seconds.0
    }
}

/// What a policy of manifests changes, as a sentence. A built-in policy has a summary of its own.
fn settings(policy: &WhatIfPolicy, changes: &[ObjectAction]) -> Option<String> {
    if policy.changes.built_in.is_some() {
        return None;
    }
    let configuration = policy.changes.changes.iter().find(|manifest| manifest["kind"] == "Configuration");
    let changed = changes.iter().filter(|change| change.action != ChangeKind::Unchanged);
    let changes = changed.map(|change| match (change.fields.as_slice(), configuration) {
        ([], Some(manifest)) if change.object.kind == Kind::Configuration => {
            format!("the Configuration sets {}", listed(fields_set("", manifest)))
        }
        ([], _) => format!("{} is {}", change.object, change.action.as_str()),
        (fields, _) => format!("{} changes {}", change.object, listed(fields.iter().map(field_change))),
    });
    Some(format!(
        "Under {}, {}.",
        policy.name,
        match Vec::from_iter(changes).as_slice() {
            [] => "nothing is changed".into(),
            changes => some_of(changes),
        }
    ))
}

/// Each setting at or below a path of a manifest, as in `overtakingLimit to "1h"`.
fn fields_set(path: &str, value: &Value) -> Vec<String> {
    match value {
        _ if matches!(path, "apiVersion" | "kind") => Vec::new(),
        Value::Object(fields) if !fields.is_empty() => {
            let below = |(name, value)| fields_set(format!("{path}.{name}").trim_start_matches('.'), value);
            fields.iter().flat_map(below).collect()
        }
        _ => vec![format!("{path} to {value}")],
    }
}

/// How many jobs of a run no waiting would admit.
pub(super) fn never_fit_count(summary: &SimulationSummary) -> usize {
    summary.never_fit.iter().map(|reason| reason.count).sum()
}

/// A sentence about those jobs, if there are any.
pub(super) fn never_fit(summary: &SimulationSummary) -> Option<String> {
    let commonest = summary.never_fit.first()?;
    let all = never_fit_count(summary);
    let reason = if commonest.count < all {
        format!("The reason for {} of them", grouped(commonest.count))
    } else {
        "The reason".into()
    };
    Some(format!(
        "{} can never run. {reason} is, as for {}: {}.",
        counted(all, "job"),
        commonest.examples.first()?,
        commonest.reason
    ))
}

fn or_none(figure: String) -> String {
    if figure.is_empty() { "none".into() } else { figure }
}
