//! Replaces what remains symbolic after allocation, and adds the kernel's prologue.
//!
//! Spills become local accesses above the frame's variables; the frame and the shared base become
//! the registers that the prologue sets up. Linear.

use ir::{BlockId, Effect, Function, Inst, Kind, Op, Operand, Operands};
use sass::mods::Width;
use sass::sm90::abi;
use sass::{Mods, Opcode, SpecialReg};

use super::collective::is_collective_sync;
use super::uniform::may_switch;
use super::{DESCRIPTOR, SHARED_BASE, UNIFORM_SCRATCH, uniform};
use crate::{Code, Error};

/// The most local memory that the hardware gives a thread.
const MAX_FRAME_BYTES: u64 = 512 * 1024;
pub const STACK: Operand = Operand::new(Kind::Gpr, abi::STACK_REGISTER as u32);

struct Needs {
    descriptor: bool,
    shared_base: bool,
    stack: bool,
}

pub fn finish(function: &mut Function, slots: u32, code: &mut Code) -> Result<(), Error> {
    let spill_area = function.frame_bytes.next_multiple_of(4);
    let frame_bytes = (u64::from(spill_area) + 4 * u64::from(slots))
        .next_multiple_of(if spill_area > 0 || function.follows_abi() { 16 } else { 8 });
    if frame_bytes > MAX_FRAME_BYTES {
        let message = format!(
            "'{}' needs {frame_bytes} bytes of local memory per thread, about {} words live at once, \
             and the chip has {MAX_FRAME_BYTES}. Split the kernel into several that pass their state \
             through global memory, or keep its arrays there",
            function.name,
            frame_bytes / 4
        );
        return Err(Error::new(message, None));
    }
    code.spill_area = spill_area..spill_area + 4 * slots;
    // A kernel sets up the stack and the uniform registers for its callees too.
    let calls_functions = !function.is_relocatable
        && function.keeps_uniforms()
        && function.calls.iter().any(|site| !site.is_driver);
    let stack = !function.calls.is_empty();
    let mut needs = Needs { descriptor: calls_functions, shared_base: calls_functions, stack };
    let (is_callee, chip, keeps_uniforms) =
        (function.is_callee, function.chip, function.keeps_uniforms());
    let mut output = Vec::new();
    let Function { blocks, operands, .. } = function;
    for block in blocks.iter_mut() {
        output.reserve(block.insts.len());
        let mut follows_copy = false;
        for mut inst in block.insts.drain(..) {
            let offset = |slot: Operand| Operand::imm(spill_area + 4 * slot.data);
            match (inst.op, operands.all(&inst)) {
                (Op::Copy | Op::Fence | Op::Limit, _) => continue,
                (Op::Hw(Opcode::Mov), &[dst, src]) if dst == src => continue,
                (Op::Enter, &[first_stack]) => {
                    let srcs = [STACK, Operand::imm(frame_bytes as u32), Operand::ZERO];
                    inst = operands.make(
                        Opcode::Iadd3,
                        Mods::NONE,
                        &[first_stack],
                        &srcs,
                        inst.origin,
                    );
                }
                (Op::Hw(Opcode::Ret), _) => output.extend(move_stack(operands, frame_bytes as u32)),
                (Op::Spill, &[slot, register]) => {
                    code.spill_store_bytes += 4;
                    inst = operands.make(
                        Opcode::Stl,
                        Mods::NONE,
                        &[],
                        &[Operand::FRAME, Operand::ZERO, offset(slot), register],
                        inst.origin,
                    );
                }
                (Op::Reload, &[register, slot]) => {
                    code.spill_load_bytes += 4;
                    inst = operands.make(
                        Opcode::Ldl,
                        inst.mods,
                        &[register],
                        &[Operand::FRAME, Operand::ZERO, offset(slot)],
                        inst.origin,
                    );
                }
                (Op::Hw(Opcode::Redux), &[result, ..]) => {
                    operands.dsts_mut(&inst)[0] = uniform(UNIFORM_SCRATCH);
                    name_fixed_registers(operands, &inst, &mut needs);
                    output.push(inst);
                    inst = operands.make(
                        Opcode::Mov,
                        Mods::NONE,
                        &[result],
                        &[uniform(UNIFORM_SCRATCH)],
                        inst.origin,
                    );
                }
                _ => inst.mods = inst.machine_mods(),
            }
            name_fixed_registers(operands, &inst, &mut needs);
            if inst.is(Opcode::Ldgsts) && !std::mem::replace(&mut follows_copy, true) {
                output.extend([(); 3].map(|()| idle_load(operands, inst.origin)));
            } else if follows_copy && !inst.is(Opcode::Ldgsts) && !inst.is(Opcode::Ldgdepbar) {
                follows_copy = matches!(
                    operands.effect(&inst),
                    Effect::Pure | Effect::WarpWide | Effect::ReadOnly
                );
            }
            output.push(inst);
        }
        std::mem::swap(&mut block.insts, &mut output);
    }
    let frame_bytes = if needs.stack || is_callee { frame_bytes as u32 } else { 0 };
    code.frame_bytes += frame_bytes;
    needs.descriptor &= keeps_uniforms;
    let prologue = match is_callee {
        true => Vec::from_iter(move_stack(operands, frame_bytes.wrapping_neg())),
        false => prologue(chip, operands, &needs, frame_bytes),
    };
    function[BlockId::ENTRY].insts.splice(0..0, prologue);
    Ok(())
}

/// A load that no thread runs. ptxas puts three between any other shared access and a copy.
fn idle_load(operands: &mut Operands, origin: u32) -> Inst {
    let mut load =
        operands.make(Opcode::Lds, Mods::NONE, &[Operand::UNDEF], &[Operand::ZERO; 3], origin);
    operands.set_guard(&mut load, Operand::FALSE, &[Operand::UNDEF]);
    load
}

/// Where code has only scratch uniform registers, other threads of its warp may overwrite them
/// whenever they run. This sets them again after each such point. Needs laid-out code.
pub fn reload_uniforms(function: &mut Function) {
    if function.keeps_uniforms() {
        return;
    }
    let chip = function.chip;
    let Function { blocks, operands, .. } = function;
    for block in blocks {
        let (mut has_descriptor, mut has_base) = (false, false);
        for inst in std::mem::take(&mut block.insts) {
            let is_wide = inst.addressed_space().is_some_and(|space| space.has_wide_addresses());
            let is_based =
                operands.srcs(&inst).iter().any(|src| src.bare() == uniform(SHARED_BASE));
            let needs = Needs {
                descriptor: is_wide && !std::mem::replace(&mut has_descriptor, true),
                shared_base: is_based && !std::mem::replace(&mut has_base, true),
                stack: false,
            };
            block.insts.extend(prologue(chip, operands, &needs, 0));
            block.insts.push(inst);
            if may_switch(&inst) {
                (has_descriptor, has_base) = (false, false);
            }
        }
    }
}

fn move_stack(operands: &mut Operands, bytes: u32) -> Option<Inst> {
    let srcs = [STACK, Operand::imm(bytes), Operand::ZERO];
    (bytes != 0).then(|| operands.make(Opcode::Iadd3, Mods::NONE, &[STACK], &srcs, 0))
}

fn name_fixed_registers(operands: &mut Operands, inst: &Inst, needs: &mut Needs) {
    needs.stack |= is_collective_sync(inst);
    needs.descriptor |= inst.addressed_space().is_some_and(|space| space.has_wide_addresses());
    for src in operands.srcs_mut(inst) {
        match src.kind {
            Kind::Frame => (*src, needs.stack) = (src.replaced_by(STACK), true),
            Kind::SharedBase => {
                (*src, needs.shared_base) = (src.replaced_by(uniform(SHARED_BASE)), true)
            }
            _ => {}
        }
    }
}

fn prologue(
    chip: sass::Chip,
    operands: &mut Operands,
    needs: &Needs,
    frame_bytes: u32,
) -> Vec<Inst> {
    let mut insts = Vec::new();
    let mut emit = |opcode: Opcode, mods, dsts: &[Operand], srcs: &[Operand]| {
        insts.push(operands.make(opcode, mods, dsts, srcs, 0));
        let last = insts.len() - 1;
        insts[last].joined = (dsts.len() as u32 - 1) << 1;
    };
    let launch_word = |offset| Operand::constant(abi::DRIVER_BANK, offset);
    let (rank, base) = (uniform(UNIFORM_SCRATCH), uniform(SHARED_BASE));
    if needs.shared_base {
        emit(Opcode::S2ur, Mods::NONE, &[rank], &[Operand::imm(SpecialReg::CgaCtaId as u32)]);
        emit(Opcode::Umov, Mods::NONE, &[base], &[Operand::imm(abi::RESERVED_SHARED_BYTES)]);
    }
    if let Some(descriptor) = chip.platform().global_descriptor.filter(|_| needs.descriptor) {
        emit(
            Opcode::Uldc,
            Mods::of(Width::B64),
            &[uniform(DESCRIPTOR), uniform(DESCRIPTOR + 1)],
            &[launch_word(descriptor)],
        );
    }
    if needs.stack {
        emit(Opcode::Mov, Mods::NONE, &[STACK], &[launch_word(abi::STACK_POINTER)]);
        emit(
            Opcode::Iadd3,
            Mods::NONE,
            &[STACK],
            &[STACK, Operand::imm(frame_bytes.wrapping_neg()), Operand::ZERO],
        );
    }
    if needs.shared_base {
        emit(
            Opcode::Ulea,
            Mods::NONE,
            &[base],
            &[rank, base, uniform(sass::URZ), Operand::imm(abi::SHARED_RANK_SHIFT)],
        );
    }
    insts
}
