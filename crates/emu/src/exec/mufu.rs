//! The special-function unit. Hardware interpolates in tables that are not public, so this gives
//! the nearest value instead, with the hardware's special cases and its flushing of subnormals.

use std::f64::consts::TAU;

use sass::mods::{MufuOp, Round};

use super::Step;
use super::convert::Type;
use crate::error::Result;
use crate::float::Format;

/// The sine of an angle in turns, exact at the quarters.
fn sine(turns: f64) -> f64 {
    let turns = if turns == 0.0 { turns } else { turns - turns.round_ties_even() };
    let folded = if turns.abs() > 0.25 { 0.5f64.copysign(turns) - turns } else { turns };
    libm::sin(TAU * folded)
}

fn evaluate(function: MufuOp, x: f64) -> f64 {
    match function {
        MufuOp::Cos => sine(x.fract() + 0.25),
        MufuOp::Sin => sine(x),
        MufuOp::Ex2 => libm::exp2(x),
        MufuOp::Lg2 => libm::log2(x),
        MufuOp::Rcp | MufuOp::Rcp64h => x.recip(),
        MufuOp::Rsq | MufuOp::Rsq64h => x.sqrt().recip(),
        MufuOp::Sqrt => x.sqrt(),
        MufuOp::Tanh => libm::tanh(x),
    }
}

impl Step<'_> {
    pub(super) fn mufu(&mut self) -> Result {
        let (function, error) = (self.get(), self.grid.options.mufu_error);
        let is_high_word = matches!(function, MufuOp::Rcp64h | MufuOp::Rsq64h);
        let (format, position, x) = if is_high_word {
            let words = self.raw(0).map(|word| u64::from(word) << 32);
            (Format::F64, 32, self.modify(0, Format::F64, words))
        } else {
            let format = Type::of_source(self.get()).float()?;
            (format, 0, self.float(0, format))
        };
        let ftz = function != MufuOp::Tanh && format != Format::F16;
        self.set(|lane| {
            let exact = evaluate(function, format.value(format.flush(ftz, x[lane])));
            if exact.is_nan() {
                return (format.mask() >> 1 >> position) as u32;
            }
            let word = (format.flush(ftz, format.round(exact, Round::Rn)) >> position) as u32;
            let kept = format.value(u64::from(word) << position);
            if kept == exact || !kept.is_normal() { word } else { word.wrapping_add_signed(error) }
        });
        Ok(())
    }
}
