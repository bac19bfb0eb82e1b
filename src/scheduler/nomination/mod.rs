//! Works out what one pending workload would get if it were alone: its flavors, its number of pods and its victims.
//!
//! - [`nominate`] tries the full number of pods, and then fewer (section R).
//! - `flavors` gives each pod set its flavors, and asks `preemption` for the victims (section F).
//! - `verdict` ranks what the flavors can offer.
//! - `prefilter` shows cheaply that a nomination would be in vain.

mod flavors;
pub(super) mod prefilter;
mod verdict;

use smallvec::SmallVec;

use super::{
    context::CycleContext,
    preemption::{self, ProtectionWaiver, Victim, VictimRequest},
    trace::AssignmentMode,
    view::TreeView,
};
use crate::{
    model::{Admission, Amount, Backfill, PodSet, PodSetAssignment},
    state::{CellId, FlavorOptions, FlavorResourceId, QuotaNodeId, ResourceVector, Workload},
};

/// Judges a workload alone: at its full count, and then with as few pods left out as lets it act (rules C2, R1, R2).
///
/// If no count works, the result is the nomination for the full count.
pub(super) fn nominate<'a>(context: &mut CycleContext<'a>, nominee: Nominee<'a, '_>) -> Box<Nomination<'a>> {
    context.trace.begin_workload(nominee.workload.key());
    let mut best = flavors::assign(context, nominee, 0);
    let largest_cut = largest_cut(nominee.workload);
    if best.can_act() || largest_cut == 0 {
        return best;
    }
    let mut low = 0;
    let mut high = largest_cut + 1;
    while low < high {
        let cut = low + (high - low) / 2;
        if cut == 0 {
            // The full count has already failed.
            break;
        }
        let probe = flavors::assign(context, nominee, cut);
        if probe.can_act() {
            best = probe;
            high = cut;
        } else {
            low = cut + 1;
        }
    }
    best
}

/// Judges a workload with the fewest pods that it accepts.
pub(super) fn nominate_fewest_pods<'a>(
    context: &mut CycleContext<'a>,
    nominee: Nominee<'a, '_>,
) -> Box<Nomination<'a>> {
    flavors::assign(context, nominee, largest_cut(nominee.workload))
}

fn largest_cut(workload: &Workload) -> u32 {
    workload.submission.pod_sets.iter().map(|pod_set| pod_set.count - pod_set.min_pods()).sum()
}

/// A pending workload that is to be judged.
#[derive(Clone, Copy)]
pub(super) struct Nominee<'a, 'o> {
    pub workload: &'a Workload,
    pub queue: QuotaNodeId,
    pub options: &'o FlavorOptions,
    pub waiver: ProtectionWaiver,
}

impl<'a, 'o> Nominee<'a, 'o> {
    /// A workload that is judged with every protection in force.
    pub fn new(workload: &'a Workload, queue: QuotaNodeId, options: &'o FlavorOptions) -> Self {
        Self { workload, queue, options, waiver: ProtectionWaiver::None }
    }
}

/// What a workload would get. It is large and often moved, so it comes in a box.
pub(super) struct Nomination<'a> {
    pub workload: &'a Workload,
    pub queue: QuotaNodeId,
    pub mode: AssignmentMode,
    /// How far up the tree the workload borrows (rule Q8).
    pub height: u32,
    /// What all the pod sets that got flavors use together.
    pub usage: ResourceVector,
    /// The flavor resources in which the workload does not fit as things are (rule F11).
    pub contested: SmallVec<[FlavorResourceId; 4]>,
    pub victims: Vec<Victim<'a>>,
    /// Why the workload may use room that is held for another, if it would.
    pub backfill: Option<Box<Backfill>>,
    /// How many pods partial admission leaves out.
    cut: u32,
    assigned: SmallVec<[AssignedAmount; 3]>,
}

/// What one pod set was given in one flavor resource.
struct AssignedAmount {
    pod_set_index: usize,
    cell: CellId,
    amount: Amount,
}

impl<'a> Nomination<'a> {
    /// A nomination in which no pod set has a flavor yet.
    fn unassigned(nominee: Nominee<'a, '_>, cut: u32) -> Box<Self> {
        Box::new(Self {
            workload: nominee.workload,
            queue: nominee.queue,
            mode: AssignmentMode::NoFit,
            height: 0,
            usage: ResourceVector::default(),
            contested: SmallVec::new(),
            victims: Vec::new(),
            backfill: None,
            cut,
            assigned: SmallVec::new(),
        })
    }

    /// Whether the workload fits, or has victims that make it fit (rule P2).
    pub fn can_act(&self) -> bool {
        self.mode == AssignmentMode::Fit || !self.victims.is_empty()
    }

    fn pod_count(&self, pod_set: &PodSet) -> u32 {
        if pod_set.min_count.is_some() { pod_set.count - self.cut } else { pod_set.count }
    }

    /// What victims must make room for: the usage without its zero amounts (rule V1).
    pub fn need(&self) -> ResourceVector {
        self.usage.positive().copied().collect()
    }

    /// The request for victims that make room for `need`.
    pub fn request<'s>(&'s self, need: &'s ResourceVector, waiver: ProtectionWaiver) -> VictimRequest<'s> {
        VictimRequest {
            preemptor: self.workload.as_preemptor(),
            queue: self.queue,
            contested: &self.contested,
            need,
            waiver,
        }
    }

    /// Swaps the victims for ones that lose less work, if there are any (rule W2).
    ///
    /// That never changes whether a workload can act, so it is put off until the victims themselves matter.
    pub fn prefer_cheaper_victims(&mut self, context: &mut CycleContext<'a>) {
        context.trace.begin_workload(self.workload.key());
        let need = self.need();
        let request = self.request(&need, ProtectionWaiver::None);
        if let Some(cheaper) = preemption::find_cheaper_victims(context, request, &self.victims) {
            self.victims = cheaper;
        }
    }

    /// The flavors and counts by name, as the log records them.
    pub fn admission(&self, view: &TreeView<'_>) -> Admission {
        let pod_sets = self.workload.submission.pod_sets.iter().enumerate().map(|(index, pod_set)| {
            let own = self.assigned.iter().filter(|assigned| assigned.pod_set_index == index);
            let usage = own.map(|assigned| (view.tree.flavor_resource_of(assigned.cell).clone(), assigned.amount));
            PodSetAssignment { name: pod_set.name.clone(), count: self.pod_count(pod_set), usage: usage.collect() }
        });
        Admission { cluster_queue: view.queue_name(self.queue), pod_sets: pod_sets.collect() }
    }
}
