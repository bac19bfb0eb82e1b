//! Gives each queue and cohort a colour that stays with it from chart to chart.

use std::collections::{BTreeMap, BTreeSet};

use super::view::PageContext;
use crate::{model::QuotaNodeKey, render::html::chart::COLOURS};

/// The colours of some quota nodes.
pub(super) struct Palette(BTreeMap<QuotaNodeKey, usize>);

impl Palette {
    /// Each node has the colour that its name leads to, or the next free one. Where there are colours enough for all nodes of
    /// a kind, those that are not shown keep theirs too, so that no filter or range changes any.
    pub fn new<'a>(view: &PageContext<'_>, shown: impl IntoIterator<Item = &'a QuotaNodeKey>) -> Self {
        let shown: BTreeSet<QuotaNodeKey> = shown.into_iter().cloned().collect();
        let is_of_shown_kind = |key: &&QuotaNodeKey| {
            shown.iter().any(|other| std::mem::discriminant(other) == std::mem::discriminant(*key))
        };
        let others = view.review.latest().nodes().map(|node| node.key()).filter(is_of_shown_kind);
        let all: BTreeSet<QuotaNodeKey> = others.take(COLOURS + 1).chain(&shown).cloned().collect();
        let mut colours = BTreeMap::new();
        for key in if all.len() <= COLOURS { all } else { shown } {
            let own = crc32fast::hash(key.name().as_bytes()) as usize;
            let mut choices = (own..own + COLOURS).map(|colour| colour % COLOURS);
            let free = choices.find(|colour| colours.values().all(|taken| taken != colour));
            colours.insert(key, free.unwrap_or(COLOURS));
        }
        Self(colours)
    }

    /// A node's colour, or that of all the others.
    pub fn of(&self, key: &QuotaNodeKey) -> usize {
        self.0.get(key).copied().unwrap_or(COLOURS)
    }
}
