//! The operands of texture and surface instructions.
//!
//! The results are one tuple, and then perhaps a predicate. The sources are one or two tuples, each
//! filled up to a power of two, and then the handle: a word for a surface, and two for a texture.
//! The handle must be the same in all the threads that run the instruction together. A `Bindless`
//! one need not be, and a texture has it inside a tuple.

use std::ops::Range;

use sass::mods::{Bindless, Components, Width};
use sass::{Opcode, sm90};

use crate::{Inst, Op};

impl Inst {
    /// Whether this reads a texture's texels, of which [`Components`] says which are wanted.
    pub fn samples(&self) -> bool {
        matches!(self.op, Op::Hw(Opcode::Tex | Opcode::Tld | Opcode::Tld4 | Opcode::Txd))
    }

    pub fn takes_handle(&self) -> bool {
        self.samples()
            || matches!(self.op, Op::Hw(Opcode::Txq | Opcode::Suld | Opcode::Sust | Opcode::Sured))
    }

    pub fn takes_uniform_handle(&self) -> bool {
        self.takes_handle() && !self.mods.has(Bindless)
    }

    /// Where the two tuples and the handle lie among the sources. The second tuple may be empty.
    pub fn texture_sources(&self) -> [Range<usize>; 3] {
        let Op::Hw(opcode) = self.op else { unreachable!("only the machine's own take handles") };
        let width = |index| sm90::src_width(opcode, self.mods, index).next_power_of_two().into();
        let first: usize = width(0);
        let second =
            first + if matches!(opcode, Opcode::Txq | Opcode::Suld) { 0 } else { width(1) };
        [0..first, first..second, second..self.src_count()]
    }

    /// The words among the results.
    pub fn texel_words(&self) -> usize {
        match self.op {
            Op::Hw(Opcode::Sust | Opcode::Sured) => 0,
            Op::Hw(Opcode::Suld) => self.mods.get::<Width>().registers().into(),
            _ => self.mods.get::<Components>().0.count_ones() as usize,
        }
    }
}
