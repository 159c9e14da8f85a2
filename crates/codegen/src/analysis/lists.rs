//! Many short lists in one allocation.

use std::ops::Range;

/// A list for each key of a dense range.
#[derive(Default)]
pub struct Lists<T> {
    ends: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Lists<T> {
    /// Groups `pairs` by key, keeping their order within each.
    pub fn group(keys: usize, pairs: &[(u32, T)]) -> Lists<T> {
        let mut lists = Lists { ends: Vec::new(), items: Vec::new() };
        lists.regroup(keys, pairs);
        lists
    }

    /// [`Lists::group`] into memory that is already there.
    pub fn regroup(&mut self, keys: usize, pairs: &[(u32, T)]) {
        self.ends.clear();
        self.ends.resize(keys, 0);
        pairs.iter().for_each(|&(key, _)| self.ends[key as usize] += 1);
        let mut total = 0;
        for end in &mut self.ends {
            total += std::mem::replace(end, total);
        }
        self.items.clear();
        self.items.extend(pairs.iter().map(|&(_, item)| item));
        for &(key, item) in pairs {
            self.items[self.ends[key as usize] as usize] = item;
            self.ends[key as usize] += 1;
        }
    }

    /// Where the list of `key` lies among all items, for tables that run alongside.
    pub fn span(&self, key: usize) -> Range<usize> {
        (if key == 0 { 0 } else { self.ends[key - 1] as usize })..self.ends[key] as usize
    }

    pub fn get(&self, key: usize) -> &[T] {
        &self.items[self.span(key)]
    }

    pub fn total_len(&self) -> usize {
        self.items.len()
    }
}
