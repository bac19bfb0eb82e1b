//! One look at one tree: the usage that heads are judged on, and a scratch copy to try things out.

use super::{Recorder, rivals::RivalCache};
use crate::{
    model::{QueueName, Time},
    state::{Blend, Charge, NodeId, Policy, Queue, Share, Stamp, State, Tree, TreeBook, TreeId, Usage},
};

pub(super) struct Judge<'a> {
    pub state: &'a State,
    pub id: TreeId,
    pub book: &'a TreeBook,
    pub tree: &'a Tree,
    pub policy: &'a Policy,
    pub now: Time,
    /// The cycle under way. Those whom it admitted are no candidates (rule K5).
    pub stamp: Stamp,
    /// The usage that every nomination starts from.
    pub base: Usage,
    /// Equal to `base` between two searches.
    pub scratch: Usage,
    pub rivals: RivalCache,
    /// False while rule H11 asks what would happen without rule H7.
    pub protecting: bool,
    /// Whether rule H7 has passed over a candidate since this was last cleared.
    pub protection_mattered: bool,
    pub recorder: &'a mut Recorder,
}

impl<'a> Judge<'a> {
    pub fn new(
        state: &'a State,
        id: TreeId,
        base: Usage,
        (now, stamp): (Time, Stamp),
        recorder: &'a mut Recorder,
    ) -> Self {
        let book = state.tree(id);
        recorder.begin_cycle(stamp.cycle);
        Self {
            state,
            id,
            book,
            tree: &book.tree,
            policy: state.policy(),
            now,
            stamp,
            scratch: base.clone(),
            base,
            rivals: RivalCache::default(),
            protecting: true,
            protection_mattered: false,
            recorder,
        }
    }

    pub fn queue(&self, node: NodeId) -> &'a Queue {
        self.tree[node].queue.as_ref().expect("only queues have workloads")
    }

    pub fn queue_name(&self, node: NodeId) -> QueueName {
        self.queue(node).name.clone()
    }

    pub fn share(&self, node: NodeId, blend: Blend) -> Share {
        self.book.share(&self.scratch, node, blend)
    }

    /// The share that counts against a node: history does not, unless the node borrows (rule H6).
    pub fn standing(&self, node: NodeId, blend: Blend) -> Share {
        if self.scratch.borrows(self.tree, node) { self.share(node, blend) } else { Share::ZERO }
    }

    /// Rule H7.
    pub fn protected_until(&self, admitted_at: Time) -> Option<Time> {
        self.policy.min_admit_duration.map(|span| admitted_at + span).filter(|until| self.now < *until)
    }

    pub fn with<T>(&mut self, charge: &Charge, look: impl FnOnce(&mut Self) -> T) -> T {
        self.scratch.add(self.tree, charge);
        let seen = look(self);
        self.scratch.remove(self.tree, charge);
        seen
    }

    pub fn without<T>(&mut self, charge: &Charge, look: impl FnOnce(&mut Self) -> T) -> T {
        self.scratch.remove(self.tree, charge);
        let seen = look(self);
        self.scratch.add(self.tree, charge);
        seen
    }
}
