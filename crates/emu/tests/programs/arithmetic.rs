//! Rounding, special values and carries, against results worked out by hand.

use sass::Opcode::*;
use sass::mods::{Bf16, DstType, Extended, Ftz, MufuOp, Ntz, Round, Sat, SatFinite};

use super::*;

const ONE: u32 = 0x3f80_0000;
const NAN: u32 = 0x7fff_ffff;

/// The result of `opcode` on registers that hold `values`.
fn apply(opcode: Opcode, mods: Mods, values: &[u32]) -> u32 {
    let sources: Vec<_> = (6..).map(r).take(values.len()).collect();
    let mut body: Vec<_> =
        sources.iter().zip(values).map(|(&s, &value)| mov(s, imm(value))).collect();
    body.push(op(opcode, &[RESULT], &sources).edit(|i| i.mods = mods));
    run(1, &body).unwrap()[0]
}

#[test]
fn each_direction_rounds_its_own_way() {
    let (half_ulp, minus) = (0x3380_0000, 1 << 31);
    for (round, up, down) in
        [(Round::Rn, 0, 0), (Round::Rm, 0, 1), (Round::Rp, 1, 0), (Round::Rz, 0, 0)]
    {
        let mods = Mods::of(round);
        assert_eq!(apply(Fadd, mods, &[ONE, half_ulp]), ONE + up);
        assert_eq!(apply(Ffma, mods, &[minus | ONE, half_ulp, minus | ONE]), minus | (ONE + down));
        assert_eq!(apply(Fmul, mods, &[ONE + 1, ONE + 1]), ONE + 2 + up);
    }
    assert_eq!(apply(Fadd, Mods::of(Round::Rm), &[ONE, minus | ONE]), minus);
}

#[test]
fn special_values_follow_the_gpu() {
    let infinity = f32::INFINITY.to_bits();
    assert_eq!(apply(Fmul, Mods::NONE, &[infinity, 0]), NAN);
    assert_eq!(apply(Fmul, Mods::of(Sat), &[infinity, 0]), 0);
    assert_eq!(apply(Fadd, Mods::NONE, &[1, 2]), 3);
    assert_eq!(apply(Fadd, Mods::of(Ftz), &[1, 2]), 0);
    assert_eq!(apply(Mufu, Mods::of(MufuOp::Rcp), &[1]), infinity);
    assert_eq!(apply(Mufu, Mods::of(MufuOp::Sin), &[0.25f32.to_bits()]), ONE);
    let to_s32 = Mods::of(DstType::S32).with(Ntz);
    assert_eq!(apply(F2i, to_s32, &[NAN]), 0);
    assert_eq!(apply(F2i, to_s32, &[infinity]), i32::MAX as u32);
    assert_eq!(apply(F2i, to_s32, &[2.5f32.to_bits()]), 2);
}

#[test]
fn halves_are_computed_in_their_own_format() {
    assert_eq!(apply(Hadd2, Mods::NONE, &[0x3c00_7bff, 0x3c00_7bff]), 0x4000_7c00);
    assert_eq!(apply(Hmul2, Mods::of(Bf16), &[0x4000_4040, 0x4000_4040]), 0x4080_4110);
    let to_e4m3 = Mods::of(DstType::E4m3).with(SatFinite);
    assert_eq!(apply(F2fp, to_e4m3, &[1000f32.to_bits(), ONE, 0xabcd]), 0xabcd_7e38);
}

#[test]
fn subtracting_zero_carries() {
    let high = op(Iadd3, &[RESULT], &[r(7), r(6).negated(), RZ, p(0)]).with(Extended);
    let low = op(Iadd3, &[RZ, p(0)], &[r(6), THREAD.negated(), RZ]);
    // The high word of (5 << 32) - thread.
    assert_gives(2, &[mov(r(6), RZ), mov(r(7), imm(5)), low, high], |thread| 5 - thread);
}
