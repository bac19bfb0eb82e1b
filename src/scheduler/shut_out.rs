//! A bound that shows, without a nomination, that a workload cannot act. In a full tree that is so for most.
//!
//! Whichever flavor a resource group gets, the need holds at least what its fewest pods ask for in that flavor's cells.
//! A greater need only raises our shares, and fewer contested pairs only leave fewer candidates. So if one such cell
//! of each flavor is short, and that amount alone finds no victim in any pair, then no assignment fits or finds one.

use super::{judge::Judge, search::Search};
use crate::{
    model::Amount,
    state::{CellId, Charge, FlavorOffer, GroupMenu, Menu, NodeId, Total, Workload},
};

impl<'a> Judge<'a> {
    pub fn is_shut_out(&mut self, workload: &'a Workload, queue: NodeId, menu: &Menu) -> bool {
        self.recorder.begin_workload(workload.key());
        let mut groups = menu.0.iter().flat_map(|pod_set| pod_set.groups.iter().map(|group| (group, pod_set.fewest)));
        self.recorder.allows_shortcuts()
            && groups.any(|(GroupMenu { flavors, per_pod }, fewest)| {
                flavors.iter().all(|FlavorOffer { mismatch, cells, .. }| {
                    let mut amounts = cells.iter().zip(per_pod);
                    mismatch.is_some()
                        || amounts.any(|(cell, per_pod)| {
                            self.is_closed(workload, queue, *cell, per_pod.saturating_mul(fewest.into()))
                        })
                })
            })
    }

    fn is_closed(&mut self, workload: &'a Workload, queue: NodeId, cell: CellId, amount: Amount) -> bool {
        let tree = self.tree;
        Total::from(amount) > self.base.available(tree, cell)
            && Search::new(self, workload, queue, &tree.pair_ids, &Charge::single(tree, cell, amount)).is_hopeless()
    }
}
