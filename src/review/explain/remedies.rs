//! Single changes that would admit a waiting workload. Each is tried on a fork, and kept only if it works.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use utoipa::ToSchema;

use super::Waiting;
use crate::{
    engine::{Command, Engine, Origin},
    model::{
        Amount, Event, FlavorName, Kind, LabelSelector, LocalQueueSpec, Object, ObjectKey, Phase, PodSet,
        PreemptionPolicy, Quantity, QueueSpec, QueueingStrategy, ResourceName, Spec, StopPolicy, Submission,
        WorkloadKey, keywords,
    },
    review::{
        Moment, Result, Review,
        words::{count, listed},
    },
    scheduler::FlavorTrial,
    state::{QuotaNodeRef, State, WideAmount, Workload},
};

/// Each flavor costs forks of the whole state.
const FLAVORS_TRIED: usize = 4;

/// The least quota is sought among at most this many amounts, which takes a fork for each halving.
const MAX_QUOTA_STEPS: Amount = 1024;

type Edit = fn(&mut QueueSpec);

keywords!(RemedyKind { Count, Quota, Policy, Workload });

#[derive(Debug, Serialize, ToSchema)]
pub struct Remedy {
    pub kind: RemedyKind,
    pub summary: String,
    /// The manifest to apply, where the change is to an object.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub manifest: Option<Object>,
    /// Whom the change would have preempted at once.
    pub preempts: Vec<WorkloadKey>,
}

pub(super) fn sentences(remedies: &[Remedy]) -> Vec<String> {
    let sentence = |Remedy { summary, preempts, .. }: &Remedy| match preempts.len() {
        0 => format!("It would start if {summary}."),
        victims => format!("It would start if {summary}, at the cost of {}.", count(victims, "preemption")),
    };
    if remedies.is_empty() {
        vec!["No single change of count, quota or policy that was tried would admit it.".into()]
    } else {
        remedies.iter().map(sentence).collect()
    }
}

struct Forks<'a> {
    review: &'a Review<'a>,
    moment: &'a Moment,
    workload: &'a Workload,
}

impl Review<'_> {
    pub(super) fn remedies(&self, moment: &Moment, workload: &Workload, waiting: &Waiting) -> Result<Vec<Remedy>> {
        if waiting.has_claim {
            return Ok(Vec::new());
        }
        let (forks, state) = (Forks { review: self, moment, workload }, &*moment.state);
        let mut remedies = Vec::from_iter(forks.fewer_pods()?);
        let local_key = workload.submission.local_queue();
        if let Some(local) =
            state.objects().local_queue(&local_key).filter(|local| local.stop_policy != StopPolicy::None)
        {
            let spec =
                Spec::LocalQueue(Arc::new(LocalQueueSpec { stop_policy: StopPolicy::None, ..(**local).clone() }));
            let object = Object { key: ObjectKey { kind: Kind::LocalQueue, name: local_key.as_str().into() }, spec };
            remedies.extend(forks.with_object(
                RemedyKind::Policy,
                format!("the stopPolicy of LocalQueue/{local_key} were None"),
                object,
            )?);
        }
        if let Some(queue) = state.queueing(workload).0 {
            remedies.extend(forks.more_quota(queue, waiting)?);
            // Any change to the queue gives tries back (rule L2), so every policy would seem to help.
            if waiting.shortages.iter().all(|shortage| !shortage.out_of_tries) {
                remedies.extend(forks.other_policies(queue)?);
            }
            remedies.extend(forks.other_standing(queue)?);
        }
        Ok(remedies)
    }
}

impl Forks<'_> {
    /// Whom the commands preempt, if they get the workload admitted or a claim.
    fn play(&self, state: State, commands: Vec<Command>) -> Result<Option<Vec<WorkloadKey>>> {
        self.review.cancel.check()?;
        let mut engine = Engine::new(state);
        let events = engine
            .decide(self.moment.time, &Origin::fairlog(), commands)
            .entry
            .into_iter()
            .flat_map(|entry| entry.events);
        let preempted = events
            .filter_map(|(_, event)| if let Event::WorkloadPreempted(it) = event { Some(it.workload) } else { None });
        let starts = engine
            .state()
            .workload(self.workload.key())
            .is_some_and(|it| it.admission().is_some() && it.phase() != Phase::Stopping);
        Ok(starts.then(|| preempted.collect()))
    }

    fn with_command(&self, kind: RemedyKind, summary: String, command: Command) -> Result<Option<Remedy>> {
        Ok(self.play((*self.moment.state).clone(), vec![command])?.map(|preempts| Remedy {
            kind,
            summary,
            manifest: None,
            preempts,
        }))
    }

    fn with_object(&self, kind: RemedyKind, summary: String, object: Object) -> Result<Option<Remedy>> {
        Ok(self
            .with_command(kind, summary, Command::apply(vec![object.clone()]))?
            .map(|remedy| Remedy { manifest: Some(object), ..remedy }))
    }

    fn with_spec(
        &self,
        kind: RemedyKind,
        summary: String,
        queue: QuotaNodeRef<'_>,
        change: impl FnOnce(&mut QueueSpec),
    ) -> Result<Option<Remedy>> {
        let Some(before) = queue.queue().map(|queue| &*queue.spec) else { return Ok(None) };
        let mut spec = before.clone();
        change(&mut spec);
        if spec == *before {
            return Ok(None);
        }
        self.with_object(kind, summary, Object { key: queue.key().into(), spec: Spec::ClusterQueue(Arc::new(spec)) })
    }

    /// Bisects the count of its largest pod set, or the `minCount` if that has one.
    fn fewer_pods(&self) -> Result<Option<Remedy>> {
        let pod_sets = &self.workload.submission.pod_sets;
        let Some((index, largest)) = pod_sets.iter().enumerate().max_by_key(|(_, pod_set)| pod_set.fewest()) else {
            return Ok(None);
        };
        let (mut low, mut high, mut best) = (1, largest.fewest(), None);
        while low < high {
            let (pods, mut smaller, mut snapshot) =
                (low + (high - low) / 2, pod_sets.to_vec(), self.moment.state.snapshot());
            let PodSet { count: all, min_count, .. } = &mut smaller[index];
            *min_count.as_mut().unwrap_or(all) = pods;
            let submission = Arc::new(Submission { pod_sets: smaller.into(), ..(*self.workload.submission).clone() });
            snapshot
                .workloads
                .iter_mut()
                .filter(|it| it.submitted_seq == self.workload.submitted_seq)
                .for_each(|it| it.submission = submission.clone());
            match self.play(snapshot.into(), Vec::new())? {
                Some(preempts) => {
                    let new =
                        largest.min_count.map_or(count(pods as usize, "pod"), |_| format!("a minCount of {pods}"));
                    let summary = format!("its pod set {} had {new} in place of {}", largest.name, largest.fewest());
                    (low, best) =
                        (pods + 1, Some(Remedy { kind: RemedyKind::Count, summary, manifest: None, preempts }));
                }
                None => high = pods,
            }
        }
        Ok(best)
    }

    /// The least nominal quota on one flavor that admits the workload.
    fn more_quota(&self, queue: QuotaNodeRef<'_>, waiting: &Waiting) -> Result<Option<Remedy>> {
        let mut flavors = BTreeMap::<&FlavorName, Vec<QuotaRaise>>::new();
        for shortage in &waiting.shortages {
            let raises = flavors.entry(&shortage.trial.flavor_resource.flavor).or_default();
            // A later pod set's request includes that of the earlier ones.
            raises.retain(|raise| raise.resource != shortage.trial.flavor_resource.resource);
            raises.extend(QuotaRaise::new(queue, &shortage.trial));
        }
        // Others may take quota that only just makes room, so the second try is enough not to borrow at all.
        let first_tries: [fn(&QuotaRaise) -> Amount; 2] = [|raise| raise.to_fit, |raise| raise.to_avoid_borrowing];
        for first_try in first_tries {
            for (flavor, raises) in flavors.iter().take(FLAVORS_TRIED) {
                let mut amounts: Vec<Amount> = raises.iter().map(first_try).collect();
                let Some(mut remedy) = self.with_quota(queue, flavor, raises, &amounts)? else { continue };
                for (index, raise) in raises.iter().enumerate() {
                    let step = raise.step(amounts[index]);
                    let mut too_little = raise.nominal - 1;
                    // What just fits is usually the least, which one step less shows at once.
                    let mut probe = amounts[index] - step;
                    while probe > too_little {
                        let enough = std::mem::replace(&mut amounts[index], probe);
                        match self.with_quota(queue, flavor, raises, &amounts)? {
                            Some(smaller) => remedy = smaller,
                            None => {
                                too_little = probe;
                                amounts[index] = enough;
                            }
                        }
                        probe = amounts[index] - ((amounts[index] - too_little) / step / 2).max(1) * step;
                    }
                }
                return Ok(Some(remedy));
            }
        }
        Ok(None)
    }

    fn with_quota(
        &self,
        queue: QuotaNodeRef<'_>,
        flavor: &FlavorName,
        raises: &[QuotaRaise],
        amounts: &[Amount],
    ) -> Result<Option<Remedy>> {
        let raised = raises.iter().zip(amounts).filter(|(raise, amount)| **amount > raise.nominal);
        let raised: BTreeMap<&ResourceName, (Quantity, Quantity)> = raised
            .map(|(raise, amount)| {
                (
                    &raise.resource,
                    (Quantity::of(&raise.resource, raise.nominal), Quantity::of(&raise.resource, *amount)),
                )
            })
            .collect();
        let summary = format!(
            "the nominalQuota of {} on {flavor} were {}, up from {}",
            queue.key(),
            listed(raised.iter().map(|(resource, (_, new))| format!("{new} {resource}"))),
            listed(raised.values().map(|(old, _)| old))
        );
        self.with_spec(RemedyKind::Quota, summary, queue, |spec| {
            let flavors = spec.resource_groups.iter_mut().flat_map(|group| &mut group.flavors);
            for quota in flavors.filter(|own| own.name == *flavor).flat_map(|own| &mut own.resources) {
                if let Some((_, new)) = raised.get(&quota.name) {
                    quota.nominal_quota = *new;
                }
            }
        })
    }

    fn other_policies(&self, queue: QuotaNodeRef<'_>) -> Result<Vec<Remedy>> {
        let changes: [(&str, Edit); 5] = [
            ("stopPolicy: None", |spec| spec.stop_policy = StopPolicy::None),
            ("namespaceSelector: {}", |spec| spec.namespace_selector = Some(LabelSelector::default())),
            ("queueingStrategy: BestEffortFIFO", |spec| spec.queueing_strategy = QueueingStrategy::BestEffortFIFO),
            ("reclaimWithinCohort: Any", |spec| spec.preemption.reclaim_within_cohort = PreemptionPolicy::Any),
            ("withinClusterQueue: LowerPriority", |spec| {
                spec.preemption.within_cluster_queue =
                    spec.preemption.within_cluster_queue.max(PreemptionPolicy::LowerPriority);
            }),
        ];
        let tried = changes.into_iter().map(|(setting, change)| {
            self.with_spec(RemedyKind::Policy, format!("{} had `{setting}`", queue.key()), queue, change)
        });
        tried.filter_map(Result::transpose).collect()
    }

    /// Being active, or above everyone else of its queue.
    fn other_standing(&self, queue: QuotaNodeRef<'_>) -> Result<Option<Remedy>> {
        let target = self.workload.key().clone().into();
        if !self.workload.active {
            return self.with_command(
                RemedyKind::Workload,
                "it were active".into(),
                Command::Update { target, priority: None, active: Some(true) },
            );
        }
        let workloads = self.moment.state.workloads();
        let waiting = queue
            .workloads()
            .line
            .members()
            .map(|slot| &workloads[slot])
            .filter(|other| other.submitted_seq != self.workload.submitted_seq);
        let highest = waiting
            .map(|other| other.priority)
            .chain(queue.workloads().running.keys().map(|order| order.priority))
            .max();
        let Some(priority) =
            highest.map(|highest| highest.saturating_add(1)).filter(|priority| *priority > self.workload.priority)
        else {
            return Ok(None);
        };
        self.with_command(
            RemedyKind::Workload,
            format!("its priority were {priority}"),
            Command::Update { target, priority: Some(priority), active: None },
        )
    }
}

/// A queue's nominal quota in one resource of a flavor, and two amounts that it could be raised to.
struct QuotaRaise {
    resource: ResourceName,
    nominal: Amount,
    /// Adds just what the workload is short of.
    to_fit: Amount,
    /// Covers all that the queue uses, and the workload too.
    to_avoid_borrowing: Amount,
}

impl QuotaRaise {
    fn new(queue: QuotaNodeRef<'_>, trial: &FlavorTrial) -> Option<Self> {
        let tree_state = queue.tree_state;
        let cell = tree_state.tree.cell_named(queue.place.node, &trial.flavor_resource)?;
        let nominal = tree_state.tree[cell].nominal;
        let requested = WideAmount::from(trial.amount);
        let to_fit = nominal + requested - tree_state.planned.balance(&tree_state.tree, cell);
        Some(Self {
            resource: trial.flavor_resource.resource.clone(),
            nominal: nominal.try_into().ok()?,
            to_fit: to_fit.max(nominal).try_into().ok()?,
            to_avoid_borrowing: (tree_state.planned[cell] + requested).max(nominal).try_into().ok()?,
        })
    }

    /// By how much an amount is lowered at a time: by whole cores, bytes or devices, and by more in a wide range.
    fn step(&self, amount: Amount) -> Amount {
        let unit = Quantity::ONE.amount(&self.resource);
        let steps = (amount - self.nominal) / unit / MAX_QUOTA_STEPS;
        unit << steps.checked_ilog2().map_or(0, |bits| bits + 1)
    }
}
