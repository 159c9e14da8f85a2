//! nvJitLink's options.

use std::num::NonZeroUsize;

use warpsmith::{Arch, DebugInfo, LinkOptions};

use crate::jit_link::Status;

#[derive(Default)]
pub struct Settings {
    pub link: LinkOptions,
    pub is_verbose: bool,
    pub shows_time: bool,
}

/// They steer only link-time optimisation, a cache, or the dropping of variables.
const WITHOUT_EFFECT: [&str; 12] = [
    "-lto",
    "-ftz",
    "-prec-div",
    "-prec-sqrt",
    "-fma",
    "-variables-used",
    "-optimize-unused-variables",
    "-split-compile-extended",
    "-jump-table-density",
    "-no-cache",
    "-Xnvvm",
    "-Ofast-compile",
];

pub fn parse(words: &[String]) -> Result<Settings, (Status, String)> {
    let mut settings = Settings::default();
    for word in words {
        let unknown = || (Status::UnrecognizedOption, format!("Unknown option {word:?}"));
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        let (link, number) = (&mut settings.link, value.parse::<u32>().map_err(|_| unknown()));
        match (name, value) {
            ("-arch", _) => {
                let refusal = (Status::UnrecognizedArch, format!("Unknown architecture {value:?}"));
                link.target = Some(Arch::from_name(value).ok_or(refusal)?);
            }
            ("-maxrregcount", _) => {
                link.compiler.max_registers = Some(number?).filter(|&it| it > 0)
            }
            ("-O0" | "-O1" | "-O2" | "-O3", "") => link.compiler.optimize = Some(name != "-O0"),
            ("-g", "") => link.compiler.debug_info = Some(DebugInfo::Debugger),
            ("-lineinfo", "") => _ = link.compiler.debug_info.get_or_insert(DebugInfo::Lines),
            ("-kernels-used", _) => link.kernels.push(value.to_owned()),
            ("-split-compile", _) => {
                link.threads = NonZeroUsize::new(number? as usize).filter(|it| it.get() > 1)
            }
            ("-Xptxas", "-v" | "--verbose") | ("-verbose", "") => settings.is_verbose = true,
            ("-Xptxas", _) => {
                link.compiler.ptxas.extend(value.split_whitespace().map(str::to_owned))
            }
            ("-time", "") => settings.shows_time = true,
            ("-fma", "0" | "false") => link.compiler.fmad = Some(false),
            ("-ptx" | "-device-stack-protector" | "-r", "") => {
                return Err((
                    Status::IncompatibleOptions,
                    format!("Option '{name}' is not supported by warpsmith"),
                ));
            }
            _ if WITHOUT_EFFECT.contains(&name) => {}
            _ => return Err(unknown()),
        }
    }
    let compiler = &mut settings.link.compiler;
    if compiler.debug_info == Some(DebugInfo::Debugger) {
        compiler.optimize.get_or_insert(false);
    }
    match settings.link.target {
        Some(_) => Ok(settings),
        None => Err((Status::MissingArch, "The option -arch=sm_NN is missing".to_owned())),
    }
}
