//! A list in which each value knows the position of the next greater one.

/// Lets a scan for a value of at least some size jump over all that are no greater than the one it stands on.
pub(super) struct NextGreaterIndex<T>(Vec<LinkedValue<T>>);

struct LinkedValue<T> {
    value: T,
    /// The position of the next greater value, or the length of the list.
    next_greater: usize,
}

impl<T: PartialOrd> NextGreaterIndex<T> {
    /// Indexes the values, in linear time.
    pub fn new(values: impl Iterator<Item = T>) -> Self {
        let mut items: Vec<_> =
            values.enumerate().map(|(position, value)| LinkedValue { value, next_greater: position + 1 }).collect();
        for position in (0..items.len()).rev() {
            while let Some(next) = items.get(items[position].next_greater)
                && next.value <= items[position].value
            {
                items[position].next_greater = next.next_greater;
            }
        }
        Self(items)
    }

    /// The value at a position.
    pub fn value(&self, position: usize) -> &T {
        &self.0[position].value
    }

    /// Where to look next, if the value at this position is below `least`.
    pub fn skip_below(&self, position: usize, least: T) -> Option<usize> {
        let item = &self.0[position];
        (item.value < least).then_some(item.next_greater)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_jumps_to_the_next_greater_value_or_to_the_end() {
        let index = NextGreaterIndex::new([3, 1, 3, 5, 2].into_iter());
        let jumps: Vec<_> = (0..5).map(|position| index.skip_below(position, 4)).collect();
        assert_eq!(jumps, [Some(3), Some(2), Some(3), None, Some(5)]);
    }
}
