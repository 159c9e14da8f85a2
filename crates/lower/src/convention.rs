//! Where NVIDIA's ABI puts a function's arguments and results.
//!
//! Each argument takes the first free registers that hold it whole and suit its alignment, or else
//! goes on the stack. A result too large for registers goes where a hidden first argument points.

use std::fmt::Write;

use ptx::{Function, Param, Type};
use sass::sm90::abi;

use crate::plan::is_driver_function;

const WORDS: u64 = abi::ARGUMENT_WORDS as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    /// In registers, from this word of the arguments on.
    Words(usize),
    /// At this offset from the callee's first stack pointer, or from the hidden pointer.
    Memory(u64),
}

/// The locations of a list of parameters.
#[derive(Default)]
pub(crate) struct Passing {
    pub locations: Vec<Location>,
    /// The memory that they take, without the open array of a variadic function.
    pub bytes: u64,
    pub align: u32,
    /// The words that are taken, as bits.
    taken: u32,
}

pub(crate) struct Convention {
    pub params: Passing,
    pub results: Passing,
}

pub(crate) fn size_of(function: &Function, param: Param) -> u64 {
    match param {
        Param::Reg(reg) => function[reg].bits().div_ceil(8).into(),
        Param::Local(id) => function[id].size,
    }
}

pub(crate) fn is_variadic(function: &Function) -> bool {
    function.params.iter().any(|&param| size_of(function, param) == 0)
}

impl Passing {
    fn new(function: &Function, params: &[Param], taken: u32) -> Passing {
        let mut passing = Passing { taken, align: 4, ..Passing::default() };
        for &param in params {
            let size = size_of(function, param);
            let align = match param {
                Param::Reg(_) => size as u32,
                Param::Local(id) => function[id].align,
            };
            let location = passing.place(size.div_ceil(4), align.max(4));
            passing.locations.push(location);
        }
        passing
    }

    fn place(&mut self, words: u64, align: u32) -> Location {
        if (1..=WORDS).contains(&words) {
            let mask = (1 << words) - 1;
            let mut starts = (0..=(WORDS - words) as usize).step_by(align.min(16) as usize / 4);
            if let Some(first) = starts.find(|first| self.taken & mask << first == 0) {
                self.taken |= mask << first;
                return Location::Words(first);
            }
        }
        let offset = self.bytes.checked_next_multiple_of(align.into()).unwrap_or(u64::MAX);
        self.bytes = offset.saturating_add(words.saturating_mul(4));
        self.align = self.align.max(align);
        Location::Memory(offset)
    }

    /// The words up to the last that is taken.
    pub fn word_count(&self) -> usize {
        (u32::BITS - self.taken.leading_zeros()) as usize
    }
}

impl Convention {
    pub fn of(function: &Function) -> Convention {
        let mut results = Passing::new(function, &function.returns, 0);
        let is_indirect = results.bytes > 0;
        if is_indirect {
            results = Passing { taken: 0, ..Passing::new(function, &function.returns, u32::MAX) };
        }
        Convention { params: Passing::new(function, &function.params, is_indirect.into()), results }
    }

    /// Whether the first word of the arguments points to where the results go.
    pub fn has_result_pointer(&self) -> bool {
        self.results.bytes > 0
    }
}

/// The signature as a cubin spells it, such as `#il` for `int (long)`.
pub(crate) fn prototype(function: &Function) -> String {
    let mut text = "#".to_owned();
    let mut spell = |params: &[Param]| {
        let size =
            params.iter().map(|&param| size_of(function, param)).fold(0, u64::saturating_add);
        let scalar = match *params {
            [Param::Reg(reg)] => Some(function[reg]),
            [Param::Local(id)] if !function[id].is_array => Some(function[id].ty),
            _ => None,
        };
        let _ = match (scalar.filter(|ty| u64::from(ty.bits().div_ceil(8)) == size), size) {
            _ if params.is_empty() => write!(text, "v"),
            (Some(Type::F32), _) => write!(text, "f"),
            (Some(Type::F64), _) => write!(text, "d"),
            (Some(_), _) => write!(text, "{}", ['b', 'h', 'i', 'l', 'x'][size.ilog2() as usize]),
            (None, _) => write!(text, "b{size}"),
        };
    };
    spell(&function.returns);
    function.params.chunks(1).for_each(spell);
    text
}

/// The signature that the linker compares. ptxas gives none where a parameter is not a plain `.param`.
pub(crate) fn linked_prototype(function: &Function) -> Option<String> {
    let mut params = function.returns.iter().chain(&function.params);
    if is_variadic(function) || params.any(|param| matches!(param, Param::Reg(_))) {
        return None;
    }
    // The driver's functions also state their registers: of arguments, of the return, and scratch.
    let registers = || format!("|12p4r20sRx{:064x}", 0xfff9);
    Some(prototype(function) + &is_driver_function(function).then(registers).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::Location::{Memory, Words};
    use super::*;

    /// The expected places are where ptxas 13.0 puts the arguments of an external function.
    #[test]
    fn places_match_ptxas() {
        let array = |align, size| format!(".align {align} .b8 _[{size}]");
        let [word, long, byte] = ["b32", "b64", "b8"].map(|ty| format!(".{ty} _"));
        for (result, params, wanted, spelling) in [
            (&word, [&word, &long, &word], [Words(0), Words(2), Words(1)], "#iili"),
            (&word, [&word, &array(4, 8), &word], [Words(0), Words(1), Words(3)], "#iib8i"),
            (&word, [&word, &array(32, 32), &long], [Words(0), Words(4), Words(2)], "#iib32l"),
            (&word, [&word, &array(4, 48), &word], [Words(0), Memory(0), Words(1)], "#iib48i"),
            (&long, [&array(4, 48), &byte, &long], [Words(0), Memory(0), Memory(8)], "#lb48bl"),
            (&array(4, 52), [&word, &long, &byte], [Words(1), Words(2), Words(4)], "#b52ilb"),
        ] {
            let params = params.map(|param| format!(".param {param}")).join(",");
            let source =
                format!(".version 8.0 .target sm_90 .extern .func (.param {result}) f({params});");
            let module = ptx::parse(source.as_bytes()).unwrap();
            assert_eq!(Convention::of(&module.functions[0]).params.locations, wanted, "{params}");
            assert_eq!(prototype(&module.functions[0]), spelling);
        }
    }
}
