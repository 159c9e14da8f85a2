//! How long an instruction's results take, and which instructions finish in order.
//!
//! These figures are the emulator's own, so that it does not inherit the scheduler's mistakes.
//! Each is the smallest gap that ptxas 13.0 leaves between two such instructions in the judge's
//! kernels and in library code; a pair that never occurs there takes the figure of its nearest
//! relative. They show what is safe, not what the silicon needs.

use sass::{Instruction, Opcode, Operand, OperandKind};

use crate::registers::Register;

/// No fixed latency is longer than this.
pub const LONGEST: u64 = 14;
/// A wait sees a scoreboard only this long after it was raised.
pub const SCOREBOARD_DELAY: u64 = 2;
/// Instructions that read predicates as they issue see a write this late.
const EARLY_PREDICATE: u64 = 13;

/// A class of instructions with the same fixed latencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Alu,
    Fma,
    /// `IMAD.WIDE` and `IMAD.HI`, which pass through the FMA pipe twice.
    Wide,
    Half,
    /// f64 arithmetic, and `HFMA2.MMA`.
    Double,
    Vote,
    Uniform,
    /// Writes a uniform register without passing through the uniform ALU.
    UniformMove,
    Voteu,
    R2ur,
    Control,
}

/// A class of instructions that take a variable time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Global, local and generic memory.
    Memory,
    /// Shared memory, and shuffles.
    Shared,
    /// `MUFU`, conversions and bit counts.
    Transcendental,
    Constant,
    /// `REDUX`.
    Reduction,
    SpecialRegister,
    Barrier,
    Other,
}

impl Queue {
    pub const COUNT: usize = Self::Other as usize + 1;

    /// Instructions with the same answer read their sources in the order of issue.
    pub fn read_order(self) -> Option<Self> {
        match self {
            Self::Memory | Self::Shared | Self::Constant => Some(Self::Memory),
            Self::Transcendental | Self::Reduction => Some(self),
            Self::SpecialRegister | Self::Barrier | Self::Other => None,
        }
    }

    /// Instructions with the same answer write their results in the order of issue.
    pub fn write_order(self) -> Option<Self> {
        match self {
            Self::Shared | Self::Transcendental | Self::Reduction => Some(self),
            Self::Memory | Self::Constant | Self::SpecialRegister | Self::Barrier | Self::Other => {
                None
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Fixed(Pipe),
    Variable(Queue),
}

pub fn unit(instruction: &Instruction) -> Unit {
    use Opcode::*;
    use Unit::{Fixed, Variable};
    match instruction.opcode {
        Iadd3 | Lea | Lop3 | Plop3 | Plop3Sign | Shf | Prmt | Sel | Fsel | Mov | Isetp | Vimnmx
        | Vimnmx3 | Viaddmnmx | Iabs | Vabsdiff | Vabsdiff4 | Sgxt | Bmsk | P2r | R2p | Fsetp
        | Fset | Fmnmx | I2fp | F2fp | F2ip | I2i | I2ip | Cs2r | Lepc => Fixed(Pipe::Alu),
        Fadd | Fmul | Ffma | Imad | Idp | Viadd => Fixed(Pipe::Fma),
        ImadWide | ImadHi => Fixed(Pipe::Wide),
        Hadd2 | Hadd2F32 | Hmul2 | Hfma2 | Hmnmx2 | Vhmnmx | Hset2 | Hsetp2 => Fixed(Pipe::Half),
        Dadd | Dmul | Dfma | Dsetp | Hfma2Mma => Fixed(Pipe::Double),
        Vote => Fixed(Pipe::Vote),
        Uiadd3 | Uimad | UimadWide | Ulea | Ulop3 | Uplop3 | Ushf | Uprmt | Usel | Uisetp
        | Upopc | Uflo | Ubrev | Usgxt | Ubmsk | Up2ur => Fixed(Pipe::Uniform),
        Umov | Uldc => Fixed(Pipe::UniformMove),
        Voteu | Elect => Fixed(Pipe::Voteu),
        R2ur => Fixed(Pipe::R2ur),
        Warpsync | Endcollective | Bssy | Bsync | Break | Yield | Bra | Brx | Call | Ret | Exit
        | Bpt | Nanosleep | Depbar | Pmtrig | Nop | UcgabarArv | UcgabarWait | Preexit
        | Acqbulk => Fixed(Pipe::Control),

        Ldg | Stg | Ldl | Stl | Ld | St | Atomg | Atom | Red | Qspc | Cctl | Cctll | CctlIvall
        | Membar | Errbar | Cgaerrbar => Variable(Queue::Memory),
        Lds | Sts | Atoms | Shfl => Variable(Queue::Shared),
        Mufu | F2f | F2i | I2f | Frnd | Popc | Flo | Brev | Fchk => Variable(Queue::Transcendental),
        Ldc => Variable(Queue::Constant),
        S2r | S2ur => Variable(Queue::SpecialRegister),
        Bar => Variable(Queue::Barrier),
        Redux => Variable(Queue::Reduction),
        _ => Variable(Queue::Other),
    }
}

/// An instruction at one end of a dependence.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub instruction: &'a Instruction,
    pub unit: Unit,
}

impl End<'_> {
    fn is(&self, pipe: Pipe) -> bool {
        self.unit == Unit::Fixed(pipe)
    }
}

fn names(operand: Option<&Operand>, register: u8) -> bool {
    operand.is_some_and(|operand| operand.kind == OperandKind::Reg(register))
}

/// From a write to a use as a guard or as a branch's condition.
pub fn before_condition(producer: End<'_>, register: Register) -> u64 {
    match register {
        Register::UniformPredicate(_) if producer.is(Pipe::Voteu) => 5,
        Register::UniformPredicate(_) => 11,
        _ => EARLY_PREDICATE + u64::from(producer.is(Pipe::Double)),
    }
}

/// From a write to a use as a source.
pub fn before_read(producer: End<'_>, consumer: End<'_>, register: Register) -> u64 {
    match register {
        Register::General(number) => general(producer, consumer, number),
        Register::Predicate(_) => predicate(producer, consumer),
        Register::Uniform(_) | Register::UniformPredicate(_) => uniform(producer, consumer),
    }
}

fn general(producer: End<'_>, consumer: End<'_>, register: u8) -> u64 {
    use Pipe::*;
    let sources = &consumer.instruction.srcs;
    let is_factor = names(sources.first(), register) || names(sources.get(1), register);
    let is_memory = |queue| matches!(queue, Queue::Memory | Queue::Shared | Queue::Barrier);
    let latency = match (producer.unit, consumer.unit) {
        (Unit::Fixed(Double), Unit::Fixed(Double)) => 8,
        (Unit::Fixed(Double), Unit::Variable(queue)) if is_memory(queue) => 7,
        (Unit::Fixed(Double), Unit::Variable(_) | Unit::Fixed(Control | R2ur)) => 6,
        (Unit::Fixed(Double), _) => 10,
        (_, Unit::Fixed(Double)) => 6,
        (Unit::Fixed(Wide), Unit::Fixed(Wide)) if is_factor => 6,
        (Unit::Fixed(Fma | Wide), Unit::Fixed(Fma | Wide)) => 4,
        (Unit::Fixed(Alu | Vote), Unit::Fixed(Alu)) | (Unit::Fixed(Half), Unit::Fixed(Half)) => 4,
        (_, Unit::Variable(queue)) if is_memory(queue) => 5,
        (_, Unit::Variable(_) | Unit::Fixed(Control | R2ur)) => 4,
        _ => 5,
    };
    // A wide multiply writes its low word two cycles early, and reads its addend's high word late.
    let is_early = producer.instruction.opcode == Opcode::ImadWide
        && names(producer.instruction.dsts.first(), register);
    let is_late = consumer.is(Wide) && !is_factor && !names(sources.get(2), register);
    latency - if is_early || is_late { 2 } else { 0 }
}

fn predicate(producer: End<'_>, consumer: End<'_>) -> u64 {
    use Pipe::*;
    match (producer.unit, consumer.unit) {
        (Unit::Fixed(Double), Unit::Fixed(Alu | Fma | Wide | Double)) => 6,
        (Unit::Fixed(Double), _) => EARLY_PREDICATE + 1,
        (Unit::Fixed(Alu | Vote | Voteu), Unit::Fixed(Alu)) => 4,
        (Unit::Fixed(Wide), Unit::Fixed(Fma | Wide)) => 4,
        (_, Unit::Fixed(Alu | Fma | Wide)) | (Unit::Fixed(Half), Unit::Fixed(Half)) => 5,
        _ => EARLY_PREDICATE,
    }
}

fn uniform(producer: End<'_>, consumer: End<'_>) -> u64 {
    match consumer.unit {
        _ if producer.is(Pipe::R2ur) => 13,
        _ if !producer.is(Pipe::Uniform) => 2,
        Unit::Fixed(Pipe::Uniform) => 4,
        Unit::Fixed(Pipe::UniformMove) => 7,
        Unit::Fixed(_) => 6,
        Unit::Variable(_) => 9,
    }
}

/// From a write to another write, which must not land first.
pub fn before_second_write(first: End<'_>, second: End<'_>) -> u64 {
    use Pipe::*;
    match (first.unit, second.unit) {
        (Unit::Fixed(Double), Unit::Fixed(Alu | Fma | Wide | Half | Vote)) => 6,
        (Unit::Fixed(Uniform | R2ur), Unit::Fixed(UniformMove)) => 7,
        (Unit::Fixed(R2ur), Unit::Fixed(Uniform)) => 7,
        _ => 1,
    }
}

/// From a read to a write, which must not land before the read.
pub fn before_overwrite(reader: End<'_>, writer: End<'_>) -> u64 {
    if reader.is(Pipe::Uniform) && writer.is(Pipe::UniformMove) { 3 } else { 1 }
}
