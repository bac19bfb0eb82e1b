//! A list in which each value knows the place of the next greater one.

/// Lets a scan for a value of at least some size jump over all that are no greater than the one it stands on.
pub(super) struct NextGreaterIndex<T>(Vec<(T, usize)>);

impl<T: PartialOrd> NextGreaterIndex<T> {
    pub fn new(values: impl Iterator<Item = T>) -> Self {
        let mut items: Vec<(T, usize)> = values.zip(1..).collect();
        for place in (0..items.len()).rev() {
            while let Some((next, beyond)) = items.get(items[place].1)
                && *next <= items[place].0
            {
                items[place].1 = *beyond;
            }
        }
        Self(items)
    }

    pub fn value(&self, place: usize) -> &T {
        &self.0[place].0
    }

    /// Where to look next, if the value at this place is below `least`.
    pub fn skip_below(&self, place: usize, least: T) -> Option<usize> {
        let (value, next_greater) = &self.0[place];
        (*value < least).then_some(*next_greater)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_jumps_to_the_next_greater_value_or_to_the_end() {
        let index = NextGreaterIndex::new([3, 1, 3, 5, 2].into_iter());
        let jumps: Vec<_> = (0..5).map(|place| index.skip_below(place, 4)).collect();
        assert_eq!(jumps, [Some(3), Some(2), Some(3), None, Some(5)]);
    }
}
