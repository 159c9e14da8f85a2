//! Keeps a very small frame in registers, though its words are indexed at run time.
//!
//! Needs lowered code, before SSA form. A load becomes a chain of selects, and a store a select for
//! each word. That spares the memory traffic of arrays such as the one in `sinf`'s argument reduction.
//! It is done only where nothing but this function's own word accesses can reach the frame. Linear.

use ir::{File, Function, Inst, Kind, Op, Operand, address};
use sass::mods::{Compare, Lut, Width};
use sass::sm90::abi;
use sass::{Mods, Opcode};

use crate::cfg::Structure;
use crate::truth_table;

const MAX_WORDS: u32 = 8;
/// Each access grows by two instructions a word.
const MAX_ACCESSES: usize = 24;

fn is_access(inst: &Inst) -> bool {
    inst.is(Opcode::Ldl) || inst.is(Opcode::Stl)
}

pub fn promote_frame(function: &mut Function, structure: &Structure) {
    let words = function.frame_bytes.div_ceil(4);
    if !(1..=MAX_WORDS).contains(&words)
        || !is_private(function)
        || is_read_in_loop(function, structure)
    {
        return;
    }
    let homes: Vec<Operand> = (0..words).map(|_| function.new_value(File::Gpr)).collect();
    for id in function.block_ids() {
        for inst in std::mem::take(&mut function[id].insts) {
            for used in
                function.operands.uses_mut(&inst).iter_mut().filter(|used| used.kind == Kind::Frame)
            {
                *used = used.replaced_by(Operand::ZERO);
            }
            let replacement =
                if is_access(&inst) { selects(function, &inst, &homes) } else { vec![inst] };
            function[id].insts.extend(replacement);
        }
    }
    function.frame_bytes = 0;
}

/// The words would then hold registers all round that loop, though most rounds may never touch them.
fn is_read_in_loop(function: &Function, structure: &Structure) -> bool {
    function.block_ids().any(|id| {
        structure.depth(id) > 0 && function[id].insts.iter().any(|inst| inst.is(Opcode::Ldl))
    })
}

fn is_private(function: &Function) -> bool {
    let insts = || function.blocks.iter().flat_map(|block| &block.insts);
    let generic_base = Operand::constant(abi::DRIVER_BANK, abi::LOCAL_BASE);
    let is_plain = |inst: &Inst| match is_access(inst) {
        true => inst.mods.has(Width::B32),
        false => !function.operands.uses(inst).iter().any(|used| used.bare() == generic_base),
    };
    !function.follows_abi()
        && !function.grows_stack
        && insts().all(is_plain)
        && insts().filter(|inst| is_access(inst)).count() <= MAX_ACCESSES
}

fn selects(function: &mut Function, access: &Inst, homes: &[Operand]) -> Vec<Inst> {
    let sources = function.operands.srcs(access).to_vec();
    let (guard, result) =
        (function.operands.guard(access), function.operands.dsts(access).first().copied());
    let mut insts = Vec::new();
    let mut emit = |op: Op, mods, result: Result<Operand, File>, sources: &[Operand]| {
        let result = result.unwrap_or_else(|file| function.new_value(file));
        insts.push(function.operands.make(op, mods, &[result], sources, access.origin));
        result
    };
    let (select, mut loaded) = (Op::Hw(Opcode::Sel), homes[0]);
    for (&home, offset) in homes.iter().zip((0u32..).step_by(4)) {
        let base = Operand::imm(offset.wrapping_sub(sources[address::OFFSET].data));
        let is_here = emit(
            Opcode::Isetp.into(),
            Mods::of(Compare::Eq),
            Err(File::Pred),
            &[sources[address::BASE], base],
        );
        if result.is_some() {
            loaded = emit(select, Mods::NONE, Err(File::Gpr), &[home, loaded, is_here]);
        } else {
            let both = Mods::of(Lut(truth_table::AND));
            let is_written =
                emit(Opcode::Plop3.into(), both, Err(File::Pred), &[is_here, guard, Operand::TRUE]);
            emit(select, Mods::NONE, Ok(home), &[sources[address::DATA], home, is_written]);
        }
    }
    result.inspect(|&result| _ = emit(select, Mods::NONE, Ok(result), &[loaded, result, guard]));
    insts
}
