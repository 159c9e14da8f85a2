//! Boolean functions of three inputs, as `Lop3` and `Plop3` take them.

use ir::Operand;

/// The tables of the three inputs themselves.
pub const INPUTS: [u8; 3] = [0xf0, 0xcc, 0xaa];
pub const AND: u8 = INPUTS[0] & INPUTS[1];
pub const OR: u8 = INPUTS[0] | INPUTS[1];
pub const XOR: u8 = INPUTS[0] ^ INPUTS[1];
/// The first input where the third holds, else the second.
pub const SELECT: u8 = (INPUTS[0] & INPUTS[2]) | (INPUTS[1] & !INPUTS[2]);

/// Applies `table` to each bit of three words.
pub fn apply(table: u8, [a, b, c]: [u32; 3]) -> u32 {
    let row = |index: u8| 0u32.wrapping_sub(u32::from(table >> index & 1));
    let pick = |selector: u32, set: u32, clear: u32| (selector & set) | (!selector & clear);
    let by_b_and_c = |first: u8| {
        pick(b, pick(c, row(first + 3), row(first + 2)), pick(c, row(first + 1), row(first)))
    };
    pick(a, by_b_and_c(4), by_b_and_c(0))
}

/// The table of `table` applied to three other tables.
pub fn compose(table: u8, inputs: [u8; 3]) -> u8 {
    if inputs == INPUTS { table } else { apply(table, inputs.map(u32::from)) as u8 }
}

pub fn depends_on(table: u8, input: usize) -> bool {
    (table & INPUTS[input]) >> (4 >> input) != table & !INPUTS[input]
}

/// The table that gives the same function once two inputs have changed places.
pub fn swap_inputs(table: u8, first: usize, second: usize) -> u8 {
    let mut inputs = INPUTS;
    inputs.swap(first, second);
    compose(table, inputs)
}

/// The distinct inputs of a function that is being put together.
#[derive(Clone, Copy)]
pub struct Inputs {
    pub operands: [Operand; 3],
    pub len: usize,
}

impl Inputs {
    /// `filler` stands in the places that stay unused.
    pub fn new(filler: Operand) -> Inputs {
        Inputs { operands: [filler; 3], len: 0 }
    }

    /// The table of `operand`, which becomes an input if need be. `None` if that would be a fourth.
    pub fn table_of(&mut self, operand: Operand) -> Option<u8> {
        let bare = operand.bare();
        let table = match bare.as_imm() {
            Some(0) => 0,
            Some(u32::MAX) => 0xff,
            _ if bare == Operand::TRUE => 0xff,
            _ => {
                let position = self.operands[..self.len]
                    .iter()
                    .position(|&known| known == bare)
                    .unwrap_or(self.len);
                *self.operands.get_mut(position)? = bare;
                self.len = self.len.max(position + 1);
                INPUTS[position]
            }
        };
        Some(if operand.neg { !table } else { table })
    }

    /// The table of `table` applied to three operands.
    pub fn table_of_function(&mut self, table: u8, srcs: &[Operand]) -> Option<u8> {
        let mut tables = [0; 3];
        for input in (0..3).filter(|&input| depends_on(table, input)) {
            tables[input] = self.table_of(srcs[input])?;
        }
        Some(compose(table, tables))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_composes_and_swaps() {
        for table in 0..=255 {
            assert_eq!(compose(table, INPUTS), table);
            let [a, b, c] = [0x1234_5678, 0x0f0f_33cc, 0xa5a5_ff00];
            assert_eq!(apply(swap_inputs(table, 0, 2), [c, b, a]), apply(table, [a, b, c]));
            assert_eq!(depends_on(table, 1), compose(table, [INPUTS[0], 0, INPUTS[2]]) != table);
        }
    }
}
