//! Splits a section's code into basic blocks, and finds those that each function reaches.

use std::ops::Range;

use cubin::raw::Section;
use sass::sm90::effects::{self, Jump};

use crate::code::{WORD_BYTES, words};
use crate::labels::Labels;

pub struct Block {
    /// Indices of instructions.
    pub instructions: Range<usize>,
    /// How the last instruction leaves, if it does.
    pub jump: Option<Jump>,
    /// The blocks that it may jump to. A call's target is not among them.
    pub targets: Vec<usize>,
    pub callee: Option<usize>,
    pub falls_through: bool,
    pub starts_function: bool,
    pub is_reached: bool,
}

pub fn blocks(section: &Section, labels: &Labels) -> Vec<Block> {
    let places = labels.places(section);
    let count = section.data.len() / WORD_BYTES as usize;
    let (mut blocks, mut exits, mut start) = (Vec::new(), Vec::new(), 0);
    for (index, (offset, word)) in words(section.data).enumerate() {
        let instruction = labels.chip.decode(word).ok().filter(|i| effects::jump(i).is_some());
        if instruction.is_none()
            && index + 1 < count
            && !places.contains_key(&(offset + WORD_BYTES))
        {
            continue;
        }
        let symbols =
            places.get(&(WORD_BYTES * start as u64)).map_or(&[][..], |place| &place.symbols);
        blocks.push(Block {
            instructions: start..index + 1,
            jump: instruction.as_ref().and_then(effects::jump),
            targets: Vec::new(),
            callee: None,
            falls_through: index + 1 < count
                && instruction.as_ref().is_none_or(effects::falls_through),
            starts_function: start == 0 || symbols.iter().any(|symbol| symbol.is_function()),
            is_reached: false,
        });
        // A call through a register names only the start of the section.
        let is_direct = |i: &&sass::Instruction| {
            !matches!(i.srcs.first().map(|s| s.kind), Some(sass::OperandKind::Reg(_)))
        };
        exits.push((
            offset,
            instruction.as_ref().filter(is_direct).and_then(|i| effects::target(i, offset)),
        ));
        start = index + 1;
    }
    let starts: Vec<_> =
        blocks.iter().map(|block| WORD_BYTES * block.instructions.start as u64).collect();
    let block_at = |offset: u64| starts.binary_search(&offset).ok();
    for (block, (offset, target)) in blocks.iter_mut().zip(exits) {
        match block.jump {
            Some(Jump::Direct) => block.targets.extend(target.and_then(block_at)),
            Some(Jump::Call) => block.callee = target.and_then(block_at),
            Some(Jump::Indirect) => {
                let table = labels.jump_table(section, offset).unwrap_or_default();
                block.targets.extend(table.iter().filter_map(|&at| block_at(at.into())));
            }
            _ => {}
        }
    }
    mark_reached(&mut blocks);
    blocks
}

pub fn successors(blocks: &[Block], index: usize) -> impl Iterator<Item = usize> {
    blocks[index].targets.iter().copied().chain(blocks[index].falls_through.then_some(index + 1))
}

fn mark_reached(blocks: &mut [Block]) {
    let mut pending: Vec<_> =
        (0..blocks.len()).filter(|&index| blocks[index].starts_function).collect();
    while let Some(index) = pending.pop() {
        if !std::mem::replace(&mut blocks[index].is_reached, true) {
            pending.extend(successors(blocks, index).chain(blocks[index].callee));
        }
    }
}
