//! Keeps recent forecasts, so that one serves all who ask about a tree.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use super::Forecast;
use crate::{
    model::{Millis, QuotaNodeKey, Seq, Time},
    review::{Moment, Result, Review},
};

/// How many forecasts are kept.
const KEPT: usize = 32;

type Key = (QuotaNodeKey, Seq, Time);
type Slot = Arc<Mutex<Option<Arc<Forecast>>>>;

/// The latest forecasts of one log.
#[derive(Default)]
pub struct Forecasts(Mutex<VecDeque<(Key, Slot)>>);

impl Forecasts {
    /// The forecast of a tree at a moment.
    pub(super) fn of(&self, review: &Review<'_>, moment: &Moment, root: &QuotaNodeKey) -> Result<Arc<Forecast>> {
        // A forecast begins on the minute or at the last event, so a kept one is the very one that would be made anew.
        let from = (moment.time.next_multiple(Millis::MINUTE) - Millis::MINUTE).max(moment.state.time());
        let slot = self.slot((root.clone(), moment.state.seq(), from));
        // Others who ask for the same forecast wait here for it.
        let mut kept = slot.lock();
        if let Some(forecast) = &*kept {
            return Ok(forecast.clone());
        }
        let forecast = Forecast::new(review, &moment.state, moment.state.seq(), from, root)?;
        Ok(kept.insert(Arc::new(forecast)).clone())
    }

    fn slot(&self, key: Key) -> Slot {
        let mut slots = self.0.lock();
        if let Some((_, slot)) = slots.iter().find(|(kept, _)| *kept == key) {
            return slot.clone();
        }
        let slot = Slot::default();
        slots.truncate(KEPT - 1);
        slots.push_front((key, slot.clone()));
        slot
    }
}
