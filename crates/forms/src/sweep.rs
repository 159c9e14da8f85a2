//! Compares warpsmith's code with ptxas's on every input of the forms that have one `f32` source.

use gpu::{Gpu, Launch, Module};
use specimens::forms::case::{HEADER, REGISTERS, statements, store_results};
use specimens::forms::kind::{Class, Format, Kind, ones};
use testkit::Assembler;

use crate::batch::{assemble, compile, in_parallel};
use crate::ptxas_bugs::nans_lost_by_ptxas;
use crate::{Form, Result};

/// The inputs of one launch.
const CHUNK: u64 = 1 << 25;
const BLOCK: u32 = 256;

const FIND_ROW: &str = "mov.u32 %row, %ctaid.x; mov.u32 %thread, %tid.x; mov.u32 %word, %ntid.x;
    mad.lo.u32 %row, %row, %word, %thread; ld.param.u32 %s32_0, [first]; add.u32 %s32_0, %s32_0, %row;";

/// Counts the rows whose results differ in the bits `used`, unless both are NaNs. Keeps the count,
/// the greatest distance, and the complement of the least such input.
fn differ_kernel() -> String {
    format!(
        "{HEADER}.visible .entry differ(.param .u32 first, .param .u64 left, .param .u64 right,
            .param .u64 tally, .param .u64 used, .param .u64 magnitude, .param .u64 infinity) {{
        {REGISTERS} .reg .b64 %a, %b, %mask; .reg .pred %same; {FIND_ROW}
        ld.param.u64 %mask, [used];
        ld.param.u64 %a, [left]; mad.wide.u32 %a, %row, 8, %a; ld.global.b64 %a, [%a];
        ld.param.u64 %b, [right]; mad.wide.u32 %b, %row, 8, %b; ld.global.b64 %b, [%b];
        and.b64 %a, %a, %mask; and.b64 %b, %b, %mask; setp.eq.u64 %same, %a, %b; @%same ret;
        ld.param.u64 %mask, [magnitude]; and.b64 %low, %a, %mask; and.b64 %high, %b, %mask;
        min.u64 %low, %low, %high; ld.param.u64 %high, [infinity];
        setp.gt.u64 %same, %low, %high; @%same ret;
        ld.param.u64 %out, [tally]; red.global.add.u64 [%out], 1;
        min.u64 %low, %a, %b; max.u64 %high, %a, %b; sub.u64 %high, %high, %low;
        red.global.max.u64 [%out+8], %high;
        not.b32 %word, %s32_0; red.global.max.u32 [%out+16], %word;
        ret; }}"
    )
}

fn sweep_kernel(form: &Form) -> String {
    format!(
        "{HEADER}.visible .entry sweep(.param .u32 first, .param .u64 out) {{ {REGISTERS} {FIND_ROW}
        ld.param.u64 %out, [out]; mad.wide.u32 %out, %row, 8, %out; {}; {} ret; }}",
        statements(form, &["%s32_0".to_owned()]),
        store_results(form, 0)
    )
}

/// Gives the three words that [`differ_kernel`] keeps.
fn sweep_form(
    gpu: &Gpu,
    differ: &Module<'_>,
    cubins: [&[u8]; 2],
    outputs: [u64; 2],
    result: Kind,
) -> std::result::Result<[u64; 3], gpu::Error> {
    let modules = [Module::load(gpu, cubins[0])?, Module::load(gpu, cubins[1])?];
    let tally = gpu.allocate(&[0; 24])?;
    let infinity =
        if let Class::Float(format) = result.class { format.infinity() } else { u64::MAX };
    let (used, magnitude) = (ones(result.register_bits()), ones(result.bits() - 1));
    for first in (0..1u64 << 32).step_by(CHUNK as usize) {
        let launch = |module: &Module<'_>, kernel, words: &[u64]| {
            let words = words.iter().map(|word| word.to_le_bytes().to_vec());
            let args: Vec<_> =
                [(first as u32).to_le_bytes().to_vec()].into_iter().chain(words).collect();
            let (grid, block) = ([CHUNK as u32 / BLOCK, 1, 1], [BLOCK, 1, 1]);
            module.launch(&Launch {
                kernel,
                grid,
                block,
                cluster: None,
                dynamic_shared_bytes: 0,
                args: &args,
            })
        };
        launch(&modules[0], "sweep", &outputs[..1])?;
        launch(&modules[1], "sweep", &outputs[1..])?;
        launch(
            differ,
            "differ",
            &[outputs[0], outputs[1], tally.address(), used, magnitude, infinity],
        )?;
    }
    let bytes = gpu.read(tally.address(), 24)?;
    Ok([0, 1, 2].map(|word| u64::from_le_bytes(bytes.as_chunks().0[word])))
}

/// Prints each form that differs, and says whether none does.
pub fn sweep(forms: &[Form], ptxas: &Assembler) -> Result<bool> {
    let message = |error: gpu::Error| error.to_string();
    let gpu = Gpu::open(90).map_err(message)?;
    let differ = Module::load(&gpu, &assemble(ptxas, &differ_kernel())?).map_err(message)?;
    let zeros = vec![0; 8 * CHUNK as usize];
    let outputs = [gpu.allocate(&zeros).map_err(message)?, gpu.allocate(&zeros).map_err(message)?];
    let outputs = outputs.each_ref().map(gpu::Memory::address);
    let run = |result, ours: &[u8], theirs: &[u8]| {
        sweep_form(&gpu, &differ, [ours, theirs], outputs, result).map_err(message)
    };

    let is_swept = |form: &&Form| {
        matches!(form.sources[..], [Kind { class: Class::Float(Format::F32), .. }])
            && form.memory.is_none()
    };
    let forms: Vec<&Form> = forms.iter().filter(is_swept).collect();
    let build = |&form: &&Form| {
        let ptx = sweep_kernel(form);
        (form.clone(), compile(&ptx).and_then(|ours| Ok((ours, assemble(ptxas, &ptx)?))))
    };
    let mut failures = Vec::new();
    in_parallel(&forms, build, |(form, cubins)| {
        match cubins.and_then(|(ours, theirs)| run(form.results[0], &ours, &theirs)) {
            Ok([0, ..]) => {}
            Ok([count, _, first]) if (count, !(first as u32)) == nans_lost_by_ptxas(&form) => {
                println!("{}: ptxas alone turns {count} NaNs into numbers", form.text);
            }
            Ok([count, distance, first]) => failures.push(format!(
                "{}: {count} inputs differ, from {:#x} on, by up to {distance} units",
                form.text,
                !(first as u32)
            )),
            Err(fault) => failures.push(format!("{}: {fault}", form.text)),
        }
    });
    failures.sort();
    failures.iter().for_each(|failure| println!("{failure}"));

    // The comparison itself must be able to fail: these two differ on every negative number.
    let control = |mnemonic| {
        let forms = crate::all_forms();
        let form = forms.iter().find(|form| form.mnemonic == mnemonic).expect("it is in the list");
        compile(&sweep_kernel(form)).map(|cubin| (cubin, form.results[0]))
    };
    let ((absolute, kind), (plain, _)) = (control("abs.f32")?, control("mov.f32")?);
    let [count, ..] = run(kind, &absolute, &plain)?;
    if count != Format::F32.infinity() + 1 {
        return Err(format!("the comparison is broken: abs and mov differ on {count} inputs"));
    }
    println!("{}: {} forms on all 2^32 inputs, {} fail", gpu.name(), forms.len(), failures.len());
    Ok(failures.is_empty())
}
