//! Limits the room that a search of one queue's line may use, where room is held (section T).

use smallvec::SmallVec;

use crate::{
    model::Amount,
    state::{CellId, QuotaNodeId, QuotaTree, WideAmount},
};

/// An amount for each cell of one queue.
pub(super) struct CellRooms {
    first_cell: usize,
    amounts: SmallVec<[WideAmount; 4]>,
}

impl CellRooms {
    /// Asks `room` about each of the queue's cells.
    pub fn new(tree: &QuotaTree, queue: QuotaNodeId, room: impl FnMut(CellId) -> WideAmount) -> Self {
        let first_cell = tree.cell_ids(queue).next().map_or(0, CellId::index);
        Self { first_cell, amounts: tree.cell_ids(queue).map(room).collect() }
    }

    /// For each cell, the lesser of this room and another of the same queue.
    pub fn lesser(mut self, other: &Self) -> Self {
        for (ours, theirs) in self.amounts.iter_mut().zip(&other.amounts) {
            *ours = (*ours).min(*theirs);
        }
        self
    }

    /// Whether an amount is more than a cell's room. Nothing always fits.
    pub fn is_exceeded(&self, cell: CellId, amount: Amount) -> bool {
        WideAmount::from(amount) > self.amounts[cell.index() - self.first_cell].max(0)
    }
}

/// The room on which workloads are judged.
#[derive(Default)]
pub(super) enum RoomLimit {
    /// Whatever is free, or can be taken from victims.
    #[default]
    None,
    /// The same, but no more than this.
    AtMost(CellRooms),
    /// This much, as if it were free, and no victims (rule T3).
    AsIfFree(CellRooms),
}

impl RoomLimit {
    /// Whether the limit rules an amount out.
    pub fn is_exceeded(&self, cell: CellId, amount: Amount) -> bool {
        match self {
            Self::None => false,
            Self::AtMost(rooms) | Self::AsIfFree(rooms) => rooms.is_exceeded(cell, amount),
        }
    }

    /// Whether all that the limit does not rule out fits.
    pub fn counts_as_free(&self) -> bool {
        matches!(self, Self::AsIfFree(_))
    }
}
