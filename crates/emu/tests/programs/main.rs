//! Small hand-built kernels that show what the emulator accepts and what it refuses.

mod arithmetic;
mod divergence;
mod faults;
mod hazards;

use sass::mods::{Compare, Modifier, Width};
use sass::sm90::{self, abi};
use sass::{Control, Instruction, Mods, Opcode, Operand, SpecialReg};
use warpsmith_emu::{Device, Error, ErrorKind, Launch, Options};

const RZ: Operand = Operand::RZ;
/// Holds the thread's index.
const THREAD: Operand = r(0);
/// A pair that holds the address of the thread's word in the buffer.
const ADDRESS: Operand = r(2);
/// Stored to that word at the end.
const RESULT: Operand = r(4);
const DESCRIPTOR: Operand = Operand::ureg(4);
const REGISTERS: u32 = 16;

const fn r(number: u8) -> Operand {
    Operand::reg(number)
}

const fn p(number: u8) -> Operand {
    Operand::pred(number)
}

const fn imm(value: u32) -> Operand {
    Operand::imm(value)
}

/// A target, counted in instructions from the next one.
const fn skip(instructions: i64) -> Operand {
    Operand::target(16 * instructions)
}

/// An instruction with a schedule that is always safe.
fn op(opcode: Opcode, dsts: &[Operand], srcs: &[Operand]) -> Instruction {
    use Opcode::*;
    let is_variable =
        matches!(opcode, S2r | Ldc | Ldg | Lds | Ldl | Shfl | Atomg | Mufu | F2i | B2r);
    let control = Control {
        stall: 15,
        wait_mask: 0b11,
        write_scoreboard: is_variable.then_some(0),
        read_scoreboard: matches!(opcode, Stg | Sts | Stl).then_some(1),
        ..Control::default()
    };
    Instruction { control, ..Instruction::new(opcode, Mods::NONE, dsts, srcs) }
}

trait Edit: Sized {
    fn edit(self, change: impl FnOnce(&mut Instruction)) -> Instruction;

    fn with(self, modifier: impl Modifier) -> Instruction {
        self.edit(|i| i.mods = i.mods.with(modifier))
    }

    fn when(self, guard: Operand) -> Instruction {
        self.edit(|i| i.guard = guard)
    }

    fn stall(self, cycles: u8) -> Instruction {
        self.edit(|i| i.control.stall = cycles)
    }

    fn no_wait(self) -> Instruction {
        self.edit(|i| i.control.wait_mask = 0)
    }
}

impl Edit for Instruction {
    fn edit(mut self, change: impl FnOnce(&mut Instruction)) -> Instruction {
        change(&mut self);
        self
    }
}

fn mov(dst: Operand, src: Operand) -> Instruction {
    op(Opcode::Mov, &[dst], &[src])
}

fn add(dst: Operand, a: Operand, b: Operand) -> Instruction {
    op(Opcode::Iadd3, &[dst], &[a, b, RZ])
}

fn test(dst: Operand, a: Operand, how: Compare, b: u32) -> Instruction {
    op(Opcode::Isetp, &[dst], &[a, imm(b)]).with(how)
}

fn bra(instructions: i64) -> Instruction {
    op(Opcode::Bra, &[], &[skip(instructions)])
}

fn load(dst: Operand, offset: i32) -> Instruction {
    op(Opcode::Ldg, &[dst], &[ADDRESS, DESCRIPTOR, imm(offset as u32)])
}

fn store(data: Operand) -> Instruction {
    op(Opcode::Stg, &[], &[ADDRESS, DESCRIPTOR, imm(0), data])
}

/// Runs `body` in one block, and gives each thread's result. The buffer starts as zeros.
fn run(threads: u32, body: &[Instruction]) -> Result<Vec<u32>, Error> {
    let bank = |offset| Operand::constant(0, offset);
    let prologue = [
        op(Opcode::S2r, &[THREAD], &[Operand::special(SpecialReg::TidX)]),
        op(Opcode::Uldc, &[DESCRIPTOR], &[bank(abi::GLOBAL_DESCRIPTOR)]).with(Width::B64),
        mov(RESULT, imm(4)),
        op(Opcode::ImadWide, &[ADDRESS], &[THREAD, RESULT, bank(abi::PARAMETER_BASE)]),
        mov(RESULT, RZ),
    ];
    let epilogue = [store(RESULT), op(Opcode::Exit, &[], &[])];
    let words = prologue.iter().chain(body).chain(&epilogue).map(|i| sm90::encode(i).unwrap());
    let kernel = cubin::Kernel {
        name: "k".into(),
        code: words.flat_map(u128::to_le_bytes).collect(),
        registers: REGISTERS,
        shared_bytes: 256,
        barriers: 2,
        params: vec![cubin::Param { offset: 0, size: 8 }],
        ..Default::default()
    };
    let cubin =
        cubin::write(&cubin::Module { kernels: vec![kernel], ..Default::default() }).unwrap();
    let mut device =
        Device::load(&cubin, Options { instruction_limit: 50_000, ..Options::default() })?;
    let size = 4 * threads as usize;
    let out = device.allocate(&vec![0; size]);
    let args = &[out.to_le_bytes().to_vec()];
    let block = [threads, 1, 1];
    device.launch(
        &Launch { kernel: "k", grid: [1; 3], block, cluster: None, dynamic_shared_bytes: 0, args },
        None,
    )?;
    Ok(device
        .memory(out, size)?
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .collect())
}

#[track_caller]
fn assert_gives(threads: u32, body: &[Instruction], result: impl Fn(u32) -> u32) {
    assert_eq!(run(threads, body), Ok((0..threads).map(result).collect()));
}

#[track_caller]
fn assert_fails(threads: u32, body: &[Instruction], kind: ErrorKind, words: &str) {
    let error = run(threads, body).unwrap_err();
    assert!(error.kind == kind && error.message.contains(words), "{error}");
}
