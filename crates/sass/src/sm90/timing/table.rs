//! Hopper's gaps between two pipes, worked out when this crate is built. They are asked for
//! several times for each instruction.

use super::Pipe::{self, *};
use super::{Read, read_after_write, write_after_read, write_after_write};

/// Each is indexed by how the register is read, or by whether it is a predicate.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub struct Gaps {
    pub read_after_write: [u8; 4],
    pub write_after_write: [u8; 2],
    pub write_after_read: [u8; 2],
}

#[inline]
pub fn gaps(first: Pipe, second: Pipe) -> &'static Gaps {
    &GAPS[first as usize][second as usize]
}

#[rustfmt::skip]
const PIPES: [Pipe; Pipe::COUNT] = [
    Alu, Fma, Imad, ImadWide, Half, HalfCompare, HalfWiden, HalfMma, Double, Cs2r, Vote, Uniform, Uldc,
    Umov, R2ur, Voteu, Tensor, ShortTensor, DoubleTensor, Warpgroup, Transcendental, Memory, Control,
];

static GAPS: [[Gaps; Pipe::COUNT]; Pipe::COUNT] = {
    let mut table = [[between(Alu, Alu); Pipe::COUNT]; Pipe::COUNT];
    let mut pair = 0;
    while pair < Pipe::COUNT * Pipe::COUNT {
        let (first, second) = (pair / Pipe::COUNT, pair % Pipe::COUNT);
        assert!(PIPES[second] as usize == second);
        table[first][second] = between(PIPES[first], PIPES[second]);
        pair += 1;
    }
    table
};

const fn between(first: Pipe, second: Pipe) -> Gaps {
    let mut reads = [0; 4];
    reads[Read::Register as usize] = read_after_write(first, second, Read::Register);
    reads[Read::Predicate as usize] = read_after_write(first, second, Read::Predicate);
    reads[Read::Guard as usize] = read_after_write(first, second, Read::Guard);
    reads[Read::Uniform as usize] = read_after_write(first, second, Read::Uniform);
    Gaps {
        read_after_write: reads,
        write_after_write: [
            write_after_write(first, second, false),
            write_after_write(first, second, true),
        ],
        write_after_read: [
            write_after_read(first, second, false),
            write_after_read(first, second, true),
        ],
    }
}
