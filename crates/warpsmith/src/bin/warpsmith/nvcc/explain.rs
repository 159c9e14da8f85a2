//! `--explain`: what a build will hold, and what each generation of GPU will do with it.

use fatbin::{Arch, Kind, Verdict};

use super::step::Step;
use crate::toolkit::fallback;

const GPUS: [(u32, &str); 9] = [
    (75, "T4, RTX 20"),
    (80, "A100"),
    (86, "A10, RTX 30"),
    (89, "L4, RTX 40"),
    (90, "H100, H200"),
    (100, "B200"),
    (103, "B300"),
    (120, "RTX 50"),
    (121, "GB10"),
];

fn images(step: &Step) -> Vec<(Kind, Arch)> {
    let image = |word: &String| {
        let (kind, rest) = word.strip_prefix("--image3=kind=")?.split_once(",sm=")?;
        Some((Kind::named(kind)?, Arch::parse(rest.split(',').next()?)?))
    };
    step.arguments.iter().filter_map(image).collect()
}

pub fn text(steps: &[Step]) -> Result<String, String> {
    let bundler = steps.iter().find(|step| step.is_ours("fatbinary"));
    let images =
        images(bundler.ok_or("this command makes no fatbin, so there is nothing to explain")?);
    let mut text = "The result will hold:\n".to_owned();
    for &(kind, arch) in &images {
        let maker = match (kind, fallback::is_ours(arch)) {
            (Kind::Cubin, true) => ", from warpsmith",
            (Kind::Cubin, _) => ", from NVIDIA's ptxas",
            _ => "",
        };
        text += &format!("  {kind} {arch}{maker}\n");
    }
    text += "\n";
    for (gpu, names) in GPUS {
        let verdicts = fatbin::verdicts(images.iter().copied(), gpu);
        let outcome =
            match verdicts.iter().position(|&it| it == Verdict::Taken).map(|at| images[at]) {
                Some((Kind::Cubin, arch)) => format!("runs the cubin for {arch}"),
                Some((_, arch)) => format!("compiles the PTX for {arch} when it is first loaded"),
                None => "FAILS: no kernel image".to_owned(),
            };
        text += &format!("{:<7} {names:<12} {outcome}\n", format!("sm_{gpu}"));
    }
    Ok(text)
}
