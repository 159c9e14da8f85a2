//! The `.approx` and `.full` instructions: one hardware estimate, which knows no subnormals, with
//! the scaling that brings them into its range.

use ir::Operand;
use ptx::{Flag, Instruction};
use sass::mods::{Compare, MufuOp, Round};
use sass::{Mods, Opcode};

use super::flushing;
use super::math::{Math, Number, absolute, narrow, negated, power_of_two};

const LEAST_NORMAL: f64 = power_of_two(-126);
/// Makes any subnormal f32 normal.
const BOOST: f64 = power_of_two(24);
/// Above this a reciprocal is subnormal.
const HUGE: f64 = power_of_two(126);
const SHRINK: f64 = 0.25;

pub(super) fn lower(math: &mut Math, inst: &Instruction, srcs: &[Number]) -> Option<Number> {
    use ptx::Opcode as Ptx;
    let flush = inst.modifiers.has(Flag::Ftz);
    if math.is_double() {
        return match (inst.opcode, srcs) {
            (Ptx::Rcp, &[a]) => Some(math.reciprocal_seed(a)),
            (Ptx::Rsqrt, &[a]) if flush => Some(math.root_seed(a)),
            (Ptx::Rsqrt, &[a]) => Some(double_reciprocal_root(math, a)),
            _ => None,
        };
    }
    let (function, a) = match (inst.opcode, srcs) {
        (Ptx::Div, &[a, d]) => return Some(divide(math, inst, a, d)),
        (Ptx::Rcp, &[a]) => (MufuOp::Rcp, a),
        (Ptx::Sqrt, &[a]) => (MufuOp::Sqrt, a),
        (Ptx::Rsqrt, &[a]) => (MufuOp::Rsq, a),
        (Ptx::Lg2, &[a]) => (MufuOp::Lg2, a),
        (Ptx::Ex2, &[a]) => (MufuOp::Ex2, a),
        (Ptx::Tanh, &[a]) => (MufuOp::Tanh, a),
        (Ptx::Sin, &[a]) => (MufuOp::Sin, turns(math, a)),
        (Ptx::Cos, &[a]) => (MufuOp::Cos, turns(math, a)),
        _ => return None,
    };
    Some(match function {
        _ if flush => estimate(math, function, a),
        MufuOp::Rcp => {
            let scale = divisor_scale(math, a, true, true);
            let scaled = math.mul(a, scale);
            let reciprocal = math.reciprocal_seed(scaled);
            math.mul(reciprocal, scale)
        }
        MufuOp::Sqrt => boosted(math, function, a, Opcode::Fmul, power_of_two(-12)),
        MufuOp::Rsq => boosted(math, function, a, Opcode::Fmul, power_of_two(12)),
        MufuOp::Lg2 => boosted(math, function, a, Opcode::Fadd, -24.0),
        MufuOp::Ex2 => {
            // A subnormal power is the square of a normal one.
            let low = math.compare(a, Compare::Lt, math.constant(-126.0));
            let exponent = adjust_if(math, low, Opcode::Fmul, a, math.constant(0.5));
            let power = estimate(math, function, exponent);
            adjust_if(math, low, Opcode::Fmul, power, power)
        }
        _ => estimate(math, function, a),
    })
}

fn estimate(math: &mut Math, function: MufuOp, a: Number) -> Number {
    narrow(math.b.word(Opcode::Mufu, Mods::of(function), &[a[0]]))
}

fn turns(math: &mut Math, radians: Number) -> Number {
    math.mul_with(Mods::of(Round::Rz), radians, math.constant(1.0 / std::f64::consts::TAU))
}

/// `opcode(a, b)` where `condition` holds, else `a`. A guard saves the instruction that would
/// select, and these functions sit in inner loops.
fn adjust_if(math: &mut Math, condition: Operand, opcode: Opcode, a: Number, b: Number) -> Number {
    let result = math.fresh();
    math.copy(result, a);
    math.b.emit_if(condition, opcode, Mods::NONE, &[result[0]], &[a[0], b[0]]);
    result
}

/// `function(a)`, where a subnormal is boosted first and `undo` with `amount` corrects the result.
fn boosted(math: &mut Math, function: MufuOp, a: Number, undo: Opcode, amount: f64) -> Number {
    let tiny = math.compare(absolute(a), Compare::Lt, math.constant(LEAST_NORMAL));
    let normal = adjust_if(math, tiny, Opcode::Fmul, a, math.constant(BOOST));
    let result = estimate(math, function, normal);
    adjust_if(math, tiny, undo, result, math.constant(amount))
}

/// The factor that brings a tiny or a huge `d`, as far as they are asked for, into range.
fn divisor_scale(math: &mut Math, d: Number, tiny: bool, huge: bool) -> Number {
    let mut scale = math.constant(1.0);
    if let Some(d) = math.known(d) {
        return match d.abs() {
            d if tiny && d < LEAST_NORMAL => math.constant(BOOST),
            d if huge && d > HUGE => math.constant(SHRINK),
            _ => scale,
        };
    }
    let cases = [(tiny, Compare::Lt, LEAST_NORMAL, BOOST), (huge, Compare::Gt, HUGE, SHRINK)];
    for (_, relation, bound, factor) in cases.into_iter().filter(|case| case.0) {
        let outside = math.compare(absolute(d), relation, math.constant(bound));
        scale = math.select(outside, math.constant(factor), scale);
    }
    scale
}

/// All but two multiplications depend on `d` alone, so divisions by one value share the rest.
fn divide(math: &mut Math, inst: &Instruction, a: Number, d: Number) -> Number {
    let (modifiers, mods) = (inst.modifiers, flushing(inst.modifiers));
    let scale = divisor_scale(math, d, !modifiers.has(Flag::Ftz), modifiers.has(Flag::Full));
    let unscaled = math.known(scale) == Some(1.0);
    let scaled = |math: &mut Math, x| if unscaled { x } else { math.mul_with(mods, x, scale) };
    let reciprocal = match math.known(d).zip(math.known(scale)) {
        Some((d, scale)) if !d.is_nan() => math.constant(flushed(1.0 / flushed(d * scale))),
        _ => {
            let d = scaled(math, d);
            math.reciprocal_seed(d)
        }
    };
    let a = if math.known(a) == Some(1.0) { scale } else { scaled(math, a) };
    math.mul_with(mods, a, reciprocal)
}

fn flushed(x: f64) -> f64 {
    if x.abs() < LEAST_NORMAL { 0f64.copysign(x) } else { x }
}

/// With `e = 1 - a y²`, the root is `y (1 + e/2 + 3e²/8 + ...)`.
fn double_reciprocal_root(math: &mut Math, a: Number) -> Number {
    let refine = |math: &mut Math, a| {
        let seed = math.root_seed(a);
        let square = math.mul(seed, seed);
        let error = math.fma(negated(a), square, math.constant(1.0));
        let series = math.fma(error, math.constant(0.375), math.constant(0.5));
        let step = math.mul(seed, error);
        (seed, math.fma(series, step, seed))
    };
    let (_, usual) = refine(math, a);
    // An infinite or zero seed ends in a NaN or an infinity, and both fail.
    let valid = math.reaches(usual, power_of_two(-513), Operand::TRUE);
    math.or_else(valid, usual, |math| {
        let normal = math.mul(a, math.constant(power_of_two(128)));
        let (seed, root) = refine(math, normal);
        let root = math.mul(root, math.constant(power_of_two(64)));
        let ordinary = math.compare(root, Compare::Num, root);
        math.select(ordinary, root, seed)
    })
}
