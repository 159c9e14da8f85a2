//! The instructions that stand for each pipe, with the operands that an experiment may choose.

use sass::mods::{
    BarMode, Compare, DstType, Extended, High, Lut, MufuOp, ReduxOp, Right, ShflMode, SrcType,
    VoteMode, Width,
};
use sass::sm90::abi;
use sass::{Instruction, Mods, Opcode, Operand, SpecialReg};

use super::kernel::{DESCRIPTOR, ONE, ROW, SHARED_ROW, UNIFORM_ONE, careful};

/// These stand for any register of their file, and the last for any word of the kernel's bank.
pub const R: Operand = Operand::reg(200);
pub const P: Operand = Operand::pred(5);
pub const UR: Operand = Operand::ureg(50);
pub const UP: Operand = Operand::upred(5);
pub const C: Operand = Operand::constant(abi::KERNEL_BANK, 0);

/// Where a sample's effect is put, if it has no result of its own.
pub const ECHO: Operand = Operand::reg(7);

const RZ: Operand = Operand::RZ;
const URZ: Operand = Operand::URZ;
const NONE: Mods = Mods::NONE;

const fn imm(value: u32) -> Operand {
    Operand::imm(value)
}

#[derive(Clone)]
pub struct Sample {
    pub instruction: Instruction,
    /// What follows it, to bring its effect into [`ECHO`].
    pub sequel: Vec<Instruction>,
}

fn op(opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) -> Sample {
    Sample { instruction: Instruction::new(opcode, mods, dsts, srcs), sequel: Vec::new() }
}

impl Sample {
    fn then(mut self, opcode: Opcode, dsts: &[Operand], srcs: &[Operand]) -> Self {
        self.sequel.push(careful(opcode, NONE, dsts, srcs));
        self
    }
}

/// Those that take any values.
pub fn general() -> Vec<Sample> {
    use Opcode::*;
    let (less, xor) = (Mods::of(Compare::Lt), Mods::of(Lut(0x96)));
    vec![
        op(Iadd3, NONE, &[R, P], &[R, R, R]),
        op(Iadd3, Mods::of(Extended), &[R], &[R, C, RZ, P]),
        op(Lop3, xor, &[R], &[R, R, R]),
        op(Shf, Mods::of(Right).with(High), &[R], &[RZ, imm(3), R]),
        op(Mov, NONE, &[R], &[C]),
        op(Mov, NONE, &[R], &[UR]),
        op(Sel, NONE, &[R], &[R, R, P]),
        op(Isetp, less, &[P], &[R, R, P]),
        op(Fsetp, less, &[P], &[R, C]),
        op(Plop3, xor, &[P], &[P, P, UP]),
        op(F2fp, Mods::of(DstType::F16), &[R], &[R, R, RZ]),
        op(I2fp, Mods::of(SrcType::U32), &[R], &[R]),
        op(Ffma, NONE, &[R], &[R, R, R]),
        op(Ffma, NONE, &[R], &[R, C, R]),
        op(Fadd, NONE, &[R], &[R, UR]),
        op(Imad, NONE, &[R], &[R, R, R]),
        op(Imad, Mods::of(Extended), &[R], &[R, R, C, P]),
        op(Imad, NONE, &[R], &[R, UR, RZ]),
        op(Idp, NONE, &[R], &[R, R, R]),
        op(Viadd, NONE, &[R], &[R, imm(5)]),
        op(ImadWide, NONE, &[R, P], &[R, R, R]),
        op(ImadWide, NONE, &[R], &[R, R, C]),
        op(ImadWide, Mods::of(Extended), &[R], &[R, UR, R, P]),
        op(ImadHi, NONE, &[R], &[R, C, R]),
        op(Hfma2, NONE, &[R], &[R, R, R]),
        op(Hmul2, NONE, &[R], &[R, C]),
        op(Hadd2, NONE, &[R], &[R, UR]),
        op(Hmnmx2, NONE, &[R], &[R, R, P]),
        op(Hsetp2, less, &[P], &[R, R, P]),
        op(Hadd2F32, NONE, &[R], &[RZ.negated(), Operand { swizzle: sass::Swizzle::H0H0, ..R }]),
        op(Hfma2Mma, NONE, &[R], &[R, R, R]),
        op(Dfma, NONE, &[R], &[R, R, R]),
        op(Dadd, NONE, &[R], &[R, C]),
        op(Dmul, NONE, &[R], &[R, UR]),
        op(Dsetp, less, &[P], &[R, R, P]),
        op(Cs2r, Mods::of(Width::B64), &[R], &[Operand::special(SpecialReg::Zero)]),
        op(Vote, Mods::of(VoteMode::Any), &[R, P], &[P]),
        op(Voteu, Mods::of(VoteMode::Any), &[UR, UP], &[P]),
        op(Uiadd3, NONE, &[UR], &[UR, UR, UR]),
        op(Ulea, NONE, &[UR], &[UR, UR, URZ, imm(3)]),
        op(Usel, NONE, &[UR], &[UR, UR, UP]),
        op(Uisetp, less, &[UP], &[UR, UR]),
        op(Umov, NONE, &[UR], &[UR]),
        op(Uldc, Mods::of(Width::B64), &[UR], &[C]),
        op(R2ur, NONE, &[UR], &[ONE]),
        op(Mufu, Mods::of(MufuOp::Rcp), &[R], &[R]),
        op(Popc, NONE, &[R], &[UR]),
        op(I2f, Mods::of(DstType::F64).with(SrcType::U64), &[R], &[R]),
        op(Fchk, NONE, &[P], &[R, R]),
        op(Shfl, Mods::of(ShflMode::Up), &[R, P], &[R, imm(1), imm(0)]),
        op(Redux, Mods::of(ReduxOp::Xor), &[UR], &[R]),
        op(S2r, NONE, &[R], &[Operand::special(SpecialReg::TidX)]),
        op(Ldc, NONE, &[R], &[RZ, C]),
        op(Lds, NONE, &[R], &[SHARED_ROW, URZ, imm(0)]),
        op(Ldg, NONE, &[R], &[ROW, DESCRIPTOR, imm(0)]),
        op(Sts, NONE, &[], &[SHARED_ROW, URZ, imm(8), R]).then(
            Lds,
            &[ECHO],
            &[SHARED_ROW, URZ, imm(8)],
        ),
        op(Stg, NONE, &[], &[ROW, DESCRIPTOR, imm(8), R]).then(
            Ldg,
            &[ECHO],
            &[ROW, DESCRIPTOR, imm(8)],
        ),
        op(Bar, Mods::of(BarMode::RedPopc), &[], &[imm(0), imm(0), P]).then(B2r, &[ECHO], &[]),
        op(Bra, NONE, &[], &[Operand::target(abi::INSTRUCTION_BYTES.into())])
            .then(Mov, &[ECHO], &[ONE])
            .then(Warpsync, &[], &[imm(u32::MAX)]),
    ]
}

/// A load, the valid address that its open operand starts as, and ways to move that on by a word.
pub fn addresses() -> Vec<(Sample, Operand, Vec<Sample>)> {
    use Opcode::*;
    let steps = |base| {
        vec![op(Iadd3, NONE, &[R], &[base, imm(4), RZ]), op(Imad, NONE, &[R], &[ONE, imm(4), base])]
    };
    let wide = op(ImadWide, NONE, &[R], &[ONE, imm(4), ROW]);
    let uniform_steps = vec![
        op(Umov, NONE, &[UR], &[imm(4)]),
        op(Ulea, NONE, &[UR], &[UNIFORM_ONE, URZ, URZ, imm(2)]),
        op(Uldc, NONE, &[UR], &[Operand::constant(abi::DRIVER_BANK, abi::PARAMETER_BASE + 8)]),
    ];
    vec![
        (op(Ldg, NONE, &[ECHO], &[R, DESCRIPTOR, imm(0)]), ROW, [steps(ROW), vec![wide]].concat()),
        (op(Lds, NONE, &[ECHO], &[R, URZ, imm(0)]), SHARED_ROW, steps(SHARED_ROW)),
        (op(Lds, NONE, &[ECHO], &[SHARED_ROW, UR, imm(0)]), URZ, uniform_steps),
    ]
}
