//! The IR as text, for dumps.

use std::fmt::{self, Display, Formatter};

use sass::{Mods, Swizzle};

use crate::{BlockId, Function, Inst, Kind, Op, Operand};

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let sign = match (self.neg, self.kind) {
            (false, _) => "",
            (true, Kind::Pred | Kind::True) => "!",
            (true, _) => "-",
        };
        let bar = if self.abs { "|" } else { "" };
        write!(f, "{sign}{bar}")?;
        match self.kind {
            Kind::Pred => write!(f, "p{}", self.data),
            Kind::Gpr => write!(f, "r{}", self.data),
            Kind::Slot => write!(f, "slot{}", self.data),
            Kind::Imm => write!(f, "{:#x}", self.data),
            Kind::Const => {
                let (bank, offset) = self.bank_and_offset();
                write!(f, "c[{bank}][{offset:#x}]")
            }
            Kind::SharedBase => f.write_str("shared"),
            Kind::Uniform => write!(f, "ur{}", self.data),
            Kind::UniformPred => write!(f, "up{}", self.data),
            Kind::Frame => f.write_str("frame"),
            Kind::True => f.write_str("true"),
            Kind::Undef => f.write_str("_"),
        }?;
        f.write_str(bar)?;
        if self.swizzle != Swizzle::None {
            write!(f, ".{:?}", self.swizzle)?;
        }
        Ok(())
    }
}

impl Display for BlockId {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "b{}", self.0)
    }
}

struct List<'a, T>(&'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(i, item)| write!(f, "{}{item}", if i == 0 { "" } else { ", " }))
    }
}

impl Function {
    /// One instruction as it appears in a dump.
    pub fn describe(&self, inst: &Inst) -> String {
        let operands = &self.operands;
        let mut text = String::new();
        if inst.is_guarded() {
            text += &format!("@{} ", operands.guard(inst));
        }
        if inst.dst_count() > 0 {
            text += &format!("{} = ", List(operands.dsts(inst)));
        }
        match inst.op {
            Op::Hw(opcode) => text += &format!("{opcode:?}"),
            pseudo => text += &format!("{pseudo:?}"),
        }
        if inst.mods != Mods::NONE {
            text += &format!(".{:x}", inst.mods.bits());
        }
        text += &format!(" {}", List(operands.srcs(inst)));
        if !operands.olds(inst).is_empty() {
            text += &format!(" else {}", List(operands.olds(inst)));
        }
        text
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "function {}", self.name)?;
        for id in self.block_ids() {
            let block = &self[id];
            writeln!(
                f,
                "{id}:{} <- {}",
                if block.cold { " cold" } else { "" },
                List(&block.preds)
            )?;
            for phi in &block.phis {
                writeln!(f, "    {} = Phi {}", phi.dst, List(&phi.args))?;
            }
            for inst in &block.insts {
                writeln!(f, "    {}", self.describe(inst))?;
            }
            writeln!(f, "    -> {}", List(&block.succs))?;
        }
        Ok(())
    }
}
