//! Which values had better lie in different register banks.
//!
//! Even and odd registers are two banks, each of which gives one operand a cycle. Three sources in one
//! bank hold up any instruction, and two hold up those that could issue every cycle. The source that
//! is defined last gets its register last, so it is the one that gives way.

use ir::{File, Function, Op, Value};
use sass::Opcode;

use super::hints::Hints;

/// Only a value's first readers count.
const READERS: usize = 3;

/// For each value, the other sources of its readers. A lone one is given twice.
#[derive(Default)]
pub struct Rivals {
    pairs: Vec<[Value; 2]>,
    /// Where each value's pairs are, counting from one.
    places: Vec<[u32; READERS]>,
}

impl Rivals {
    pub fn new(function: &Function, hints: &Hints) -> Rivals {
        let mut rivals =
            Rivals { pairs: Vec::new(), places: vec![[0; READERS]; function.value_count()] };
        // Huge blocks wait for their instructions and spills, not for banks.
        let blocks = function.blocks.iter().filter(|block| !crate::huge::is_huge(block));
        for inst in blocks.flat_map(|block| &block.insts).filter(|inst| inst.joined == 0) {
            let is_float = matches!(inst.op, Op::Hw(Opcode::Fadd | Opcode::Fmul | Opcode::Ffma));
            let mut sources =
                function.operands.srcs(inst).iter().filter_map(|it| it.value_in(File::Gpr));
            let mut three = match [sources.next(), sources.next(), sources.next()] {
                [Some(a), Some(b), Some(c)] if a != b && b != c && a != c => [a, b, c],
                [Some(a), Some(b), None] if is_float && a != b => [a, b, Value::NONE],
                _ => continue,
            };
            let last = (0..3)
                .filter(|&at| three[at] != Value::NONE)
                .max_by_key(|&at| hints[three[at]].start);
            three.swap(0, last.unwrap_or(0));
            if let Some(place) =
                rivals.places[three[0].index()].iter_mut().find(|place| **place == 0)
            {
                rivals
                    .pairs
                    .push([three[1], if three[2] == Value::NONE { three[1] } else { three[2] }]);
                *place = rivals.pairs.len() as u32;
            }
        }
        rivals
    }

    pub fn of(&self, value: Value) -> impl Iterator<Item = &[Value; 2]> {
        let places = self.places.get(value.index()).into_iter().flatten();
        places.map_while(|place| self.pairs.get(place.checked_sub(1)? as usize))
    }
}
