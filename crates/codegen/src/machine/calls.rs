//! Turns `Enter`, `Call` and `Return` into the machine's instructions.
//!
//! Needs allocated code. A callee saves the preserved registers and convergence barriers that it
//! writes, above its variables. Linear.

use cubin::{CodeField, CodeRelocation};
use ir::call::{CallSite, STACK_WORD, register_at};
use ir::{Function, Inst, Kind, Op, Operand, Operands};
use sass::mods::{Absolute, Clear, Lut, Width};
use sass::sm90::abi;
use sass::{Instruction, Mods, Opcode, OperandKind};

use super::{DESCRIPTOR, SHARED_BASE};
use crate::converge::Barrier;
use crate::{Code, Nearby, NearbyRelocation, truth_table};

const fn gpr(number: u8) -> Operand {
    Operand::new(Kind::Gpr, number as u32)
}

const STACK: Operand = gpr(abi::STACK_REGISTER);
const RETURN_ADDRESS: [Operand; 2] = [gpr(abi::RETURN_ADDRESS), gpr(abi::RETURN_ADDRESS + 1)];
/// Our frames keep the first alignment, but the ABI promises only the second.
const FRAME_ALIGN: u32 = 16;
const ABI_STACK_ALIGN: u32 = 8;
/// Free at both ends of a callee.
const SCRATCH: Operand = gpr(3);
/// Where the descriptor and the shared base lie in code with calls. The kernel sets them for all
/// its callees: a part of the warp that is in the driver's code may overwrite the low registers.
const PRESERVED_DESCRIPTOR: u8 = 60;

/// The indices by which an `Address` names the halves of the address after the next call.
const RETURN_HALVES: [u32; 2] = [u32::MAX - 1, u32::MAX];

/// Before Hopper, the loader supplies return addresses.
pub(super) fn return_address(
    operands: &mut Operands,
    link: [Operand; 2],
    origin: u32,
) -> [Inst; 2] {
    let halves = RETURN_HALVES.map(Operand::imm);
    [0, 1].map(|at| operands.make(Op::Address, Mods::NONE, &[link[at]], &[halves[at]], origin))
}

/// What a callee keeps in its frame, with the offsets.
#[derive(Default)]
struct Saves {
    /// Aligned runs of one, two or four registers.
    registers: Vec<(Vec<Operand>, u32)>,
    barriers: Vec<(u8, u32)>,
    /// The stack pointer from before it was aligned, if that is needed.
    stack: Option<u32>,
}

impl Saves {
    fn plan(function: &mut Function, barriers: &[Barrier]) -> Saves {
        let mut is_saved = [false; 256];
        for inst in function.blocks.iter().flat_map(|block| &block.insts) {
            let link = if inst.op == Op::Call { &RETURN_ADDRESS[..] } else { &[] };
            for dst in function.operands.dsts(inst).iter().chain(link) {
                is_saved[dst.data as u8 as usize] |=
                    dst.kind == Kind::Gpr && abi::is_preserved(dst.data as u8);
            }
        }
        let mut saves = Saves::default();
        let mut insts = function.blocks.iter().flat_map(|block| &block.insts);
        let has_variables = insts
            .any(|inst| function.operands.srcs(inst).iter().any(|src| src.kind == Kind::Frame));
        let is_aligned = has_variables || !function.is_relocatable;
        let realigns = has_variables && function.is_relocatable;
        let end = &mut function.frame_bytes;
        let mut place = |bytes: u32| {
            *end = end.next_multiple_of(bytes) + bytes;
            *end - bytes
        };
        for width in [4, 2, 1].into_iter().filter(|&width| is_aligned || width < 4) {
            for (run, first) in is_saved.chunks_mut(width).zip((0..=u8::MAX).step_by(width)) {
                if run.iter().all(|&is_saved| is_saved) {
                    run.fill(false);
                    let words = (0..width as u8).map(|word| gpr(first + word)).collect();
                    saves.registers.push((words, place(4 * width as u32)));
                }
            }
        }
        let at_calls = function.calls.iter().filter_map(|site| site.barrier);
        let last = barriers.iter().map(|barrier| barrier.register).chain(at_calls).max();
        let used = abi::FIRST_PRESERVED_BARRIER..=last.unwrap_or(0);
        saves.barriers.extend(used.map(|barrier| (barrier, place(4))));
        saves.stack = realigns.then(|| place(4));
        saves
    }

    fn bytes(&self) -> u32 {
        let words: usize = self.registers.iter().map(|(words, _)| words.len()).sum();
        4 * (words + self.barriers.len()) as u32
    }
}

pub fn expand_calls(function: &mut Function, barriers: &[Barrier], code: &mut Code) {
    if !function.follows_abi() {
        return;
    }
    let saves = if function.is_callee { Saves::plan(function, barriers) } else { Saves::default() };
    code.frame_bytes += saves.stack.map_or(0, |_| FRAME_ALIGN - ABI_STACK_ALIGN);
    code.spill_store_bytes += saves.bytes();
    code.spill_load_bytes += saves.bytes();
    let Function { blocks, operands, calls, chip, .. } = function;
    for block in blocks.iter_mut().filter(|block| block.insts.iter().any(Inst::is_boundary)) {
        let mut writer = Writer { chip: *chip, operands, insts: Vec::new(), origin: 0 };
        for inst in &block.insts {
            writer.origin = inst.origin;
            match inst.op {
                Op::Enter => writer.enter(inst, &saves),
                Op::Call => writer.call(inst, calls),
                Op::Return => writer.leave(&saves),
                _ => writer.insts.push(*inst),
            }
        }
        block.insts = writer.insts;
    }
}

struct Writer<'a> {
    chip: sass::Chip,
    operands: &'a mut Operands,
    insts: Vec<Inst>,
    origin: u32,
}

impl Writer<'_> {
    /// The last `tuple` of the results, or else of the sources, are one operand.
    fn emit(&mut self, op: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand], tuple: usize) {
        let mut inst = self.operands.make(op, mods, dsts, srcs, self.origin);
        let end = if dsts.is_empty() { srcs.len() } else { dsts.len() };
        inst.joined = (end + 1 - tuple..end).fold(0, |joined, at| joined | 1 << at);
        self.insts.push(inst);
    }

    fn width(words: &[Operand]) -> Mods {
        Mods::of([Width::B32, Width::B64, Width::B128][words.len() / 2])
    }

    fn store(&mut self, base: Operand, offset: u32, words: &[Operand]) {
        let srcs = [&[base, Operand::ZERO, Operand::imm(offset)], words].concat();
        self.emit(Opcode::Stl, Self::width(words), &[], &srcs, words.len());
    }

    fn load(&mut self, words: &[Operand], offset: u32) {
        let srcs = [Operand::FRAME, Operand::ZERO, Operand::imm(offset)];
        self.emit(Opcode::Ldl, Self::width(words), words, &srcs, words.len());
    }

    /// Leaves the stack word for the prologue to fill, as only that knows the frame's size.
    fn enter(&mut self, inst: &Inst, saves: &Saves) {
        if self.operands.dsts(inst)[STACK_WORD].is_value() {
            let stack_word = gpr(register_at(STACK_WORD));
            self.insts.push(self.operands.make(
                Op::Enter,
                Mods::NONE,
                &[stack_word],
                &[],
                self.origin,
            ));
        }
        if let Some(offset) = saves.stack {
            self.emit(Opcode::Mov, Mods::NONE, &[SCRATCH], &[STACK], 1);
            let srcs = [STACK, Operand::imm(FRAME_ALIGN.wrapping_neg()), Operand::ZERO];
            self.emit(Opcode::Lop3, Mods::of(Lut(truth_table::AND)), &[STACK], &srcs, 1);
            self.store(Operand::FRAME, offset, &[SCRATCH]);
        }
        for (words, offset) in &saves.registers {
            self.store(Operand::FRAME, *offset, words);
        }
        for &(barrier, offset) in &saves.barriers {
            self.emit(
                Opcode::Bmov,
                Mods::of(Clear),
                &[SCRATCH],
                &[Operand::imm(barrier.into())],
                1,
            );
            self.store(Operand::FRAME, offset, &[SCRATCH]);
        }
    }

    fn leave(&mut self, saves: &Saves) {
        let scratch = || [SCRATCH, gpr(register_at(STACK_WORD))].into_iter();
        let mut registers = saves.registers.iter();
        for pair in saves.barriers.chunks(2) {
            pair.iter().zip(scratch()).for_each(|(&(_, offset), word)| self.load(&[word], offset));
            registers.by_ref().for_each(|(words, offset)| self.load(words, *offset));
            for (&(barrier, _), word) in pair.iter().zip(scratch()) {
                self.emit(Opcode::Bmov, Mods::NONE, &[], &[Operand::imm(barrier.into()), word], 1);
            }
        }
        registers.for_each(|(words, offset)| self.load(words, *offset));
        saves.stack.inspect(|&offset| self.load(&[STACK], offset));
        self.emit(Opcode::Ret, Mods::of(Absolute), &[], &RETURN_ADDRESS, 2);
    }

    fn call(&mut self, inst: &Inst, sites: &[CallSite]) {
        let sources = self.operands.srcs(inst).to_vec();
        let [words @ .., index] = &sources[..] else { return };
        let site = &sites[index.data as usize];
        let moves_stack = words[STACK_WORD].is_value();
        if moves_stack {
            self.store(words[STACK_WORD], site.link_offset, &[STACK]);
            self.emit(Opcode::Mov, Mods::NONE, &[STACK], &[words[STACK_WORD]], 1);
        }
        let barrier = site.barrier.map(|barrier| [Operand::imm(barrier.into())]);
        barrier.inspect(|barrier| self.emit(Opcode::Bssy, Mods::NONE, &[], barrier, 1));
        if self.chip.is_before_hopper() {
            self.insts.extend(return_address(self.operands, RETURN_ADDRESS, self.origin));
        } else {
            self.emit(Opcode::Lepc, Mods::NONE, &RETURN_ADDRESS, &[], 2);
        }
        let pointer = || [2, 1].map(|back| gpr(register_at(words.len() - back)));
        match site.target {
            Some(_) => self.emit(Opcode::Call, Mods::of(Absolute), &[], &[*index], 1),
            None => self.emit(Opcode::Call, Mods::of(Absolute), &[], &pointer(), 2),
        }
        barrier.inspect(|barrier| self.emit(Opcode::Bsync, Mods::NONE, &[], barrier, 1));
        if moves_stack {
            self.load(&[STACK], site.link_offset);
        }
    }
}

/// The results and sources of an instruction that belongs to a call or names a symbol, if the first
/// of `insts` is one. It is at `offset`, and any relocation that it needs is added to `code`.
pub fn linked_form(
    function: &Function,
    insts: &[Inst],
    offset: u32,
    code: &mut Code,
) -> Option<Instruction> {
    use sass::Operand as Machine;
    let inst = &insts[0];
    let distance = |opcode| {
        let skipped = insts.iter().take_while(|later| !later.is(opcode)).count();
        skipped as i64 * i64::from(abi::INSTRUCTION_BYTES)
    };
    let past = |opcode| Machine::target(distance(opcode));
    let (dsts, srcs) = (function.operands.dsts(inst), function.operands.srcs(inst));
    let register = |word: &Operand| Machine::reg(word.data as u8);
    let barrier = |word: &Operand| Machine::barrier(word.data as u8);
    let mut relocate =
        |target, field| code.relocations.push(CodeRelocation { offset, field, target, addend: 0 });
    let form = |dsts: &[Machine], srcs: &[Machine]| {
        Some(Instruction::new(super::opcode_of(inst), inst.mods, dsts, srcs))
    };
    let mut relocate_nearby = |target, field, addend| {
        code.nearby_relocations.push(NearbyRelocation { offset, field, target, addend })
    };
    match (inst.op, dsts, srcs) {
        (Op::Address, [dst], [half]) if RETURN_HALVES.contains(&half.data) => {
            let field =
                if half.data == RETURN_HALVES[0] { CodeField::Low32 } else { CodeField::High32 };
            let next = i64::from(offset + abi::INSTRUCTION_BYTES);
            relocate_nearby(Nearby::Itself, field, next + distance(Opcode::Call));
            form(&[register(dst)], &[Machine::imm(0)])
        }
        (Op::Hw(Opcode::Call), _, [index]) if index.data as usize >= function.calls.len() => {
            let subroutine = Nearby::Subroutine(index.data as usize - function.calls.len());
            relocate_nearby(subroutine, CodeField::Call, 0);
            form(&[], &[Machine::target(0)])
        }
        (Op::Address, [dst], [index]) => {
            let (target, field) = function.references[index.data as usize];
            relocate(target, field);
            form(&[register(dst)], &[Machine::imm(0)])
        }
        (Op::Hw(Opcode::Call), _, [index]) => {
            relocate(function.calls[index.data as usize].target?, CodeField::Call);
            form(&[], &[Machine::target(0)])
        }
        (Op::Hw(Opcode::Call | Opcode::Ret), _, [low, _]) => {
            form(&[], &[register(low), Machine::target(0)])
        }
        (Op::Hw(Opcode::Lepc), [low, _], _) => form(&[register(low)], &[past(Opcode::Call)]),
        (Op::Hw(Opcode::Bssy), _, [only]) => form(&[], &[barrier(only), past(Opcode::Bsync)]),
        (Op::Hw(Opcode::Bmov), [dst], [source]) => form(&[register(dst)], &[barrier(source)]),
        (Op::Hw(Opcode::Bmov), [], [cleared]) => form(&[Machine::RZ], &[barrier(cleared)]),
        (Op::Hw(Opcode::Bmov), [], [dst, source]) => form(&[barrier(dst)], &[register(source)]),
        _ => None,
    }
}

/// Renames the uniform registers that must outlast calls.
pub fn preserve_uniforms(machine: &mut Instruction) {
    for operand in machine.dsts.iter_mut().chain(&mut machine.srcs) {
        if let OperandKind::UReg(number @ DESCRIPTOR..=SHARED_BASE) = &mut operand.kind {
            *number += PRESERVED_DESCRIPTOR - DESCRIPTOR;
        }
    }
}
