//! What an instruction does beyond computing its results, which decides how it may move.

use sass::mods::{Order, Scope};
use sass::{Opcode, SpecialReg};

use crate::{Inst, Op, Operands};

/// The memory that an access may touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
    /// Any of the others.
    Generic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Depends only on its operands and on what is fixed for the thread; cannot fault.
    Pure,
    /// Depends only on the operands of all the warp's threads, which must run it together.
    WarpWide,
    /// Reads memory that nothing writes while the kernel runs; may fault.
    ReadOnly,
    Load(Space),
    /// Writes memory, or reads it in a way that must keep its order.
    Store(Space),
    /// Keeps its place among all that is not pure, but each thread may skip it by a guard.
    Ordered,
    /// Ordered, and depends on which threads run it together.
    Collective,
}

impl Effect {
    /// Whether the instruction may go once nothing reads its results.
    pub fn is_removable(self) -> bool {
        matches!(self, Effect::Pure | Effect::WarpWide | Effect::ReadOnly | Effect::Load(_))
    }
}

impl Inst {
    /// The memory that this accesses, if its sources start with an [`address`](crate::address).
    pub fn addressed_space(&self) -> Option<Space> {
        use Opcode::*;
        match self.op {
            Op::Hw(Ldg | Stg | Atomg | Red | Ldgsts | Ldgmc) => Some(Space::Global),
            Op::Hw(
                Lds | Sts | Atoms | Ldsm | Stsm | SyncsArrive | SyncsPhasechk | SyncsInvalidate,
            ) => Some(Space::Shared),
            Op::Hw(Ldl | Stl) => Some(Space::Local),
            Op::Hw(Ld | St | Atom | Qspc | Cctl | Stas | Redas) => Some(Space::Generic),
            _ => None,
        }
    }

    /// Whether the address of this access can have `offset` added in place.
    pub fn takes_offset(&self, offset: i64) -> bool {
        match self.op {
            Op::Hw(Opcode::Ldgsts) => (-(1 << 11)..1 << 11).contains(&offset),
            // Their two words are two addresses.
            Op::Hw(Opcode::Stas | Opcode::Redas) => offset == 0,
            _ => crate::address::fits(offset),
        }
    }

    /// The modifiers that the machine's instruction takes: shared and local memory need no ordering.
    pub fn machine_mods(&self) -> sass::Mods {
        let is_always_ordered =
            matches!(self.op, Op::Hw(Opcode::Lds | Opcode::Sts | Opcode::Ldl | Opcode::Stl));
        if is_always_ordered { self.mods.with(Order::Weak).with(Scope::Cta) } else { self.mods }
    }

    /// Whether this passes values between a warp's threads, which orders no memory access.
    pub fn is_exchange(&self) -> bool {
        matches!(self.op, Op::Hw(Opcode::Shfl | Opcode::Vote | Opcode::Match | Opcode::Redux))
    }
}

impl Space {
    /// Whether an address is two words, rather than one and an addend.
    pub fn has_wide_addresses(self) -> bool {
        matches!(self, Space::Global | Space::Generic)
    }
}

impl Operands {
    #[inline]
    pub fn effect(&self, inst: &Inst) -> Effect {
        match inst.op {
            Op::Hw(opcode) if !computes_only(opcode) => self.effect_of(opcode, inst),
            Op::Branch | Op::Switch | Op::Fence | Op::Limit => Effect::Collective,
            Op::Enter | Op::Call | Op::Return => Effect::Collective,
            _ => Effect::Pure,
        }
    }

    fn effect_of(&self, opcode: Opcode, inst: &Inst) -> Effect {
        use Opcode::*;
        let load = |space| match inst.mods.get() {
            Order::Weak => Effect::Load(space),
            Order::Constant => Effect::ReadOnly,
            Order::Strong | Order::Mmio => Effect::Store(Space::Generic),
        };
        let store =
            |space| Effect::Store(if inst.mods.has(Order::Weak) { space } else { Space::Generic });
        match opcode {
            Ldc | Tex | Tld | Tld4 | Txd | Txq => Effect::ReadOnly,
            Suld | Sust | Sured => Effect::Ordered,
            Ldg => load(Space::Global),
            Hmma | Imma | Bmma | Dmma | Qmma | Movm => Effect::WarpWide,
            Lds | Ldsm => load(Space::Shared),
            Ldl => load(Space::Local),
            Ld => load(Space::Generic),
            Stg => store(Space::Global),
            Sts | Stsm | Ldgdepbar => store(Space::Shared),
            Stl => store(Space::Local),
            St => store(Space::Generic),
            Atomg | Red | Cctl => Effect::Store(Space::Global),
            Atoms => Effect::Store(Space::Shared),
            Atom | Ldgsts | Ldgmc => Effect::Store(Space::Generic),
            S2r if is_fixed_for_thread(self.srcs(inst)[0].data) => Effect::Pure,
            S2r | Cs2r | CctlIvall | Membar | Errbar | Cgaerrbar | Exit | Bpt | Nanosleep
            | Preexit | SyncsArrive | SyncsPhasechk | SyncsInvalidate | Stas | Redas | Fence => {
                Effect::Ordered
            }
            R2ur | Voteu if matches!(self.dsts(inst)[0].kind, crate::Kind::Uniform) => Effect::Pure,
            Uiadd3 | Uimad | Ulea | Ulop3 | Ushf | Usel | Uisetp | Umov | Uldc => Effect::Pure,
            // The safe answer, for the warp's operations and for any that is added.
            _ => Effect::Collective,
        }
    }
}

#[inline]
fn computes_only(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Iadd3
            | Viadd
            | Imad
            | ImadWide
            | ImadHi
            | Lea
            | Lop3
            | Plop3
            | Plop3Sign
            | Shf
            | Prmt
            | Sel
            | Fsel
            | Mov
            | Isetp
            | Vimnmx
            | Vimnmx3
            | Viaddmnmx
            | Iabs
            | Vabsdiff
            | Vabsdiff4
            | Popc
            | Flo
            | Brev
            | Sgxt
            | Bmsk
            | Idp
            | Fadd
            | Fmul
            | Ffma
            | Fsetp
            | Fset
            | Fmnmx
            | Fchk
            | Mufu
            | Dadd
            | Dmul
            | Dfma
            | Dsetp
            | Hadd2
            | Hadd2F32
            | Hmul2
            | Hfma2
            | Hfma2Mma
            | Hmnmx2
            | Hset2
            | Hsetp2
            | F2f
            | F2i
            | I2f
            | I2fp
            | Frnd
            | F2fp
            | F2ip
            | I2i
            | I2ip
            | Qspc
    )
}

fn is_fixed_for_thread(register: u32) -> bool {
    use SpecialReg::*;
    [
        LaneId,
        TidX,
        TidY,
        TidZ,
        CtaIdX,
        CtaIdY,
        CtaIdZ,
        EqMask,
        LtMask,
        LeMask,
        GtMask,
        GeMask,
        CgaCtaId,
        SharedWindowHigh,
    ]
    .iter()
    .any(|&fixed| fixed as u32 == register)
}
