//! Renumbers values and repacks operands in the order of the code.
//!
//! Needs SSA. Once most of a huge block has gone or moved, this shrinks every table of later passes
//! and makes their accesses sequential. Linear.

use ir::{Function, Operand, Operands};

pub fn compact(function: &mut Function) {
    let Function { blocks, operands, files, .. } = function;
    let old_files = std::mem::take(files);
    let mut numbers = vec![u32::MAX; old_files.len()];
    let mut rename = |operands: &mut [Operand]| {
        for operand in operands.iter_mut().filter(|operand| operand.is_value()) {
            let number = &mut numbers[operand.data as usize];
            if *number == u32::MAX {
                *number = files.len() as u32;
                files.push(old_files[operand.data as usize]);
            }
            operand.data = *number;
        }
    };
    let mut packed = Operands::default();
    packed.reserve(blocks.iter().map(|block| 5 * block.insts.len()).sum());
    for block in blocks {
        for phi in &mut block.phis {
            rename(std::slice::from_mut(&mut phi.dst));
            rename(&mut phi.args);
        }
        for inst in &mut block.insts {
            *inst = packed.adopt(operands, inst);
            rename(packed.all_mut(inst));
        }
        block.insts.shrink_to_fit();
    }
    *operands = packed;
}
