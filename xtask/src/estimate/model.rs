//! The cycles that a round of a loop takes, from its machine code alone.
//!
//! Every instruction between a loop's ends is taken to run, and every load to hit the first cache.

use sass::mods::Width;
use sass::sm90::timing::{self, Pipe};
use sass::sm90::{self, abi, effects};
use sass::{Instruction, Opcode, Operand, OperandKind};

/// From a taken branch to the issue of its target.
const TAKEN_BRANCH: u32 = 4;
const CACHED_LOAD: u32 = 34;
const SHARED_LOAD: u32 = 23;
/// Until an instruction of variable latency has read its registers.
const LATE_READ: u32 = 12;
const SCHEDULERS: u32 = 4;

/// A loop with no other inside it.
pub struct Loop {
    /// The byte offset of its first instruction.
    pub start: usize,
    pub instructions: usize,
    /// The cycles of a round for a warp that has its scheduler to itself.
    pub latency: u32,
    /// The cycles of a round for which the busiest unit is taken.
    pub busy: u32,
    pub busiest: &'static str,
}

impl Loop {
    /// The cycles of one warp's round, where `warps` share a scheduler.
    pub fn cycles(&self, warps: u32) -> f64 {
        f64::from(self.busy).max(f64::from(self.latency) / f64::from(warps))
    }
}

/// The most warps that a scheduler holds of a kernel with this many registers.
pub fn resident_warps(registers: u32) -> u32 {
    let threads = abi::REGISTERS_PER_SM / registers.max(1).next_multiple_of(abi::REGISTER_GRANULE);
    threads.min(sass::Chip::Sm90.platform().threads_per_sm) / abi::WARP_SIZE / SCHEDULERS
}

pub fn decode(code: &[u8]) -> Result<Vec<Instruction>, String> {
    let words = code.as_chunks().0.iter().map(|word| sm90::decode(u128::from_le_bytes(*word)));
    words.collect::<Result<_, _>>().map_err(|error| error.to_string())
}

pub fn innermost_loops(code: &[Instruction]) -> Vec<Loop> {
    let size = abi::INSTRUCTION_BYTES as usize;
    let (mut loops, mut free_from) = (Vec::new(), 0);
    for (last, instruction) in code.iter().enumerate().filter(|(_, it)| it.opcode == Opcode::Bra) {
        let target = effects::target(instruction, (last * size) as u64);
        let first = target.map_or(last, |target| target as usize / size);
        let Some(body) = code.get(first..=last).filter(|_| (free_from..last).contains(&first))
        else {
            continue;
        };
        // Rare paths lie after the kernel's end, and jump back into it.
        if !body.iter().any(|it| it.opcode == Opcode::Exit && !effects::falls_through(it)) {
            let (busy, busiest) = busiest_unit(body);
            let (start, instructions) = (first * size, body.len());
            loops.push(Loop { start, instructions, latency: latency(body), busy, busiest });
            free_from = last;
        }
    }
    loops
}

/// The units that an instruction takes, each with its cycles.
fn occupation(instruction: &Instruction) -> &'static [(&'static str, u32)] {
    match timing::pipe(instruction.opcode, instruction.mods) {
        Pipe::Alu | Pipe::Cs2r | Pipe::Vote | Pipe::R2ur | Pipe::Voteu => &[("integer", 2)],
        Pipe::Fma => &[("float", 1)],
        // Half of the float unit multiplies integers too.
        Pipe::Imad | Pipe::Half | Pipe::HalfCompare | Pipe::HalfWiden => {
            &[("multiplier", 2), ("float", 1)]
        }
        Pipe::ImadWide => &[("multiplier", 5), ("float", 2)],
        Pipe::Double | Pipe::HalfMma => &[("double", 2)],
        Pipe::Uniform | Pipe::Uldc | Pipe::Umov => &[("uniform", 2)],
        Pipe::Tensor => &[("tensor", 6)],
        Pipe::ShortTensor => &[("tensor", 3)],
        Pipe::DoubleTensor => &[("tensor", 16)],
        Pipe::Transcendental => &[("transcendental", 8)],
        Pipe::Memory if instruction.opcode == Opcode::Ldg => &[("memory", 8)],
        // The four schedulers share 128 bytes a cycle.
        Pipe::Memory => match instruction.mods.get() {
            Width::B128 => &[("memory", 16)],
            Width::B64 => &[("memory", 8)],
            _ => &[("memory", 4)],
        },
        Pipe::Warpgroup | Pipe::Control => &[],
    }
}

/// Each bank gives one register a cycle. What the last read of a source kept needs no bank.
fn bank_reads(body: &[Instruction]) -> [u32; 2] {
    let (mut reads, mut kept) = ([0; 2], [[sass::RZ; 2]; 8]);
    for instruction in body.iter().filter(|it| timing::pipe(it.opcode, it.mods) != Pipe::Warpgroup)
    {
        let mut fetched = Vec::new();
        for (index, source) in instruction.srcs.iter().enumerate() {
            let (OperandKind::Reg(first), false) = (source.kind, source.kind == Operand::RZ.kind)
            else {
                continue;
            };
            let keeps = if instruction.control.reuse >> index & 1 != 0 { first } else { sass::RZ };
            if std::mem::replace(&mut kept[index][usize::from(first % 2)], keeps) != first {
                let width = sm90::src_width(instruction.opcode, instruction.mods, index);
                fetched.extend(first..first.saturating_add(width));
            }
        }
        fetched.sort_unstable();
        fetched.dedup();
        fetched.iter().for_each(|register| reads[usize::from(register % 2)] += 1);
    }
    reads
}

fn busiest_unit(body: &[Instruction]) -> (u32, &'static str) {
    let mut units = std::collections::BTreeMap::from([("issue", body.len() as u32)]);
    units.extend(["even bank", "odd bank"].into_iter().zip(bank_reads(body)));
    for &(unit, cycles) in body.iter().flat_map(occupation) {
        *units.entry(unit).or_default() += cycles;
    }
    units.into_iter().map(|(unit, cycles)| (cycles, unit)).max().unwrap_or_default()
}

/// Plays two rounds, so that the second meets what the first left in flight.
fn latency(body: &[Instruction]) -> u32 {
    let (mut now, mut done_at) = (0, [0; abi::SCOREBOARDS as usize]);
    let mut free_at = std::collections::BTreeMap::new();
    let mut round = || {
        let began = now;
        for instruction in body {
            let control = instruction.control;
            let awaited =
                done_at.iter().zip(0..).filter(|(_, at)| control.wait_mask >> at & 1 != 0);
            now = awaited.fold(now, |now, (&done, _)| now.max(done));
            if let Some(&(unit, cycles)) = occupation(instruction).first() {
                now = now.max(free_at.get(unit).copied().unwrap_or(0));
                free_at.insert(unit, now + if unit == "memory" { cycles.min(4) } else { cycles });
            }
            let result = match instruction.opcode {
                Opcode::Ldg | Opcode::Ld => CACHED_LOAD,
                Opcode::Lds if !instruction.mods.has(Width::B128) => SHARED_LOAD,
                opcode => timing::typical_latency(opcode, instruction.mods).into(),
            };
            let raised = [(control.write_scoreboard, result), (control.read_scoreboard, LATE_READ)];
            for (board, cycles) in raised {
                if let Some(done) = board.map(|board| &mut done_at[usize::from(board)]) {
                    *done = (*done).max(now + cycles);
                }
            }
            now += u32::from(control.stall.max(1));
        }
        now += TAKEN_BRANCH;
        now - began
    };
    round();
    round()
}
