//! What today's rules make of another's decision, in words.

use crate::{
    api::{Judgement, Opinion},
    model::RulesVersion,
    render::{
        sentences::{AddSentences, reasons},
        words::{self, listed},
    },
};

impl AddSentences for Opinion {
    fn add_sentences(&mut self) {
        let agree = |why: String| format!("The cluster's scheduler took this decision. fairlog's rules agree: {why}.");
        let differ =
            |why: String| format!("The cluster's scheduler took this decision. fairlog's rules do not agree: {why}.");
        self.summary = match &self.judgement {
            Judgement::Unknown => {
                "The cluster's scheduler took this decision. The record lacks too much to judge it by fairlog's rules."
                    .into()
            }
            Judgement::Withheld(workload, withheld) => {
                let why = withheld.as_ref().map(reasons::withheld).unwrap_or_default();
                differ(format!("they would not let {workload} start, because {why}"))
            }
            Judgement::NoRoom(workload) => {
                differ(format!("they find no room for {workload}, and nobody whom it may preempt"))
            }
            Judgement::SameFlavors(workload) => agree(format!("{workload} fits on those flavors")),
            Judgement::OtherAdmission(workload, admission) => {
                differ(format!("they would give {workload} {}, and preempt nobody", words::usage(admission.usage())))
            }
            Judgement::SameVictim { preemptor, victim } => {
                agree(format!("they too would preempt {victim} for {preemptor}"))
            }
            Judgement::OtherVictims { preemptor, victims } => {
                differ(format!("they would preempt {} for {preemptor}", listed(victims)))
            }
            Judgement::SameAsOlderRules(rules) => older_rules(*rules, "would take the same decision"),
            Judgement::UnlikeOlderRules { rules, workload, instead: None } => {
                older_rules(*rules, &format!("would differ: {workload} would go on waiting"))
            }
            Judgement::UnlikeOlderRules { rules, workload, instead: Some(instead) } => {
                let usage = words::usage(instead.admission.usage());
                let victims = if instead.victims.is_empty() { "nobody".into() } else { listed(&instead.victims) };
                older_rules(*rules, &format!("would differ: {workload} would get {usage}, and preempt {victims}"))
            }
        };
    }
}

fn older_rules(rules: RulesVersion, outcome: &str) -> String {
    let current = RulesVersion::CURRENT;
    format!("Version {rules} of the rules took this decision. Today's rules, of version {current}, {outcome}.")
}
