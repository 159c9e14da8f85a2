//! Emits arithmetic in either precision, so that one routine serves both f32 and f64.

use ir::{Builder, Inst, Operand};
use ptx::Type;
use sass::mods::{BoolOp, Compare, Lut, MufuOp};
use sass::{ArrayVec, Mods, Opcode};

/// A number's words, lowest first. The first carries `neg` and `abs`; only f64 uses the second.
pub(super) type Number = [Operand; 2];

const SIGN_BIT: u32 = 1 << 31;

/// A value of one word.
pub(super) fn narrow(word: Operand) -> Number {
    [word, Operand::ZERO]
}

pub(super) fn negated([low, high]: Number) -> Number {
    [low.negated(), high]
}

pub(super) fn absolute([low, high]: Number) -> Number {
    [low.absolute(), high]
}

/// Two to a power in the normal range of f64.
pub(super) const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A builder, and the precision that it computes in.
pub(super) struct Math<'a> {
    pub(super) b: &'a mut Builder,
    double: bool,
}

impl<'a> Math<'a> {
    pub(super) fn new(b: &'a mut Builder, ty: Type) -> Math<'a> {
        Math { b, double: ty == Type::F64 }
    }

    pub(super) fn is_double(&self) -> bool {
        self.double
    }

    /// The first choice for f32, the second for f64.
    pub(super) fn by_precision<T>(&self, single: T, double: T) -> T {
        if self.double { double } else { single }
    }

    pub(super) fn constant(&self, value: f64) -> Number {
        self.by_precision(
            narrow(Operand::imm((value as f32).to_bits())),
            Operand::imm64(value.to_bits()),
        )
    }

    /// The value of an immediate.
    pub(super) fn known(&self, [low, high]: Number) -> Option<f64> {
        let low = low.as_imm()?;
        if self.double {
            Some(f64::from_bits(u64::from(high.as_imm()?) << 32 | u64::from(low)))
        } else {
            Some(f32::from_bits(low).into())
        }
    }

    /// The word with the sign and the exponent.
    pub(super) fn top(&self, [low, high]: Number) -> Operand {
        self.by_precision(low, high)
    }

    pub(super) fn fresh(&mut self) -> Number {
        if self.double { self.b.pair() } else { narrow(self.b.gpr()) }
    }

    pub(super) fn copy(&mut self, dst: Number, src: Number) {
        self.b.copy(dst[0], src[0]);
        if self.double {
            self.b.copy(dst[1], src[1]);
        }
    }

    fn words(&self, numbers: &[Number]) -> ArrayVec<Operand, 6> {
        numbers.iter().flat_map(|number| &number[..self.by_precision(1, 2)]).copied().collect()
    }

    /// Emits the f32 or the f64 one of `opcodes`.
    pub(super) fn emit(
        &mut self,
        opcodes: [Opcode; 2],
        mods: Mods,
        srcs: &[Number],
    ) -> (Number, &mut Inst) {
        let dst = self.fresh();
        let (dsts, srcs) = (self.words(&[dst]), self.words(srcs));
        (dst, self.b.emit(opcodes[usize::from(self.double)], mods, &dsts, &srcs))
    }

    pub(super) fn mul(&mut self, a: Number, b: Number) -> Number {
        self.mul_with(Mods::NONE, a, b)
    }

    pub(super) fn mul_with(&mut self, mods: Mods, a: Number, b: Number) -> Number {
        self.emit([Opcode::Fmul, Opcode::Dmul], mods, &[a, b]).0
    }

    pub(super) fn fma(&mut self, a: Number, b: Number, c: Number) -> Number {
        self.fma_with(Mods::NONE, a, b, c)
    }

    pub(super) fn fma_with(&mut self, mods: Mods, a: Number, b: Number, c: Number) -> Number {
        self.emit([Opcode::Ffma, Opcode::Dfma], mods, &[a, b, c]).0
    }

    pub(super) fn compare(&mut self, a: Number, relation: Compare, b: Number) -> Operand {
        self.compare_with(Mods::of(relation), a, b, Operand::TRUE)
    }

    /// The comparison that `mods` describe, combined with the predicate `other`.
    pub(super) fn compare_with(
        &mut self,
        mods: Mods,
        a: Number,
        b: Number,
        other: Operand,
    ) -> Operand {
        let mut srcs = self.words(&[a, b]);
        if other != Operand::TRUE || mods.get::<BoolOp>() != BoolOp::And {
            srcs.push(other);
        }
        self.b.test(self.by_precision(Opcode::Fsetp, Opcode::Dsetp), mods, &srcs)
    }

    /// Whether `also` holds and `x` is no NaN and at least `bound`, a power of two, in magnitude.
    ///
    /// An f64 is judged by its top word read as an f32, which spares the f64 pipe but also fails
    /// from 2^1017 up.
    pub(super) fn reaches(&mut self, x: Number, bound: f64, also: Operand) -> Operand {
        let (x, bound) = (self.top(x).absolute(), self.top(self.constant(bound)));
        Math::new(self.b, Type::F32).compare_with(
            Mods::of(Compare::Ge),
            narrow(x),
            narrow(bound),
            also,
        )
    }

    pub(super) fn select(&mut self, condition: Operand, a: Number, b: Number) -> Number {
        let mut word = |i: usize| self.b.word(Opcode::Sel, Mods::NONE, &[a[i], b[i], condition]);
        if self.double { [word(0), word(1)] } else { narrow(word(0)) }
    }

    /// `magnitude` with the sign of `sign`.
    pub(super) fn copy_sign(&mut self, magnitude: Number, sign: Number) -> Number {
        let srcs = [self.top(magnitude), Operand::imm(SIGN_BIT), self.top(sign)];
        let top = self.b.word(Opcode::Lop3, Mods::of(Lut(0xf0 & !0xcc | 0xcc & 0xaa)), &srcs);
        self.by_precision(narrow(top), [magnitude[0], top])
    }

    /// The hardware's estimate of `1 / x`, taking subnormal inputs and results for zero. We rely
    /// on one ulp for f32, and for f64 on a relative error below 2^-18.
    pub(super) fn reciprocal_seed(&mut self, x: Number) -> Number {
        self.seed(self.by_precision(MufuOp::Rcp, MufuOp::Rcp64h), x)
    }

    /// Likewise for `1 / sqrt(x)`, with two ulps for f32.
    pub(super) fn root_seed(&mut self, x: Number) -> Number {
        self.seed(self.by_precision(MufuOp::Rsq, MufuOp::Rsq64h), x)
    }

    fn seed(&mut self, function: MufuOp, x: Number) -> Number {
        let source = Operand { neg: x[0].neg, abs: x[0].abs, ..self.top(x) };
        let top = self.b.word(Opcode::Mufu, Mods::of(function), &[source]);
        self.by_precision(narrow(top), [Operand::ZERO, top])
    }

    /// `usual` where `valid` holds, and elsewhere what `fallback` computes in cold code.
    pub(super) fn or_else(
        &mut self,
        valid: Operand,
        usual: Number,
        fallback: impl FnOnce(&mut Self) -> Number,
    ) -> Number {
        let result = self.fresh();
        self.copy(result, usual);
        let (rare, join) = (self.b.new_cold_block(), self.b.new_block());
        self.b.branch(valid, join, rare);
        self.b.continue_in(rare);
        let value = fallback(self);
        self.copy(result, value);
        // A nested fallback ends in a join of its own.
        let last = self.b.current_block();
        self.b.function[last].cold = true;
        self.b.jump(join);
        self.b.continue_in(join);
        result
    }
}
