//! An ordered map of pending workloads, in which a scan can pass over whole ranges that cannot start.
//!
//! It is a B-tree whose nodes remember the [`LeastRequests`] of all that is below them. A node works those out only
//! after a scan has gone through it in vain, so a state that is never scheduled pays nothing for them.

use std::{
    ops::ControlFlow,
    sync::{Arc, OnceLock},
};

use smallvec::SmallVec;

use super::least_requests::LeastRequests;

/// A node with more items than this is split. Nodes are never merged, and an empty one is dropped.
const MAX_ITEMS: usize = 12;

/// An ordered map that knows a lower bound on the requests in each of its ranges.
#[derive(Debug, Clone)]
pub(super) struct BoundedMap<K, V> {
    bound: OnceLock<Option<Arc<LeastRequests>>>,
    items: Items<K, V>,
}

#[derive(Debug, Clone)]
enum Items<K, V> {
    Values(Vec<(K, V)>),
    /// No key in a child is below the key beside it, except in the first child.
    Children(Vec<(K, BoundedMap<K, V>)>),
}

/// What a scan does with the ranges and the values that it comes to.
pub(super) trait Scan<'a, K, V> {
    /// Whether the range that has this bound can be passed over.
    fn rules_out(&mut self, bound: &LeastRequests) -> bool;
    fn visit(&mut self, key: K, value: &'a V) -> ControlFlow<()>;
    fn bound_of(&self, value: &V) -> Option<LeastRequests>;
}

impl<K, V> Default for BoundedMap<K, V> {
    fn default() -> Self {
        Self::of(Items::Values(Vec::new()))
    }
}

impl<K, V> BoundedMap<K, V> {
    fn of(items: Items<K, V>) -> Self {
        Self { bound: OnceLock::new(), items }
    }
}

impl<K: Ord + Copy, V> BoundedMap<K, V> {
    /// The item that has the least key.
    pub fn first(&self) -> Option<&(K, V)> {
        match &self.items {
            Items::Values(values) => values.first(),
            Items::Children(children) => children.first()?.1.first(),
        }
    }

    /// The values, in order of key.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        let mut nodes_left = SmallVec::<[&Self; MAX_ITEMS]>::from_slice(&[self]);
        let leaves = std::iter::from_fn(move || {
            loop {
                match &nodes_left.pop()?.items {
                    Items::Values(values) => return Some(values),
                    Items::Children(children) => nodes_left.extend(children.iter().rev().map(|(_, child)| child)),
                }
            }
        });
        leaves.flatten().map(|(_, value)| value)
    }

    /// Adds an item whose key is not in the map.
    pub fn insert(&mut self, key: K, value: V) {
        if let Some(upper_half) = self.insert_and_split(key, value) {
            let lower_half = std::mem::take(self);
            let first_key = lower_half.first().map_or(key, |(first, _)| *first);
            self.items = Items::Children(vec![(first_key, lower_half), upper_half]);
        }
    }

    /// Returns the node's upper half if the node has grown too large.
    fn insert_and_split(&mut self, key: K, value: V) -> Option<(K, Self)> {
        self.bound.take();
        match &mut self.items {
            Items::Values(values) => {
                values.insert(values.partition_point(|(other, _)| *other < key), (key, value));
                split_off_half(values).map(|(first, half)| (first, Self::of(Items::Values(half))))
            }
            Items::Children(children) => {
                let index = child_for(children, key);
                let upper_half = children[index].1.insert_and_split(key, value)?;
                children.insert(index + 1, upper_half);
                split_off_half(children).map(|(first, half)| (first, Self::of(Items::Children(half))))
            }
        }
    }

    /// Takes an item out, if it is there.
    pub fn remove(&mut self, key: K) -> Option<V> {
        let value = match &mut self.items {
            Items::Values(values) => values.remove(values.binary_search_by_key(&key, |(other, _)| *other).ok()?).1,
            Items::Children(children) => {
                let index = child_for(children, key);
                let value = children[index].1.remove(key)?;
                if children[index].1.first().is_none() {
                    children.remove(index);
                }
                if let [(_, only_child)] = &mut children[..] {
                    *self = std::mem::take(only_child);
                }
                value
            }
        };
        self.bound.take();
        Some(value)
    }

    /// Visits the values in order of key, without those in ranges that the scan rules out.
    pub fn scan<'a>(&'a self, scan: &mut impl Scan<'a, K, V>) -> ControlFlow<()> {
        if self.bound.get().is_some_and(|bound| bound.as_ref().is_some_and(|bound| scan.rules_out(bound))) {
            return ControlFlow::Continue(());
        }
        match &self.items {
            Items::Values(values) => values.iter().try_for_each(|(key, value)| scan.visit(*key, value))?,
            Items::Children(children) => children.iter().try_for_each(|(_, child)| child.scan(scan))?,
        }
        self.bound(&|value| scan.bound_of(value));
        ControlFlow::Continue(())
    }

    /// The bound on all the values, or `None` if there are none.
    pub fn bound(&self, bound_of: &impl Fn(&V) -> Option<LeastRequests>) -> Option<&LeastRequests> {
        let work_out = || {
            let mut whole = None::<LeastRequests>;
            let mut include = |part: &LeastRequests| match &mut whole {
                Some(whole) => whole.include(part),
                None => whole = Some(part.clone()),
            };
            match &self.items {
                Items::Values(values) => {
                    values.iter().filter_map(|(_, value)| bound_of(value)).for_each(|part| include(&part));
                }
                Items::Children(children) => {
                    children.iter().filter_map(|(_, child)| child.bound(bound_of)).for_each(include);
                }
            }
            whole.map(Arc::new)
        };
        self.bound.get_or_init(work_out).as_deref()
    }
}

/// The index of the child in whose range a key lies.
fn child_for<K: Ord, T>(children: &[(K, T)], key: K) -> usize {
    children[1..].partition_point(|(first, _)| *first <= key)
}

/// The upper half of the items with its first key, if there are too many.
fn split_off_half<K: Copy, T>(items: &mut Vec<(K, T)>) -> Option<(K, Vec<(K, T)>)> {
    (items.len() > MAX_ITEMS).then(|| {
        let half = items.split_off(items.len() / 2);
        (half[0].0, half)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_holds_what_an_ordinary_map_holds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut bounded, mut ordinary) = (BoundedMap::default(), BTreeMap::new());
        for step in 0..20_000 {
            let key = rng.u32(..700);
            let is_growing = step / 4000 % 2 == 0;
            if is_growing && !ordinary.contains_key(&key) {
                ordinary.insert(key, step);
                bounded.insert(key, step);
            } else if !is_growing || rng.u32(..4) == 0 {
                assert_eq!(bounded.remove(key), ordinary.remove(&key));
            }
            assert_eq!(bounded.first().map(|(key, _)| key), ordinary.keys().next());
            assert!(step % 50 != 0 || bounded.values().eq(ordinary.values()), "step {step}");
        }
    }
}
