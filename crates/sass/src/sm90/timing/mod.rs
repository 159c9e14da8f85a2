//! Latencies for the scheduler, in cycles from one issue to the next.
//!
//! Fixed latencies have no interlock, so too short a gap gives a wrong value. The numbers are the
//! smallest gaps that ptxas leaves; where it shows none, they are rounded up from a similar pair.
//! A test holds them against what a GPU was measured to need.
//!
//! The functions here are Hopper's. [`Chip`](crate::Chip) has methods that also know the earlier chips.

mod before_hopper;
mod table;

use crate::mods::{ColumnTiles, MmaShape, Sparse, Width};
use crate::{Mods, Opcode};

/// A class of instructions with the same fixed latencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Pipe {
    Alu,
    Fma,
    Imad,
    ImadWide,
    Half,
    HalfCompare,
    HalfWiden,
    HalfMma,
    Double,
    Cs2r,
    Vote,
    Uniform,
    Uldc,
    Umov,
    R2ur,
    Voteu,
    /// A warp's matrix multiplications with four registers of A, with fewer, and of f64. On Turing
    /// the first are those of floats, and the second those of integers.
    Tensor,
    ShortTensor,
    DoubleTensor,
    /// A warpgroup's multiplications, whose results `WarpgroupDepbar` waits for.
    Warpgroup,
    Transcendental,
    /// Memory, and all else of variable latency that is not arithmetic.
    Memory,
    Control,
}

impl Pipe {
    /// How many there are; `pipe as usize` is below it.
    pub const COUNT: usize = Self::Control as usize + 1;

    /// The class whose hardware this one occupies for its [`issue_interval`].
    pub fn unit(self) -> Self {
        match self {
            Self::Cs2r | Self::Vote | Self::R2ur => Self::Alu,
            Self::ImadWide | Self::Half | Self::HalfCompare | Self::HalfWiden => Self::Imad,
            Self::HalfMma => Self::Double,
            Self::ShortTensor => Self::Tensor,
            Self::DoubleTensor => Self::Double,
            other => other,
        }
    }

    pub const fn is_variable(self) -> bool {
        matches!(self, Self::Transcendental | Self::Memory | Self::DoubleTensor)
    }

    const fn writes_uniform(self) -> bool {
        matches!(self, Self::Uniform | Self::Uldc | Self::Umov | Self::R2ur | Self::Voteu)
    }
}

/// How a consumer reads a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Read {
    /// A general register.
    Register,
    /// A predicate, plain or uniform, as data.
    Predicate,
    /// A predicate, plain or uniform, as a guard or a branch condition.
    Guard,
    /// A uniform register.
    Uniform,
}

/// No fixed latency is longer.
pub const LONGEST_LATENCY: u8 = 26;

/// A wait does not see a scoreboard that was raised fewer than this many cycles before.
pub const SCOREBOARD_DELAY: u8 = 2;

pub fn pipe(opcode: Opcode, mods: Mods) -> Pipe {
    use Opcode::*;
    match opcode {
        Iadd3 | Lea | Lop3 | Plop3 | Plop3Sign | Shf | Prmt | Sel | Fsel | Mov | Isetp | Vimnmx
        | Imnmx | Vimnmx3 | Viaddmnmx | Iabs | Vabsdiff | Vabsdiff4 | Sgxt | Bmsk | P2r | R2p
        | Fsetp | Fset | Fmnmx | Vhmnmx | I2fp | F2fp | F2ip | I2i | I2ip => Pipe::Alu,
        Fadd | Fmul | Ffma => Pipe::Fma,
        Imad | Viadd | Idp => Pipe::Imad,
        ImadWide | ImadHi => Pipe::ImadWide,
        Hadd2 | Hmul2 | Hfma2 => Pipe::Half,
        Hmnmx2 | Hset2 | Hsetp2 => Pipe::HalfCompare,
        Hadd2F32 => Pipe::HalfWiden,
        Hfma2Mma => Pipe::HalfMma,
        Dadd | Dmul | Dfma | Dsetp => Pipe::Double,
        Cs2r | Lepc | Rpcmov => Pipe::Cs2r,
        Vote => Pipe::Vote,
        Uiadd3 | Uimad | UimadWide | Ulea | Ulop3 | Uplop3 | Ushf | Uprmt | Usel | Uisetp
        | Upopc | Uflo | Ubrev | Usgxt | Ubmsk | Up2ur | Ur2up | Uiadd3Wide | Ulepc
        | Uplop3Sign => Pipe::Uniform,
        Hmma | Imma | Bmma | Qmma if super::src_width(opcode, mods, 0) == 4 => Pipe::Tensor,
        Hmma | Imma | Bmma | Qmma | Hmma884 => Pipe::ShortTensor,
        Dmma => Pipe::DoubleTensor,
        Uldc => Pipe::Uldc,
        Umov => Pipe::Umov,
        R2ur => Pipe::R2ur,
        Voteu | Elect => Pipe::Voteu,
        Mufu | Fchk | Popc | Flo | Brev | F2f | F2i | I2f | Frnd => Pipe::Transcendental,
        Ldc | Ldg | Stg | Lds | Sts | Ldl | Stl | Ld | St | Atomg | Atoms | Atom | Red | Qspc
        | Cctl | Cctll | CctlIvall | Membar | S2r | S2ur | Shfl | Match | Redux | B2r | Bmov
        | Bar | Ldgmc | Ldsm | Stsm | Movm | Ldgsts | Ldgdepbar | Arrives | SyncsArrive
        | SyncsPhasechk | SyncsExch | SyncsInvalidate | Stas | Redas | Fence | Ublkcp | Ublkred
        | Ublkpf | Utmaldg | Utmastg | Utmaredg | Utmapf | Utmacctl | Utmacmdflush | Usetmaxreg => {
            Pipe::Memory
        }
        Tex | Tld | Tld4 | Txd | Txq | Suld | Sust | Sured | Suatom | Getlmembase | Setlmembase
        | Usetshmsz => Pipe::Memory,
        Hgmma | Qgmma | Igmma | Bgmma | WarpgroupArrive | WarpgroupDepbar => Pipe::Warpgroup,
        Errbar | Cgaerrbar | Warpsync | Endcollective | Bssy | Bsync | Break | Yield | Bra
        | Brx | Brxu | DepbarClear | Call | Ret | Exit | Bpt | Pmtrig | Nanosleep | Depbar
        | Nop | UcgabarArv | UcgabarWait | Preexit | Acqbulk => Pipe::Control,
        // Blackwell's latencies are not known.
        crate::blackwell_opcodes!() => Pipe::Memory,
    }
}

/// Whether results need a write scoreboard and general register sources a read scoreboard.
///
/// Predicates and uniform registers are read at issue even then: see [`write_after_read`].
/// The bulk copies and `SyncsExch` are the exception: their uniform sources need a read scoreboard.
/// A `Membar` with no `Errbar` after it raises a read scoreboard, which the next access waits for.
pub fn is_variable(opcode: Opcode, mods: Mods) -> bool {
    pipe(opcode, mods).is_variable()
}

/// The cycles that ptxas leaves between two instructions of one [`Pipe::unit`].
pub fn issue_interval(pipe: Pipe) -> u8 {
    match pipe {
        Pipe::Fma | Pipe::Uldc | Pipe::Umov | Pipe::Control => 1,
        Pipe::ImadWide | Pipe::Memory | Pipe::ShortTensor | Pipe::Warpgroup => 4,
        Pipe::Tensor => 6,
        Pipe::DoubleTensor => 16,
        Pipe::Transcendental => 8,
        _ => 2,
    }
}

/// The cycles for which an instruction must have its [`Pipe::unit`] to itself. Other units hold an
/// instruction back by themselves, so for those this only spares the warp scheduler a try.
pub fn exclusive_cycles(pipe: Pipe, mods: Mods) -> u8 {
    match pipe {
        Pipe::Tensor | Pipe::ShortTensor => issue_interval(pipe) + 2 * u8::from(mods.has(Sparse)),
        Pipe::DoubleTensor => 4 * mods.get::<MmaShape>().rows_and_depth().1 as u8,
        Pipe::Warpgroup => issue_interval(pipe),
        _ => issue_interval(pipe).min(2),
    }
}

/// The cycles that ptxas leaves between a warpgroup's product of floats and its next product.
/// Results do not depend on it, but another warpgroup can get a product in between.
pub fn product_interval(opcode: Opcode, mods: Mods) -> u8 {
    match opcode {
        Opcode::Hgmma | Opcode::Qgmma if mods.has(Sparse) => mods.get::<ColumnTiles>().0,
        Opcode::Hgmma | Opcode::Qgmma => mods.get::<ColumnTiles>().0.saturating_sub(4),
        _ => 0,
    }
}

/// The least stall after an instruction, whatever follows it.
pub fn min_stall(opcode: Opcode) -> u8 {
    use Opcode::*;
    match opcode {
        // ptxas gives it stall 0, which drains the pipelines. This is the nearest count.
        Errbar | Usetmaxreg => 15,
        Lepc => 7,
        // After `Bar`, ptxas lets arithmetic follow sooner, but no memory access.
        Bar | Membar | Cgaerrbar | Ret | WarpgroupArrive => 6,
        Bra | Brx | Brxu | Call | Exit | Bsync | Break | Warpsync | Yield | Nanosleep | Bpt => 5,
        Bmov => 5,
        Depbar | DepbarClear | CctlIvall | Acqbulk | Movm | Stsm => 4,
        WarpgroupDepbar | Fence => 2,
        _ => 1,
    }
}

/// About how long a result takes. For variable latencies it is an estimate, to order work by.
pub fn typical_latency(opcode: Opcode, mods: Mods) -> u16 {
    use Opcode::*;
    let pipe = pipe(opcode, mods);
    match opcode {
        Atomg | Atom | Membar => 500,
        Ldg | Ld | Tex | Tld | Tld4 | Txd | Suld => 300,
        Atoms | Match => 60,
        Ldl | Dmma | SyncsPhasechk => 40,
        Lds | Ldsm if mods.has(Width::B128) => 36,
        Lds | Ldsm | Ldc | S2r | S2ur | Redux => 30,
        _ if pipe == Pipe::Memory => 24,
        _ if pipe == Pipe::Transcendental => 18,
        _ if pipe.writes_uniform() => read_after_write(pipe, Pipe::Alu, Read::Uniform).into(),
        _ => register_latency(pipe, pipe).min(register_latency(pipe, Pipe::Alu)).into(),
    }
}

/// The least gap from a write to a read. After a variable latency, the scoreboard does the rest.
pub const fn read_after_write(producer: Pipe, consumer: Pipe, read: Read) -> u8 {
    match (read, producer) {
        _ if producer.is_variable() => SCOREBOARD_DELAY,
        (Read::Register, _) => register_latency(producer, consumer),
        (Read::Uniform, _) => uniform_latency(producer, consumer),
        (Read::Predicate, _) => predicate_latency(producer, consumer),
        (Read::Guard, Pipe::Uniform) => 11,
        (Read::Guard, Pipe::Double) => 14,
        (Read::Guard, _) => 13,
    }
}

const fn register_latency(producer: Pipe, consumer: Pipe) -> u8 {
    use Pipe::*;
    match (producer, consumer) {
        (Tensor, _) => 24,
        (ShortTensor, _) => 16,
        (Double | HalfMma, Warpgroup) => 10,
        (Double | HalfMma, Tensor | ShortTensor | DoubleTensor) => 11,
        (Cs2r, Tensor | ShortTensor | DoubleTensor) => 10,
        (_, Tensor | ShortTensor | DoubleTensor) => 7,
        // `WarpgroupArrive` reads them first, and its own stall makes up the rest.
        (Alu | Fma | Imad | ImadWide | Half | HalfCompare | HalfWiden | Vote, Warpgroup) => 6,
        (Double, Double) | (HalfMma, HalfMma) => 8,
        (Double | HalfMma, Transcendental) => 6,
        (Double | HalfMma, Memory | Control) => 7,
        (Double | HalfMma, _) => 10,
        (Cs2r, _) => 8,
        (_, Double | HalfMma) => 6,
        // The high word comes late, and the factors are read early.
        (ImadWide, ImadWide) => 6,
        (Alu | Vote, Alu) | (Half, Half) | (HalfCompare, HalfCompare) => 4,
        (Fma | Imad, Fma | Imad | ImadWide) | (ImadWide, Imad) => 4,
        (Alu | Fma | Imad | ImadWide | HalfWiden, Transcendental) | (Alu, R2ur) => 4,
        (_, Transcendental | R2ur) => 6,
        _ => 5,
    }
}

const fn predicate_latency(producer: Pipe, consumer: Pipe) -> u8 {
    use Pipe::*;
    match (producer, consumer) {
        (Alu | Vote, Alu) | (ImadWide, Imad) | (Uniform, Uniform) => 4,
        (Alu | Vote | ImadWide | HalfCompare, Alu | Imad | ImadWide)
        | (HalfCompare, HalfCompare) => 5,
        (Double, Alu | Double) | (Uniform | Voteu, Alu | Uniform) => 6,
        (Double, _) => 14,
        // Every other unit reads its predicates as early as a guard.
        _ => 13,
    }
}

const fn uniform_latency(producer: Pipe, consumer: Pipe) -> u8 {
    use Pipe::*;
    match (producer, consumer) {
        (Uniform, Uniform) => 4,
        (Uniform, Alu | Fma | Imad | ImadWide) => 6,
        (Uniform, Umov) => 7,
        (Uniform, Uldc | Control) => 12,
        (Uniform, _) | (Uldc | Umov | Voteu, Uldc) => 9,
        (Uldc | Umov | Voteu, Umov) => 5,
        (Uldc | Umov, Control) | (Voteu, _) => 3,
        (Uldc | Umov, _) => 2,
        (_, Uldc | Umov | Control) => 15,
        _ => 13,
    }
}

/// The least gap between two writes of one register or predicate.
///
/// A guarded second write does not shorten the first one's [`read_after_write`].
pub const fn write_after_write(first: Pipe, second: Pipe, predicate: bool) -> u8 {
    use Pipe::*;
    match (first, second) {
        _ if first.is_variable() => SCOREBOARD_DELAY,
        _ if predicate => predicate_latency(first, second),
        (Uniform | Uldc | Umov, Uniform) => 2,
        (Uldc | Umov, Uldc | Umov) => 3,
        (Uniform | Uldc | Umov | Voteu, Memory) => 11,
        (Uniform | Uldc | Umov | Voteu, _) => 7,
        (R2ur, _) => uniform_latency(first, second),
        (Tensor | ShortTensor, _) | (_, Tensor | ShortTensor | DoubleTensor | Warpgroup) => {
            register_latency(first, second)
        }
        (Double, Double) => 2,
        (Double, Alu | Imad) => 6,
        (Double | HalfMma, _) => 10,
        (Cs2r, _) => 8,
        (_, Transcendental | Memory) => 6,
        (Alu | Fma | Imad, Alu | Fma | Imad) => 1,
        (Alu | Fma | Imad, ImadWide) => 3,
        (ImadWide, ImadWide) => 4,
        _ => register_latency(first, second),
    }
}

/// The least gap from a read to a write that replaces the value.
///
/// A general register that a variable-latency reader reads also needs its read scoreboard.
pub const fn write_after_read(reader: Pipe, writer: Pipe, predicate: bool) -> u8 {
    use Pipe::*;
    match (reader, writer) {
        (Control, _) => 5,
        (Tensor, Tensor | ShortTensor | Transcendental | Memory) => 2,
        (Tensor, _) => 7,
        (_, Transcendental | Memory) if predicate => 5,
        (Uniform | Uldc | Umov, Uniform) => 2,
        (Uniform | Uldc | Umov, _) => 3,
        (_, Transcendental | Memory | R2ur) => 2,
        (_, Vote | Voteu | HalfCompare) if predicate => 2,
        _ => 1,
    }
}
