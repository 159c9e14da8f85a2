//! Encodes laid-out code. The encoder checks every operand, so an illegal one is an error here and
//! never a wrong instruction.

use cubin::Uses;
use ir::{Function, Inst, Kind, Op, Operand, Operands, address, product};
use sass::mods::{Absolute, NegateA, Sparse};
use sass::sm90::{self, abi};
use sass::{Control, Instruction, Mods, Opcode, OperandKind};

use super::collective::is_collective_sync;
use super::finish::STACK;
use super::templates::Templates;
use super::{DESCRIPTOR, calls, opcode_of};
use crate::{Code, Error};

const SIZE: u32 = abi::INSTRUCTION_BYTES;
/// Code is padded to this, with at least as much after its last instruction, for the prefetcher.
const PADDING: usize = 128;

pub fn emit(function: &Function, controls: &[Control], code: &mut Code) -> Result<(), Error> {
    let mut starts = vec![0];
    starts.extend(function.blocks.iter().scan(0, |end, block| {
        *end += block.insts.len() as u32 * SIZE;
        Some(*end)
    }));
    code.bytes.reserve(controls.len() * SIZE as usize + 3 * PADDING);
    code.jump_table = vec![0; function.jump_table.len()];
    let mut controls = controls.iter();
    let mut templates = Templates::new(function.chip);
    for block in &function.blocks {
        for ((index, inst), &control) in block.insts.iter().enumerate().zip(&mut controls) {
            if let Some(word) = templates.encode(&function.operands, inst, control) {
                code.bytes.extend_from_slice(&word.to_le_bytes());
                continue;
            }
            let here = code.bytes.len() as u32;
            let relative =
                |address: u32| sass::Operand::target(i64::from(address) - i64::from(here + SIZE));
            let srcs = function.operands.srcs(inst);
            let mut machine = match calls::linked_form(function, &block.insts[index..], here, code)
            {
                Some(form) => {
                    Instruction { guard: translate_operand(function.operands.guard(inst)), ..form }
                }
                None if inst.is_warpgroup_product() => translate_product(&function.operands, inst),
                None => translate(function, inst),
            };
            note_uses(&mut code.uses, &machine);
            machine.control = control;
            match inst.op {
                Op::Hw(Opcode::Bra) => machine.srcs[0] = relative(starts[srcs[0].data as usize]),
                Op::Hw(Opcode::Bssy) if srcs.len() > 1 => {
                    let join = srcs[1].data as usize;
                    let wait = function.blocks[join]
                        .insts
                        .iter()
                        .position(|inst| inst.is(Opcode::Bsync))
                        .unwrap_or(0);
                    machine.srcs[1] = relative(starts[join] + (wait as u32 + 1) * SIZE);
                }
                Op::Hw(Opcode::Warpsync) if is_collective_sync(inst) => {
                    let body =
                        block.insts[index..].iter().take_while(|i| !i.is(Opcode::Endcollective));
                    machine.srcs.push(relative(here + (body.count() as u32 + 1) * SIZE));
                }
                // A stall of zero drains the pipelines, which is the point of this instruction.
                Op::Hw(Opcode::Errbar) => machine.control.stall = 0,
                Op::Hw(Opcode::Ldl | Opcode::Stl)
                    if srcs[address::BASE] == STACK
                        && code.spill_area.contains(&srcs[address::OFFSET].data) =>
                {
                    code.spill_offsets.push(here)
                }
                Op::Hw(Opcode::Exit) => code.exit_offsets.push(here),
                Op::Switch if !inst.mods.has(Absolute) => {
                    machine.srcs = [machine.srcs[0], relative(here + SIZE)].into_iter().collect();
                    code.indirect_branches
                        .push((here, (1..=srcs[3].data).map(|rung| here + rung * SIZE).collect()));
                }
                Op::Switch => {
                    machine.mods = Mods::NONE;
                    machine.srcs = [machine.srcs[0], relative(0)].into_iter().collect();
                    let entries = srcs[2].data as usize..(srcs[2].data + srcs[3].data) as usize;
                    for entry in entries.clone() {
                        code.jump_table[entry] =
                            starts[block.succs[function.jump_table[entry] as usize].index()];
                    }
                    code.indirect_branches.push((here, code.jump_table[entries].to_vec()));
                }
                _ => {}
            }
            if function.follows_abi() && function.keeps_uniforms() {
                calls::preserve_uniforms(&mut machine);
            }
            let word = function.chip.encode(&machine).map_err(|cause| {
                let message = format!(
                    "warpsmith cannot encode `{}` for this statement: {cause}",
                    function.describe(inst)
                );
                Error::new(message, Some(inst.origin))
            })?;
            code.bytes.extend_from_slice(&word.to_le_bytes());
        }
    }
    code.jump_table.extend(&function.constants);
    pad(function.chip, &mut code.bytes)
}

/// Each offset at which the origin of the instructions changes, with the new origin.
pub fn origins(function: &Function) -> Vec<(u32, u32)> {
    let insts = function.blocks.iter().flat_map(|block| &block.insts);
    let mut origins: Vec<_> = insts.zip(0..).map(|(inst, at)| (at * SIZE, inst.origin)).collect();
    origins.dedup_by_key(|&mut (_, origin)| origin);
    origins
}

fn pad(chip: sass::Chip, bytes: &mut Vec<u8>) -> Result<(), Error> {
    let encode = |opcode, srcs: &[sass::Operand]| {
        let word = chip.encode(&Instruction::new(opcode, Mods::NONE, &[], srcs));
        word.map(u128::to_le_bytes).map_err(|cause| Error::new(cause.to_string(), None))
    };
    bytes.extend(encode(Opcode::Bra, &[sass::Operand::target(-i64::from(SIZE))])?);
    let (nop, end) = (encode(Opcode::Nop, &[])?, (bytes.len() + PADDING).next_multiple_of(PADDING));
    while bytes.len() < end {
        bytes.extend(nop);
    }
    Ok(())
}

fn note_uses(uses: &mut Uses, machine: &Instruction) {
    use Opcode::*;
    uses.warpgroup_products |= matches!(machine.opcode, Hgmma | Qgmma | Igmma | Bgmma);
    match machine.opcode {
        Ublkcp | Ublkred | Ublkpf => uses.bulk_copies = true,
        Utmaldg | Utmastg | Utmaredg | Utmapf | Utmacctl => uses.tensor_maps = true,
        Tex | Tld | Tld4 | Txd | Txq | Suld | Sust | Sured => uses.textures = true,
        SyncsExch => uses.mbarriers = true,
        Usetmaxreg => uses.register_trades = true,
        opcode => {
            let bit = [Qgmma, Hgmma, Igmma, Bgmma, Hmma, Imma]
                .iter()
                .position(|&product| product == opcode);
            uses.sparse_products |=
                bit.filter(|_| machine.mods.has(Sparse)).map_or(0, |bit| 1 << bit);
        }
    }
}

fn translate_product(operands: &Operands, inst: &Inst) -> Instruction {
    let first =
        |words: &[Operand]| translate_operand(words.first().copied().unwrap_or(Operand::UNDEF));
    let (sources, result) = (operands.srcs(inst), first(operands.dsts(inst)));
    let (mut a, mut mods) = (first(&sources[product::A..]), inst.mods);
    if sources.len() > product::A {
        (a.neg, mods) = (mods.has(NegateA), mods.without(NegateA));
    }
    let accumulates = sources[product::ACCUMULATES];
    let c = if accumulates == Operand::FALSE { sass::Operand::RZ } else { result };
    let truth = match accumulates.as_boolean() {
        Some(holds) => sass::Operand { neg: !holds, ..sass::Operand::UPT },
        None => translate_operand(accumulates),
    };
    let mut machine =
        Instruction::new(opcode_of(inst), mods, &[result], &[a, first(sources), c, truth]);
    if mods.has(Sparse) {
        machine.srcs.extend([
            first(&sources[product::METADATA..]),
            sass::Operand::imm(sources[product::SELECTOR].data),
        ]);
    }
    machine
}

/// The machine puts two components in each of two destinations. The handle takes no further index.
fn translate_texture(operands: &Operands, inst: &Inst, mut machine: Instruction) -> Instruction {
    let (texels, rest) = operands.dsts(inst).split_at(inst.texel_words());
    let word = |at: usize| translate_operand(texels.get(at).copied().unwrap_or(Operand::UNDEF));
    match machine.opcode {
        Opcode::Sust | Opcode::Sured => {}
        Opcode::Suld => machine.dsts.push(word(0)),
        _ => machine.dsts.extend([word(0), word(2)]),
    }
    let is_missing = rest.iter().filter(|result| result.is_value());
    machine.dsts.extend(is_missing.map(|&result| translate_operand(result)));
    let firsts = inst.texture_sources().into_iter().filter_map(|mut words| words.next());
    machine.srcs.extend(firsts.map(|at| translate_operand(operands.srcs(inst)[at])));
    machine.srcs.extend(inst.takes_uniform_handle().then_some(sass::Operand::imm(0)));
    machine
}

fn translate(function: &Function, inst: &Inst) -> Instruction {
    let (operands, opcode) = (&function.operands, opcode_of(inst));
    let mut machine = Instruction::new(opcode, inst.mods, &[], &[]);
    machine.guard = translate_operand(operands.guard(inst));
    match opcode {
        _ if inst.takes_handle() => return translate_texture(operands, inst, machine),
        // Its sources only say what it must wait for.
        Opcode::WarpgroupArrive => return machine,
        Opcode::SyncsArrive if inst.dst_count() == 0 => machine.dsts.push(sass::Operand::RZ),
        Opcode::SyncsExch => machine.dsts.push(sass::Operand::URZ),
        _ => {}
    }
    let all = operands.all(inst);
    let (mut at, end) = (0, inst.dst_count() + inst.src_count());
    while at < inst.dst_count() {
        let is_dropped_predicate =
            all[at].kind == Kind::Undef && is_predicate_result(opcode, machine.dsts.len());
        machine.dsts.push(if is_dropped_predicate {
            sass::Operand::PT
        } else {
            translate_operand(all[at])
        });
        at += 1 + (inst.joined >> at >> 1).trailing_ones() as usize;
    }
    if let Some(space) = inst.addressed_space() {
        let srcs = operands.srcs(inst);
        let uniform = match srcs[address::HIGH] {
            _ if matches!(
                opcode,
                Opcode::Qspc | Opcode::Cctl | Opcode::Stas | Opcode::Redas | Opcode::Ldgmc
            ) =>
            {
                sass::URZ
            }
            _ if space.has_wide_addresses() => {
                function.chip.platform().global_descriptor.map_or(sass::URZ, |_| DESCRIPTOR)
            }
            addend if addend.kind == Kind::Uniform => addend.data as u8,
            _ => sass::URZ,
        };
        let offset = sass::Operand::imm(srcs[address::OFFSET].data);
        machine.srcs.extend([
            translate_operand(srcs[address::BASE]),
            sass::Operand::ureg(uniform),
            offset,
        ]);
        at += address::DATA;
    }
    while at < end {
        let index = machine.srcs.len();
        let width = match all[at].kind {
            Kind::Gpr | Kind::Uniform => 1 + (inst.joined >> at >> 1).trailing_ones() as usize,
            Kind::Imm | Kind::Const | Kind::Undef if inst.op != Op::Switch => {
                sm90::src_width(opcode, inst.mods, index).into()
            }
            _ => 1,
        };
        // An f64 immediate is its high word.
        let word = if all[at].kind == Kind::Imm {
            Operand { data: all[at + width - 1].data, ..all[at] }
        } else {
            all[at]
        };
        machine.srcs.push(match opcode {
            Opcode::Bssy | Opcode::Bsync | Opcode::Break if index == 0 => {
                sass::Operand::barrier(word.data as u8)
            }
            _ if word.kind == Kind::Imm && is_literal(opcode, index) => {
                sass::Operand::imm(word.data)
            }
            _ => translate_operand(word),
        });
        at += width;
    }
    machine
}

/// Whether a zero in this source must be an immediate, rather than the zero register.
fn is_literal(opcode: Opcode, index: usize) -> bool {
    use Opcode::*;
    matches!(
        (opcode, index),
        (S2r | S2ur | Cs2r | Bar | Bpt | Depbar | Pmtrig | WarpgroupDepbar, _)
            | (Lea | Ulea, 3)
            | (Ldgsts | Hmma | Imma | Qmma, 4)
            | (SyncsExch | Arrives, 2)
    )
}

fn is_predicate_result(opcode: Opcode, index: usize) -> bool {
    use Opcode::*;
    match opcode {
        Isetp | Fsetp | Dsetp | Hsetp2 | Plop3 | Plop3Sign | Fchk | SyncsPhasechk => true,
        Qspc => index == 0,
        _ => index > 0,
    }
}

fn translate_operand(operand: Operand) -> sass::Operand {
    let number = operand.data as u8;
    let kind = match operand.kind {
        Kind::Gpr => OperandKind::Reg(number),
        Kind::Pred => OperandKind::Pred(number),
        Kind::Uniform => OperandKind::UReg(number),
        Kind::UniformPred => OperandKind::UPred(number),
        Kind::True => OperandKind::Pred(sass::PT),
        Kind::Imm if operand.data != 0 => OperandKind::Imm(operand.data),
        Kind::Imm | Kind::Undef => OperandKind::Reg(sass::RZ),
        Kind::Const => {
            let (bank, offset) = operand.bank_and_offset();
            OperandKind::Const { bank, offset }
        }
        Kind::Slot | Kind::SharedBase | Kind::Frame => {
            unreachable!("{operand} is gone after finishing")
        }
    };
    sass::Operand { kind, neg: operand.neg, abs: operand.abs, swizzle: operand.swizzle }
}
