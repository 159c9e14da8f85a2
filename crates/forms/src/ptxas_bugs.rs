//! The cases in which ptxas 13.0 is known to depart from the PTX manual; `support.md` says how.
//!
//! These excuse ptxas alone: warpsmith must still agree with the interpreter.

use specimens::forms::case::Case;
use specimens::forms::kind::ones;

use crate::Form;

pub fn is_known_ptxas_bug(case: &Case<'_>) -> bool {
    let form = case.form;
    match form.opcode() {
        "neg" | "abs" => form.has("s16") && form.text.contains("cvt"),
        "madc" => form.has("hi") && form.results[0].bits() == 64 && case.has_immediate(),
        "bfe" => form.has("s32") && case.has_immediate(),
        "bfi" => form.has("b32") && case.has_immediate(),
        "cvt" => form.has("rna"),
        "vmad" => form.mnemonic.split('.').skip(2).take(2).eq(["u32", "u32"]),
        "vadd" | "vsub" | "vabsdiff" | "vmin" | "vmax" | "vset" => {
            let saturates_unsigned =
                form.has("sat") && form.mnemonic.split('.').nth(1) == Some("u32");
            form.text.contains("=b32.") || saturates_unsigned || form.has("min") || form.has("max")
        }
        _ => false,
    }
}

/// How many `f32` inputs of a form are NaNs that ptxas turns into numbers, and the first of them.
pub fn nans_lost_by_ptxas(form: &Form) -> (u64, u32) {
    let payload_bits = if form.has("satfinite") { 14 } else { 13 };
    (if form.has("rna") { 2 * ones(payload_bits) } else { 0 }, 0x7f80_0001)
}
