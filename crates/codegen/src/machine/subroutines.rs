//! The functions in which threads meet for a warp operation before Hopper.
//!
//! There, threads that come from different instructions must all run the same `WARPSYNC`. So a module
//! has one function for each kind of operation, which takes the registers that [`super::collective`]
//! borrows. Groups with different masks may leave that `WARPSYNC` together, so results are cut to the mask.

use ir::{Builder, Op, Operand};
use sass::mods::{
    Absolute, BarMode, BoolOp, Compare, Exclusive, Lut, ReduxOp, ShflMode, Signed, VoteMode, Width,
};
use sass::sm90::abi;
use sass::{Chip, Mods, Opcode};

use super::collective::{LINK, MASK, SCRATCH, TRUTH, WORDS};
use crate::{Code, Error, truth_table};

/// An operation that threads can meet for. `Nop` stands for none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Meeting {
    pub opcode: Opcode,
    pub mods: Mods,
    /// Whether a barrier has a count of threads, above its number.
    pub has_count: bool,
}

impl Meeting {
    /// Objects share a function by this name, so a change in its registers needs a new one.
    fn name(self) -> String {
        let Meeting { opcode, mods, has_count } = self;
        let kind = match opcode {
            Opcode::Shfl => format!("shfl_{:?}", mods.get::<ShflMode>()),
            Opcode::Vote => format!("vote_{:?}", mods.get::<VoteMode>()),
            Opcode::Match => {
                format!("match_{:?}_{:?}", mods.get::<VoteMode>(), mods.get::<Width>())
            }
            Opcode::Redux => {
                format!(
                    "redux_{:?}{}",
                    mods.get::<ReduxOp>(),
                    if mods.has(Signed) { "_s" } else { "" }
                )
            }
            Opcode::Bar => {
                format!("bar_{:?}{}", mods.get::<BarMode>(), if has_count { "_count" } else { "" })
            }
            _ => "sync".to_owned(),
        };
        format!("__warpsmith_meet_{}", kind.to_lowercase())
    }

    pub fn compile(self, chip: Chip) -> Result<cubin::Function, Error> {
        let mut b = Builder::new(&self.name());
        b.function.chip = chip;
        let is_exclusive = self.opcode == Opcode::Redux;
        b.emit(Opcode::Warpsync, Mods::NONE.with_if(is_exclusive, Exclusive), &[], &[MASK]);
        self.operate(&mut b);
        b.emit(Opcode::Ret, Mods::of(Absolute), &[], &LINK).joined = 2;

        let (mut function, mut code) = (b.finish(), Code::default());
        super::adapt_to_earlier_chip(&mut function);
        let mut controls = super::assign_scoreboards(&function);
        super::assign_stalls(&function, &mut controls);
        super::add_nops(&mut function, &mut controls);
        super::emit(&function, &controls, &mut code)?;
        let registers = LINK[1].data + 1 + abi::RESERVED_REGISTERS;
        Ok(cubin::Function {
            name: function.name,
            code: code.bytes,
            registers,
            ..Default::default()
        })
    }

    fn operate(self, b: &mut Builder) {
        let (Meeting { opcode, mods, has_count }, [result, other, _]) = (self, WORDS);
        let any = Mods::of(VoteMode::Any);
        let cut = |b: &mut Builder, lanes| {
            b.emit(
                Opcode::Lop3,
                Mods::of(Lut(truth_table::AND)),
                &[lanes],
                &[lanes, MASK, Operand::ZERO],
            );
        };
        let ballot = |b: &mut Builder, lanes, holds| {
            b.emit(Opcode::Vote, any, &[lanes], &[holds]);
            cut(b, lanes);
        };
        let test = |b: &mut Builder, mods, sources: &[Operand]| {
            b.emit(Op::Hw(Opcode::Isetp), mods, &[TRUTH], sources);
        };
        match opcode {
            Opcode::Shfl => _ = b.emit(opcode, mods, &[result, TRUTH], &WORDS),
            Opcode::Vote if mods.has(VoteMode::Eq) => {
                ballot(b, result, TRUTH);
                ballot(b, other, TRUTH.negated());
                test(b, Mods::of(Compare::Eq), &[result, Operand::ZERO]);
                test(b, Mods::of(Compare::Eq).with(BoolOp::Or), &[other, Operand::ZERO, TRUTH]);
            }
            Opcode::Vote => {
                ballot(b, result, TRUTH);
                test(b, Mods::of(Compare::Ne), &[result, Operand::ZERO]);
            }
            Opcode::Match => {
                let value = &WORDS[..mods.get::<Width>().registers().into()];
                b.emit(opcode, mods.with(VoteMode::Any), &[result], value).joined =
                    (value.len() as u32 - 1) << 2;
                cut(b, result);
                if mods.has(VoteMode::All) {
                    ballot(b, other, Operand::TRUE);
                    test(b, Mods::of(Compare::Eq), &[result, other]);
                    b.emit(Opcode::Sel, Mods::NONE, &[result], &[other, Operand::ZERO, TRUTH]);
                }
            }
            Opcode::Redux => {
                b.emit(opcode, mods, &[SCRATCH], &[result]);
                b.emit(Opcode::Mov, Mods::NONE, &[result], &[SCRATCH]);
            }
            Opcode::Bar => {
                let sources = [result, if has_count { result } else { Operand::ZERO }, TRUTH];
                let reduces = !matches!(mods.get(), BarMode::Sync | BarMode::Arrive);
                b.emit(opcode, mods, &[], &sources[..2 + usize::from(reduces)]);
            }
            _ => {}
        }
    }
}
