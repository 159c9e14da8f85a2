//! Which registers hold a value that a later instruction may read.
//!
//! A register is live where some path from it reads it before an unguarded write, and some path to
//! it has written it. Calls within the section are followed, with every return leading to every
//! caller of its function. Any other call reads the arguments that its block sets, and replaces them.
//! Each block is visited at most once for each register that changes its sets.

use std::ops::{BitAnd, BitOr, Not};

use cubin::raw::Section;
use sass::Operand;
use sass::sm90::abi;
use sass::sm90::effects::{self, File, Jump, Register, Touch};

use crate::Chip;
use crate::blocks::{Block, successors};
use crate::code::words;

/// The registers of the calling convention that carry arguments, results and the return address.
const PASSED: [std::ops::Range<u8>; 2] = [4..16, 20..22];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Set([u64; Register::COUNT.div_ceil(64)]);

impl Set {
    pub fn has(&self, register: Register) -> bool {
        self.0[register.index() / 64] >> (register.index() % 64) & 1 != 0
    }

    fn insert(&mut self, register: Register) {
        self.0[register.index() / 64] |= 1 << (register.index() % 64);
    }

    fn general(numbers: impl IntoIterator<Item = u8>) -> Self {
        let mut set = Self::default();
        numbers.into_iter().for_each(|number| set.insert(Register { file: File::General, number }));
        set
    }
}

impl BitOr for Set {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }
}

impl BitAnd for Set {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }
}

impl Not for Set {
    type Output = Self;
    fn not(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}

/// What one instruction does, and what is live before it.
#[derive(Clone, Copy, Default)]
pub struct Step {
    pub reads: Set,
    pub writes: Set,
    pub live: Set,
    is_guarded: bool,
}

impl Step {
    /// A step that touches nothing.
    pub fn passing(live: Set) -> Self {
        Self { live, ..Self::default() }
    }

    fn live_before(&self, after: Set) -> Set {
        self.reads | if self.is_guarded { after } else { after & !self.writes }
    }
}

/// A kernel starts with nothing in its registers; any other function may start with anything.
pub fn steps(chip: Chip, section: &Section, blocks: &[Block], is_kernel: bool) -> Vec<Step> {
    let mut steps: Vec<_> = words(section.data).map(|(_, word)| step(chip, word)).collect();
    let passed = Set::general(PASSED.into_iter().flatten());
    let written_in =
        |steps: &[Step]| steps.iter().fold(Set::default(), |all, step| all | step.writes);
    for block in
        blocks.iter().filter(|block| block.jump == Some(Jump::Call) && block.callee.is_none())
    {
        let arguments = written_in(&steps[block.instructions.clone()]) & passed;
        let call = &mut steps[block.instructions.end - 1];
        (call.reads, call.writes) = (call.reads | arguments, passed);
    }
    let edges = edges(blocks);
    let reversed: Vec<_> = edges.iter().map(|&(from, to)| (to, from)).collect();
    let own = |block: &Block| &steps[block.instructions.clone()];
    let nothing = Set::default();

    let mut summaries: Vec<_> = blocks
        .iter()
        .map(|block| {
            let before =
                |after| own(block).iter().rev().fold(after, |live, step| step.live_before(live));
            (before(nothing), before(!nothing))
        })
        .collect();
    summaries.resize(2 * blocks.len(), (nothing, !nothing));
    let live_out = spread(
        &reversed,
        &summaries,
        vec![nothing; summaries.len()],
        (0..summaries.len()).collect(),
    );

    let mut summaries: Vec<_> =
        blocks.iter().map(|block| (written_in(own(block)), !nothing)).collect();
    summaries.resize(2 * blocks.len(), (nothing, !nothing));
    let mut at_entry = vec![nothing; summaries.len()];
    for (index, block) in blocks.iter().enumerate() {
        if block.starts_function && (index > 0 || !is_kernel) {
            at_entry[index] = !nothing;
        }
    }
    let written_before = spread(&edges, &summaries, at_entry, (0..summaries.len()).rev().collect());

    let stack = Set::general([abi::STACK_REGISTER]);
    for (index, block) in blocks.iter().enumerate() {
        let steps = &mut steps[block.instructions.clone()];
        steps.iter_mut().rev().fold(live_out[index], |after, step| {
            step.live = step.live_before(after) | stack;
            step.live
        });
        steps.iter_mut().fold(written_before[index], |written, step| {
            step.live = step.live & written;
            written | step.writes
        });
    }
    steps
}

fn step(chip: Chip, word: u128) -> Step {
    let mut step = Step::default();
    if let Ok(instruction) = chip.decode(word) {
        step.is_guarded = instruction.guard != Operand::PT;
        effects::visit_registers(&instruction, |register, touch| match touch {
            Touch::Write => step.writes.insert(register),
            Touch::Read | Touch::Guard => step.reads.insert(register),
        });
    }
    step
}

/// The edges between blocks. Past the blocks, each function has a node through which it returns.
fn edges(blocks: &[Block]) -> Vec<(usize, usize)> {
    let (mut edges, mut function) = (Vec::new(), 0);
    let mut is_called = vec![false; blocks.len()];
    blocks.iter().filter_map(|block| block.callee).for_each(|callee| is_called[callee] = true);
    for (index, block) in blocks.iter().enumerate() {
        if block.starts_function || is_called[index] {
            function = index;
        }
        match block.callee {
            Some(callee) => {
                edges.push((index, callee));
                edges.extend(block.falls_through.then_some((blocks.len() + callee, index + 1)));
            }
            None => edges.extend(successors(blocks, index).map(|next| (index, next))),
        }
        edges
            .extend((block.jump == Some(Jump::Return)).then_some((index, blocks.len() + function)));
    }
    edges
}

/// Grows the set on entry to each node until it holds all that the edges bring.
///
/// A node's summary is what it adds to its set, and what of that set it lets through.
fn spread(
    edges: &[(usize, usize)],
    summaries: &[(Set, Set)],
    mut sets: Vec<Set>,
    mut pending: Vec<usize>,
) -> Vec<Set> {
    let mut edges = edges.to_vec();
    edges.sort_unstable();
    while let Some(node) = pending.pop() {
        let (added, kept) = summaries[node];
        let leaving = added | sets[node] & kept;
        let own = edges[edges.partition_point(|edge| edge.0 < node)..].iter();
        for &(_, next) in own.take_while(|edge| edge.0 == node) {
            if sets[next] | leaving != sets[next] {
                sets[next] = sets[next] | leaving;
                pending.push(next);
            }
        }
    }
    sets
}
