//! Orders copies that are meant to happen at once.

use std::collections::BTreeMap;

pub enum Step {
    Copy { dst: u32, src: u32 },
    Swap(u32, u32),
}

/// Emits steps with the effect of all `(dst, src)` copies at once. Destinations are distinct, and
/// none is its own source. Cycles go through `spare`, which is no destination, or else by swaps.
pub fn sequence(copies: &[(u32, u32)], spare: Option<u32>, mut emit: impl FnMut(Step)) {
    let mut pending: BTreeMap<u32, u32> = copies.iter().copied().collect();
    let mut readers: BTreeMap<u32, u32> = BTreeMap::new();
    copies.iter().for_each(|&(_, src)| *readers.entry(src).or_default() += 1);
    for &(mut dst, _) in copies {
        while readers.get(&dst).is_none_or(|&count| count == 0)
            && let Some(src) = pending.remove(&dst)
        {
            emit(Step::Copy { dst, src });
            readers.entry(src).and_modify(|count| *count -= 1);
            dst = src;
        }
    }
    while let Some((first, mut src)) = pending.pop_first() {
        spare.inspect(|&spare| emit(Step::Copy { dst: spare, src: first }));
        let mut dst = first;
        while let Some(next) = pending.remove(&src) {
            emit(if spare.is_some() { Step::Copy { dst, src } } else { Step::Swap(dst, src) });
            (dst, src) = (src, next);
        }
        spare.inspect(|&spare| emit(Step::Copy { dst, src: spare }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_copy_among_five_places_is_right() {
        for code in 0..5u32.pow(5) {
            let sources = [0, 1, 2, 3, 4].map(|dst| code / 5u32.pow(dst) % 5);
            let copies: Vec<_> = (0..).zip(sources).filter(|(dst, src)| dst != src).collect();
            for spare in [None, Some(5)] {
                let mut places = [0, 1, 2, 3, 4, 5];
                sequence(&copies, spare, |step| match step {
                    Step::Copy { dst, src } => places[dst as usize] = places[src as usize],
                    Step::Swap(a, b) => places.swap(a as usize, b as usize),
                });
                assert_eq!(places[..5], sources);
            }
        }
    }
}
