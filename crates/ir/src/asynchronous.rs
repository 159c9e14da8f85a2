//! The operands and classes of the tensor and asynchronous instructions.

use sass::Opcode;

use crate::{Inst, Op};

/// Where the sources of a warpgroup's product lie. What it does not have is undefined.
///
/// Its C is the old content of its results: see [`Inst::accumulates`].
pub mod product {
    use std::ops::Range;

    use sass::Mods;
    use sass::mods::{ColumnTiles, DstType, EndsGroup, SrcType};

    use crate::Operand;

    /// The descriptors of A and of B.
    pub const DESCRIPTORS: Range<usize> = 0..4;
    /// The predicate that says whether C counts.
    pub const ACCUMULATES: usize = 4;
    pub const METADATA: usize = 5;
    pub const SELECTOR: usize = 6;
    /// The four words of an A in registers, which are left off otherwise.
    pub const A: usize = 7;

    /// A product with no results, which only ends a group.
    pub fn commit() -> (Mods, [Operand; A]) {
        let mut sources = [Operand::UNDEF; A];
        sources[ACCUMULATES] = Operand::FALSE;
        (Mods::of(ColumnTiles(1)).with(SrcType::F16).with(DstType::F16).with(EndsGroup), sources)
    }
}

/// The scoreboards that count groups of copies, in code that has such groups.
pub mod groups {
    pub const COPIES: u8 = 0;
    pub const BULK_COPIES: u8 = 1;
}

impl Inst {
    pub fn is_warp_product(&self) -> bool {
        use Opcode::*;
        matches!(self.op, Op::Hw(Hmma | Imma | Bmma | Dmma | Qmma))
    }

    pub fn is_warpgroup_product(&self) -> bool {
        matches!(self.op, Op::Hw(Opcode::Hgmma | Opcode::Qgmma | Opcode::Igmma | Opcode::Bgmma))
    }

    /// Whether the machine reads this one's sources from uniform registers. Until those are
    /// assigned, a predicate comes first, which holds in threads that agree on the rest.
    pub fn takes_uniform_sources(&self) -> bool {
        use Opcode::*;
        matches!(
            self.op,
            Op::Hw(
                Ublkcp
                    | Ublkred
                    | Ublkpf
                    | Utmaldg
                    | Utmastg
                    | Utmaredg
                    | Utmapf
                    | Utmacctl
                    | SyncsExch
                    | Arrives
            )
        )
    }

    /// Whether all of a warp's threads must run this together, as PTX's `.aligned` promises they can.
    pub fn needs_whole_warp(&self) -> bool {
        use Opcode::*;
        self.is_warp_product()
            || self.is_warpgroup_product()
            || matches!(
                self.op,
                Op::Hw(Ldsm | Stsm | Movm | WarpgroupArrive | WarpgroupDepbar | Usetmaxreg)
            )
    }

    /// The scoreboard of the group of copies that this ends.
    pub fn ended_group(&self) -> Option<u8> {
        match self.op {
            Op::Hw(Opcode::Ldgdepbar) => Some(groups::COPIES),
            Op::Hw(Opcode::Utmacmdflush) => Some(groups::BULK_COPIES),
            _ => None,
        }
    }
}
