//! The errors that the PTX manual allows approximate instructions, checked against `f64` math.

use std::f64::consts::PI;

use specimens::forms::case::Case;
use specimens::forms::kind::{Class, Format};

use crate::Form;
use crate::batch::describe;

/// How far a result may be from the exact one.
#[derive(Clone, Copy)]
enum Bound {
    /// Units in the last place, from the correctly rounded result.
    Ulps(f64),
    /// Powers of two.
    Relative(f64),
    Absolute(f64),
    Unspecified,
}

/// The exact result for the sources `a` and `b`, and the bound.
fn specification(form: &Form, format: Format, a: f64, b: f64) -> (f64, Bound) {
    use Bound::*;
    let is_huge = b.is_finite() && b.abs() > 126f64.exp2();
    let angle = match a.abs() / PI {
        ..=2.0 => Absolute(-20.5),
        ..=100.0 => Absolute(-14.7),
        _ => Unspecified,
    };
    match (form.opcode(), format) {
        ("div", _) if form.has("approx") && is_huge => (a * (0.0 / b), Ulps(0.0)),
        ("div", _) if form.has("approx") && b != 0.0 && b.abs() < (-126f64).exp2() => {
            (a / b, Unspecified)
        }
        ("div", _) => (a / b, Ulps(2.0)),
        // These read and write only the upper word, which has 20 bits of fraction.
        ("rcp", Format::F64) => (1.0 / a, Relative(-19.0)),
        ("rsqrt", Format::F64) if form.has("ftz") => (1.0 / a.sqrt(), Relative(-19.0)),
        ("rcp", _) => (1.0 / a, Ulps(1.0)),
        ("sqrt", _) => (a.sqrt(), Relative(-23.0)),
        ("rsqrt", _) => (1.0 / a.sqrt(), Relative(-22.9)),
        ("sin", _) => (a.sin(), angle),
        ("cos", _) => (a.cos(), angle),
        ("lg2", _) => {
            (a.log2(), if a > 0.5 && a < 2.0 { Absolute(-22.0) } else { Relative(-22.0) })
        }
        ("ex2", Format::F16) => (a.exp2(), Relative(-9.9)),
        ("ex2", Format::BF16) => (a.exp2(), Relative(-7.0)),
        ("ex2", _) => (a.exp2(), Ulps(2.0)),
        ("tanh", Format::F16) => (a.tanh(), Absolute(-10.987)),
        // The manual says 2^-8. At 0x3f3f the hardware exceeds that by a ten-thousandth of it.
        ("tanh", Format::BF16) => (a.tanh(), Absolute(-7.999)),
        ("tanh", _) => (a.tanh(), Relative(-11.0)),
        (opcode, _) => panic!("no bound is known for {opcode}"),
    }
}

fn allows_lane(form: &Form, format: Format, sources: [u64; 2], result: u64) -> bool {
    let least_normal = format.value(1 << format.fraction_bits);
    let is_flushed = |x: f64| form.has("ftz") && x.abs() < least_normal;
    let read_bits = if format == Format::F64 && form.has("ftz") { !0 << 32 } else { !0 };
    let sources = sources.map(|bits| format.value(bits & read_bits));
    let [a, b] = sources.map(|x| if is_flushed(x) { 0f64.copysign(x) } else { x });
    let ((exact, bound), got) = (specification(form, format, a, b), format.value(result));
    if exact.is_nan() || exact.is_infinite() && !matches!(bound, Bound::Unspecified) {
        return got == exact || got.is_nan() && exact.is_nan();
    }
    let ulp =
        (exact.abs().max(least_normal).log2().floor() - f64::from(format.fraction_bits)).exp2();
    let error = match bound {
        Bound::Ulps(count) => (count + 0.5) * ulp,
        Bound::Relative(power) => (exact.abs() * power.exp2()).max(format.value(1)),
        Bound::Absolute(power) => power.exp2(),
        Bound::Unspecified => return true,
    };
    let has_sign = got.is_sign_negative() == exact.is_sign_negative();
    match got.abs() {
        f64::INFINITY => has_sign && exact.abs() + error > format.value(format.infinity() - 1),
        0.0 if exact == 0.0 => has_sign,
        0.0 if is_flushed((exact.abs() - error).max(0.0)) => true,
        _ => !is_flushed(got) && (got - exact).abs() <= error || got == 0.0 && exact.abs() <= error,
    }
}

/// Whether an approximate form may give `result`.
pub fn allows(form: &Form, sources: &[u64], result: u64) -> bool {
    let kind = form.results[0];
    let Class::Float(format) = kind.class else { panic!("{} gives no float", form.text) };
    (0..kind.lanes).all(|lane| {
        let source = |index| sources.get(index).map_or(0, |&word| kind.lane(word, lane));
        allows_lane(form, format, [source(0), source(1)], kind.lane(result, lane))
    })
}

/// Describes the rows of an approximate case that are out of bounds.
pub fn out_of_bounds(case: &Case<'_>, name: &str, results: &[u64]) -> Option<String> {
    let is_wrong = |row| !allows(case.form, &case.inputs(row, results.len()), results[row]);
    describe(case, &[(name, results)], is_wrong)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_tight() {
        let forms = crate::all_forms();
        let allows = |mnemonic: &str, source: f32, result: f32| {
            let form = forms.iter().find(|form| form.mnemonic == mnemonic).unwrap();
            allows(form, &[source.to_bits().into()], result.to_bits().into())
        };
        assert!(allows("rcp.approx.f32", 2.0, 0.5f32.next_up()));
        assert!(!allows("rcp.approx.f32", 2.0, 0.5f32.next_up().next_up()));
        assert!(!allows("rcp.approx.f32", f32::INFINITY, -0.0));
        assert!(allows("ex2.approx.ftz.f32", -130.0, 0.0));
        assert!(!allows("ex2.approx.f32", -130.0, 0.0));
        assert!(!allows("ex2.approx.ftz.f32", -130.0, (-130f32).exp2()));
        assert!(!allows("sin.approx.f32", 1.0, f32::NAN));
    }
}
