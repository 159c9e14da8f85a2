//! Takes the instructions that name no predicate out of the blocks while predicates are allocated.
//!
//! Allocating a file walks the code six times, and most instructions have nothing in this one. What
//! the allocator adds goes back just before the instruction that follows it. Linear.

use ir::{Function, Inst, Kind};

/// Each block's instructions as they were, and whether each stayed in it.
pub struct Aside {
    blocks: Vec<Vec<Inst>>,
    stayed: Vec<bool>,
}

impl Aside {
    pub fn take(function: &mut Function) -> Aside {
        let mut stayed = Vec::with_capacity(function.inst_count());
        let mut blocks = Vec::with_capacity(function.blocks.len());
        let mut staying = Vec::new();
        for block in &mut function.blocks {
            let all = std::mem::take(&mut block.insts);
            for (at, inst) in all.iter().enumerate() {
                let words = function.operands.all(inst).iter();
                let names_one = words.fold(false, |found, word| found | (word.kind == Kind::Pred));
                // The last one stays so that the block keeps its end, and does not look empty.
                let stays = names_one || inst.is_boundary() || at + 1 == all.len();
                if stays {
                    staying.push(*inst);
                }
                stayed.push(stays);
            }
            block.insts.append(&mut staying);
            blocks.push(all);
        }
        Aside { blocks, stayed }
    }

    pub fn put_back(self, function: &mut Function) {
        let mut rest = &self.stayed[..];
        for (block, all) in function.blocks.iter_mut().zip(self.blocks) {
            let stayed;
            (stayed, rest) = rest.split_at(all.len());
            if block.insts.len() == stayed.iter().filter(|&&stays| stays).count() {
                block.insts = all;
                continue;
            }
            let room = Vec::with_capacity(all.len() + block.insts.len());
            let mut allocated = std::mem::replace(&mut block.insts, room).into_iter();
            for (inst, &stays) in all.into_iter().zip(stayed) {
                if stays {
                    let is_new = |it: &Inst| (it.identity(), it.op) != (inst.identity(), inst.op);
                    block.insts.extend(allocated.by_ref().take_while(is_new));
                }
                block.insts.push(inst);
            }
            block.insts.extend(allocated);
        }
    }
}
