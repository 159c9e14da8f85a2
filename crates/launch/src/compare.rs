//! Decides whether a result is one that the PTX allows.
//!
//! Where a result differs from the interpreter's, the interpreter runs again with other answers to
//! what PTX leaves open. An element may then be off by a small multiple of how far those runs move
//! that same element. A buffer that they never change must match bit for bit.

use std::borrow::Cow;

use crate::{Buffer, Outcome, Plan, Result};

/// The most runs with other choices.
const VARIATIONS: u32 = 16;
/// A few runs only sample the range of an element, so it is widened by this factor.
const MARGIN: f64 = 4.0;

/// Whether an error tips a later rounding is chance, which a few runs can miss. So where floats
/// move at all, each may be this many places in the order of floats from where it should be.
const LAST_PLACES: u64 = 2;

/// Runs the plan with the choices of that number, 0 being the plain reading.
type Interpret<'a> = &'a mut dyn FnMut(u32) -> Result<Outcome>;

/// What a plan should give.
pub struct Reference<'a> {
    plan: &'a Plan,
    expected: Outcome,
    variations: Vec<Outcome>,
    interpret: Interpret<'a>,
}

/// How a result compares.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    pub elements: usize,
    /// The elements that differ only as far as PTX, or the plan's tolerance, allows.
    pub excused: usize,
    pub wrong: usize,
    pub first: Option<Difference>,
}

/// An element that is wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Difference {
    /// An index into [`Plan::buffers`].
    pub buffer: usize,
    pub index: usize,
    pub expected: u64,
    pub got: u64,
    /// How far off it could have been.
    pub allowed: f64,
    /// Whether the index counts in the buffer's sorted elements.
    pub sorted: bool,
}

fn sorted(buffer: &Buffer, bytes: &[u8]) -> Vec<u8> {
    let mut elements: Vec<_> = (0..buffer.count()).map(|i| buffer.element.get(bytes, i)).collect();
    elements.sort_unstable();
    let mut bytes = Vec::with_capacity(bytes.len());
    elements.into_iter().for_each(|bits| buffer.element.put(bits, &mut bytes));
    bytes
}

impl<'a> Reference<'a> {
    pub fn new(plan: &'a Plan, interpret: Interpret<'a>) -> Result<Self> {
        Ok(Self { plan, expected: interpret(0)?, variations: Vec::new(), interpret })
    }

    /// Compares every buffer, inputs too. It fails if the interpreter does.
    pub fn compare(&mut self, got: &Outcome) -> Result<Comparison> {
        loop {
            let mut comparison = Comparison::default();
            (0..self.plan.buffers.len()).for_each(|b| self.compare_buffer(b, got, &mut comparison));
            let tried = self.variations.len() as u32;
            if comparison.first.is_none() || tried == VARIATIONS {
                return Ok(comparison);
            }
            // At least two, so that one chance order does not pass for a permutation.
            for number in tried + 1..=tried + 2 {
                self.variations.push((self.interpret)(number)?);
            }
        }
    }

    /// Whether other choices reorder a buffer and do no more, as in a queue filled through atomics.
    fn is_only_permuted(&self, buffer: usize) -> bool {
        let (spec, expected) = (&self.plan.buffers[buffer], &self.expected.contents[buffer]);
        let others = self.variations.iter().map(|outcome| &outcome.contents[buffer]);
        let mut others = others.filter(|&other| other != expected).peekable();
        others.peek().is_some() && {
            let expected = sorted(spec, expected);
            others.all(|other| sorted(spec, other) == expected)
        }
    }

    fn compare_buffer(&self, buffer: usize, outcome: &Outcome, comparison: &mut Comparison) {
        let (spec, element) = (&self.plan.buffers[buffer], self.plan.buffers[buffer].element);
        comparison.elements += spec.count();
        if outcome.contents[buffer] == self.expected.contents[buffer] {
            return;
        }
        let is_unordered = spec.unordered || self.is_only_permuted(buffer);
        let runs = [outcome, &self.expected].into_iter().chain(&self.variations);
        let runs: Vec<Cow<'_, [u8]>> = (runs.map(|run| &run.contents[buffer][..]))
            .map(|bytes| if is_unordered { sorted(spec, bytes).into() } else { bytes.into() })
            .collect();
        let has_moved = runs[2..].iter().any(|run| *run != runs[1]);
        let is_inexact = element.is_float() && has_moved && spec.tolerance.is_none();
        for index in 0..spec.count() {
            let (got, expected) = (element.get(&runs[0], index), element.get(&runs[1], index));
            if got == expected {
                let unsorted = |run: &Outcome| element.get(&run.contents[buffer], index);
                comparison.excused += usize::from(unsorted(outcome) != unsorted(&self.expected));
                continue;
            }
            let distance = |bits| match element.is_float() {
                true => (element.value(bits) - element.value(expected)).abs(),
                false => element.integer(bits).abs_diff(element.integer(expected)) as f64,
            };
            let others = runs[2..].iter().map(|run| element.get(run, index));
            let allowed = match &spec.tolerance {
                Some(stated) => stated.abs + stated.rel * element.value(expected).abs(),
                None => {
                    let finite = others.clone().map(distance).filter(|d| d.is_finite());
                    MARGIN * finite.fold(0.0, f64::max)
                }
            };
            // A NaN's payload is open, but a NaN that was there before may never have been written.
            let is_new_nan =
                element.value(got).is_nan() && got != element.get(&spec.initial, index);
            let is_like = |bits| bits == got || is_new_nan && element.value(bits).is_nan();
            if is_like(expected)
                || is_inexact && distance(got).is_finite() && got.abs_diff(expected) <= LAST_PLACES
                || allowed > 0.0 && distance(got).is_finite() && distance(got) <= allowed
                || spec.tolerance.is_none() && others.clone().any(is_like)
                || element.bytes() == 8 && self.is_same_pointer(outcome, got, expected)
            {
                comparison.excused += 1;
            } else {
                comparison.wrong += 1;
                let sorted = is_unordered;
                comparison.first.get_or_insert(Difference {
                    buffer,
                    index,
                    expected,
                    got,
                    allowed,
                    sorted,
                });
            }
        }
    }

    /// Each machine puts buffers at addresses of its own.
    fn is_same_pointer(&self, outcome: &Outcome, got: u64, expected: u64) -> bool {
        self.plan.buffers.iter().enumerate().any(|(index, buffer)| {
            let offset = got.wrapping_sub(outcome.addresses[index]);
            offset <= buffer.initial.len() as u64
                && offset == expected.wrapping_sub(self.expected.addresses[index])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Element;

    const POISON: f32 = f32::from_bits(u32::MAX);

    /// The first wrong index, where the interpreter gives `plain`, and `varied` with other choices.
    fn first_wrong(plain: [f32; 2], varied: [f32; 2], got: [f32; 2]) -> Option<usize> {
        let outcome = |values: [f32; 2]| Outcome {
            contents: vec![values.map(f32::to_le_bytes).concat()],
            ..Outcome::default()
        };
        let buffers = vec![Buffer::new("x", Element::F32, vec![0xff; 8])];
        let plan = Plan { buffers, calls: Vec::new() };
        let mut interpret = |number| Ok(outcome(if number == 0 { plain } else { varied }));
        let comparison =
            Reference::new(&plan, &mut interpret).unwrap().compare(&outcome(got)).unwrap();
        comparison.first.map(|difference| difference.index)
    }

    #[test]
    fn an_element_may_move_about_as_far_as_choices_move_it() {
        let (plain, varied) = ([1.0, 2.0], [1.0001, 2.0]);
        assert_eq!(first_wrong(plain, varied, [0.9998, 2.0]), None);
        assert_eq!(first_wrong(plain, varied, [1.001, 2.0]), Some(0));
        assert_eq!(first_wrong(plain, varied, [1.0, 2f32.next_up()]), None);
        assert_eq!(first_wrong(plain, varied, [1.0, 2.000001]), Some(1));
        assert_eq!(first_wrong(plain, plain, [1.0, 2f32.next_up()]), Some(1));
    }

    #[test]
    fn a_permuted_buffer_must_keep_its_elements() {
        assert_eq!(first_wrong([1.0, 2.0], [2.0, 1.0], [2.0, 1.0]), None);
        assert_eq!(first_wrong([1.0, 2.0], [2.0, 1.0], [1.0, 1.0]), Some(1));
        assert_eq!(first_wrong([1.0, 2.0], [1.0, 2.0], [2.0, 1.0]), Some(0));
    }

    #[test]
    fn payloads_are_open_but_poison_and_the_sign_of_zero_are_not() {
        let plain = [f32::NAN, 0.0];
        assert_eq!(first_wrong(plain, plain, [-f32::NAN, 0.0]), None);
        assert_eq!(first_wrong(plain, plain, [POISON, 0.0]), Some(0));
        assert_eq!(first_wrong(plain, plain, [f32::NAN, -0.0]), Some(1));
    }
}
