//! The kernel that runs an experiment at many gaps, and leaves a digest of each trial's results.

use sass::mods::{Compare, Lut, Width};
use sass::sm90::{self, abi, timing};
use sass::{Control, Instruction, Mods, Opcode, Operand, OperandKind, SpecialReg};

use super::experiment::Experiment;
use super::samples::{C, ECHO};

const THREAD: Operand = Operand::reg(0);
/// The thread's words in shared memory and, as a pair, in the buffer. Both start 1, 0.
pub const SHARED_ROW: Operand = Operand::reg(1);
pub const ROW: Operand = Operand::reg(2);
const DIGEST: Operand = Operand::reg(4);
const ROUND: Operand = Operand::reg(5);
pub const ONE: Operand = Operand::reg(6);
const SCRATCH: Operand = Operand::reg(8);
/// Differs between threads and rounds.
const NOISE: Operand = Operand::reg(9);
pub const DESCRIPTOR: Operand = Operand::ureg(4);
pub const UNIFORM_ONE: Operand = Operand::ureg(6);
const UNIFORM_ROUND: Operand = Operand::ureg(7);
const UNIFORM_SCRATCH: Operand = Operand::ureg(8);
/// Closes each trial's loop, and is false until then.
pub const NEVER: Operand = Operand::pred(6);
const RZ: Operand = Operand::RZ;
const URZ: Operand = Operand::URZ;

/// Experiments get the registers, plain and uniform, from the first of these up to the second.
pub const FIRST_DEALT: u8 = 10;
const REGISTERS: u8 = 38;
pub const ROW_WORDS: usize = 64;
/// The digests follow the words that the experiments load and store.
pub const FIRST_DIGEST: usize = 4;
const SHARED_ROW_BYTES: u32 = 16;
/// The first round finds the caches cold, and the others run at full speed.
const ROUNDS: u32 = 4;
/// Each trial has its own line of the constant bank, so that it meets a miss.
const BANK_STRIDE: usize = 256;
/// Noise in these bits of `ORDINARY` leaves an ordinary f16 pair, f32 or high word of an f64.
const NOISY_BITS: u32 = 0x83ff_83ff;
const ORDINARY: u32 = 0x3c00_3c00;
pub const LONGEST_STALL: u8 = 15;
const LONGEST_KEPT_STALL: u8 = 11;

/// How the two instructions are spaced.
#[derive(Clone, Copy)]
pub enum Trial {
    /// Far apart: the right answer.
    Apart,
    /// In the wrong order. If this gives the right answer too, the experiment shows nothing.
    Reversed,
    /// By a stall count, after which the warp is kept or another may run.
    Stall { cycles: u8, keep_warp: bool },
    /// By single-cycle instructions.
    Filled { cycles: u8 },
}

const fn imm(value: u32) -> Operand {
    Operand::imm(value)
}

/// An instruction that waits for all before it, and lets none follow early.
pub fn careful(opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) -> Instruction {
    let mut instruction = Instruction::new(opcode, mods, dsts, srcs);
    instruction.control = Control { wait_mask: 0b1111, ..raising(&instruction, 2) };
    instruction
}

/// The longest stall and, for a variable latency, the two scoreboards from `first`.
fn raising(instruction: &Instruction, first: u8) -> Control {
    let is_variable = timing::is_variable(instruction.opcode, instruction.mods);
    let is_general = |source: &Operand| matches!(source.kind, OperandKind::Reg(..REGISTERS));
    Control {
        stall: LONGEST_STALL,
        write_scoreboard: (is_variable && !instruction.dsts.is_empty()).then_some(first),
        read_scoreboard: (is_variable && instruction.srcs.iter().any(is_general))
            .then_some(first + 1),
        ..instruction.control
    }
}

/// The registers that an experiment dealt to an instruction, each with whether it is written.
fn dealt_registers(instruction: &Instruction) -> Vec<(Operand, bool)> {
    let Instruction { opcode, mods, .. } = *instruction;
    let results = instruction
        .dsts
        .iter()
        .zip(0..)
        .map(|(d, at)| (d, sm90::dst_width(opcode, mods, at), true));
    let sources = instruction
        .srcs
        .iter()
        .zip(0..)
        .map(|(s, at)| (s, sm90::src_width(opcode, mods, at), false));
    let all = results.chain(sources).chain([(&instruction.guard, 1, false)]);
    let words = all.flat_map(|(operand, width, is_written)| {
        (0..width).filter_map(move |word| match operand.kind {
            OperandKind::Reg(first @ FIRST_DEALT..REGISTERS) => {
                Some((Operand::reg(first + word), is_written))
            }
            OperandKind::UReg(first @ FIRST_DEALT..REGISTERS) => {
                Some((Operand::ureg(first + word), is_written))
            }
            OperandKind::Pred(..6) | OperandKind::UPred(..6) => {
                Some((operand.kind.into(), is_written))
            }
            _ => None,
        })
    });
    words.collect()
}

#[derive(Default)]
struct Code(Vec<Instruction>);

impl Code {
    fn add(&mut self, opcode: Opcode, dsts: &[Operand], srcs: &[Operand]) {
        self.add_with(opcode, Mods::NONE, dsts, srcs);
    }

    fn add_with(&mut self, opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) {
        self.0.push(careful(opcode, mods, dsts, srcs));
    }

    fn prologue(&mut self) {
        use Opcode::*;
        let bank = |offset| Operand::constant(abi::DRIVER_BANK, offset);
        self.add(S2r, &[THREAD], &[Operand::special(SpecialReg::TidX)]);
        self.add_with(Uldc, Mods::of(Width::B64), &[DESCRIPTOR], &[bank(abi::GLOBAL_DESCRIPTOR)]);
        self.add(Mov, &[ONE], &[imm(1)]);
        self.add(Umov, &[UNIFORM_ONE], &[imm(1)]);
        self.add(Mov, &[SCRATCH], &[imm(4 * ROW_WORDS as u32)]);
        self.add(ImadWide, &[ROW], &[THREAD, SCRATCH, bank(abi::PARAMETER_BASE)]);
        self.add(Mov, &[SCRATCH], &[imm(abi::RESERVED_SHARED_BYTES)]);
        self.add(Imad, &[SHARED_ROW], &[THREAD, imm(SHARED_ROW_BYTES), SCRATCH]);
        for (offset, word) in [(0, ONE), (4, RZ)] {
            self.add(Stg, &[], &[ROW, DESCRIPTOR, imm(offset), word]);
            self.add(Sts, &[], &[SHARED_ROW, URZ, imm(offset), word]);
        }
    }

    /// Gives `register` a value that depends on its number, the round and, if it can, the thread.
    fn fill(&mut self, register: Operand) {
        use Opcode::*;
        let odd = |number: u8| imm((u32::from(number) + 1).wrapping_mul(0x9e37_79b9) | 1);
        let (mask, is_set) = (Mods::of(Lut(0xc0)), Mods::of(Compare::Ne));
        let blend = Mods::of(Lut(0xc0 | 0xaa));
        match register.kind {
            OperandKind::Reg(number) => {
                self.add(Imad, &[register], &[NOISE, odd(number), NOISE]);
                self.add(Mov, &[SCRATCH], &[imm(ORDINARY)]);
                self.add_with(Lop3, blend, &[register], &[register, imm(NOISY_BITS), SCRATCH]);
            }
            OperandKind::UReg(number) => {
                self.add(Uimad, &[register], &[UNIFORM_ROUND, odd(number), URZ]);
                self.add(Umov, &[UNIFORM_SCRATCH], &[imm(ORDINARY)]);
                let sources = [register, imm(NOISY_BITS), UNIFORM_SCRATCH];
                self.add_with(Ulop3, blend, &[register], &sources);
            }
            OperandKind::Pred(number) => {
                self.add_with(Lop3, mask, &[SCRATCH], &[NOISE, imm(1 << (20 + number)), RZ]);
                self.add_with(Isetp, is_set, &[register], &[SCRATCH, RZ]);
            }
            OperandKind::UPred(number) => {
                let bit = imm(1 << (number % 2));
                self.add_with(Ulop3, mask, &[UNIFORM_SCRATCH], &[UNIFORM_ROUND, bit, URZ]);
                self.add_with(Uisetp, is_set, &[register], &[UNIFORM_SCRATCH, URZ]);
            }
            _ => {}
        }
    }

    fn copy_pair(&mut self, to: Operand, from: Operand) {
        match (to.kind, from.kind) {
            (OperandKind::Reg(to), OperandKind::Reg(from)) => (0..2).for_each(|word| {
                self.add(Opcode::Mov, &[Operand::reg(to + word)], &[Operand::reg(from + word)])
            }),
            _ => self.add(Opcode::Umov, &[to], &[from]),
        }
    }

    fn digest(&mut self, register: Operand) {
        use Opcode::*;
        match register.kind {
            OperandKind::Pred(_) => self.add(Sel, &[SCRATCH], &[ONE, RZ, register]),
            OperandKind::UPred(_) => {
                self.add(Usel, &[UNIFORM_SCRATCH], &[UNIFORM_ONE, URZ, register]);
                self.add(Mov, &[SCRATCH], &[UNIFORM_SCRATCH]);
            }
            _ => self.add(Mov, &[SCRATCH], &[register]),
        }
        self.add(Imad, &[DIGEST], &[DIGEST, imm(0x0100_0193), SCRATCH]);
    }

    fn pair(&mut self, experiment: &Experiment, trial: Trial, index: usize) {
        let place = |instruction: &Instruction, scoreboard| {
            let mut placed = instruction.clone();
            for source in placed.srcs.iter_mut().filter(|source| **source == C) {
                *source = Operand::constant(abi::KERNEL_BANK, (index * BANK_STRIDE) as u16);
            }
            Instruction { control: raising(instruction, scoreboard), ..placed }
        };
        let mut first = place(&experiment.first, 0);
        let second =
            [&[place(&experiment.second.instruction, 2)], &experiment.second.sequel[..]].concat();
        let pause = careful(Opcode::Nop, Mods::NONE, &[], &[]);
        let brief = Control { stall: 1, keep_warp: true, ..Control::default() };
        let mut between = Vec::new();
        match trial {
            Trial::Apart => between.push(pause.clone()),
            Trial::Reversed => {
                return self.0.extend(second.into_iter().chain([pause.clone(), first, pause]));
            }
            Trial::Stall { cycles, keep_warp } => {
                first.control.stall = cycles;
                first.control.keep_warp = keep_warp && cycles <= LONGEST_KEPT_STALL;
            }
            Trial::Filled { cycles } => {
                (first.control.stall, first.control.keep_warp) = (1, true);
                between.resize(
                    usize::from(cycles) - 1,
                    Instruction { control: brief, ..pause.clone() },
                );
            }
        }
        self.0.extend([first].into_iter().chain(between).chain(second).chain([pause]));
    }

    fn trial(&mut self, experiment: &Experiment, trial: Trial, index: usize) {
        use Opcode::*;
        let registers =
            [&experiment.first, &experiment.second.instruction].map(dealt_registers).concat();
        self.add(Mov, &[DIGEST], &[RZ]);
        self.add(Mov, &[ROUND], &[imm(ROUNDS)]);
        let top = self.0.len();
        self.add(R2ur, &[UNIFORM_ROUND], &[ROUND]);
        self.add(Imad, &[NOISE], &[THREAD, imm(2 * ROUNDS), ROUND]);
        self.add(Imad, &[NOISE], &[NOISE, imm(0x85eb_ca6b), RZ]);
        self.add(Mov, &[ECHO], &[RZ]);
        self.add_with(Isetp, Mods::of(Compare::Eq), &[NEVER], &[ONE, RZ]);
        registers.iter().for_each(|&(register, _)| self.fill(register));
        experiment.start.inspect(|&(register, content)| self.copy_pair(register, content));
        self.pair(experiment, trial, index);
        let written = registers.iter().filter(|(_, is_written)| *is_written).map(|(r, _)| *r);
        written.chain([ECHO]).for_each(|register| self.digest(register));
        self.add(Iadd3, &[ROUND], &[ROUND, imm(u32::MAX), RZ]);
        self.add_with(Isetp, Mods::of(Compare::Ne), &[NEVER], &[ROUND, RZ]);
        let back = (top as i64 - self.0.len() as i64 - 1) * i64::from(abi::INSTRUCTION_BYTES);
        let again = careful(Bra, Mods::NONE, &[], &[Operand::target(back)]);
        self.0.push(Instruction { guard: NEVER, ..again });
        self.add(Stg, &[], &[ROW, DESCRIPTOR, imm(4 * (FIRST_DIGEST + index) as u32), DIGEST]);
    }
}

/// A cubin whose kernel `k` takes [`arguments`], and runs as one block.
pub fn build(experiment: &Experiment, trials: &[Trial]) -> Result<Vec<u8>, String> {
    let mut code = Code::default();
    code.prologue();
    trials.iter().zip(0..).for_each(|(&trial, index)| code.trial(experiment, trial, index));
    code.add(Opcode::Exit, &[], &[]);
    // The prefetcher reads past the end.
    (0..16).for_each(|_| code.add(Opcode::Nop, &[], &[]));
    let mut bytes = Vec::new();
    for instruction in &code.0 {
        let refusal = |error| format!("cannot encode `{}`: {error}", sm90::print(instruction, 0));
        bytes.extend(sm90::encode(instruction).map_err(refusal)?.to_le_bytes());
    }
    let kernel = cubin::Kernel {
        name: "k".to_owned(),
        code: bytes,
        registers: u32::from(REGISTERS) + abi::RESERVED_REGISTERS,
        shared_bytes: abi::MAX_THREADS_PER_BLOCK * SHARED_ROW_BYTES,
        shared_align: 4,
        barriers: 1,
        params: vec![cubin::Param { offset: 0, size: 8 }, cubin::Param { offset: 8, size: 4 }],
        constants: (ORDINARY | 0x0123_0234).to_le_bytes().repeat(trials.len() * BANK_STRIDE / 4),
        ..Default::default()
    };
    let module = cubin::Module { kernels: vec![kernel], ..Default::default() };
    cubin::write(&module).map_err(|error| error.to_string())
}

/// `buffer` has a row for each thread.
pub fn arguments(buffer: u64) -> [Vec<u8>; 2] {
    [buffer.to_le_bytes().to_vec(), 4u32.to_le_bytes().to_vec()]
}
