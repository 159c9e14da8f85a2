//! Works out a kernel's register cap from its directives and the options, by ptxas's rules.
//!
//! `.maxnreg` wins over the option. A block size (`.maxntid` or `.reqntid`) also displaces the
//! option, and caps the registers so that one block, or `.minnctapersm` of them, can be resident.

use ptx::{Diagnostic, Function, Severity};
use sass::sm90::abi;

use crate::Options;

const MIN_REGISTERS: u32 = 24;
/// The register file is split among this many schedulers, each holding whole warps.
const SCHEDULERS: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub registers: u32,
    /// The cap that was asked for by number, which the cubin records.
    pub stated_registers: Option<u32>,
    pub max_threads: Option<[u32; 3]>,
    pub block_threads: Option<u32>,
}

fn warn(warnings: &mut Vec<Diagnostic>, message: String) {
    warnings.push(Diagnostic::new(Severity::Warning, None, message));
}

/// [`Options::max_registers`], brought into range.
pub fn module_cap(options: &Options, warnings: &mut Vec<Diagnostic>) -> Option<u32> {
    in_range(options.max_registers?, &format!("profile {}", options.arch), warnings)
}

fn in_range(cap: u32, subject: &str, warnings: &mut Vec<Diagnostic>) -> Option<u32> {
    if cap > abi::MAX_REGISTERS {
        warn(
            warnings,
            format!("For {subject} the register count of {cap} is too big, and will be ignored"),
        );
        return None;
    }
    if cap < MIN_REGISTERS {
        let change = format!(
            "adjusting per thread register count of {cap} to lower bound of {MIN_REGISTERS}"
        );
        warn(warnings, format!("For {subject} {change}"));
    }
    Some(cap.max(MIN_REGISTERS))
}

impl Bounds {
    pub fn new(
        kernel: &Function,
        module_cap: Option<u32>,
        options: &Options,
        warnings: &mut Vec<Diagnostic>,
    ) -> Self {
        let (name, own) = (kernel.name, &kernel.directives);
        let platform = lower::chip_of(options.arch.cubin_target().unwrap_or_default()).platform();
        let overrides = options.override_directives;
        let shapes_apply = module_cap.is_none();
        let offered_threads = options.max_threads.filter(|_| shapes_apply && own.reqntid.is_none());
        let max_threads = choose(own.maxntid, offered_threads, overrides);
        let min_blocks =
            choose(own.minnctapersm, options.min_blocks.filter(|_| shapes_apply), overrides);

        let product = |shape: [u32; 3]| shape.into_iter().fold(1, u32::saturating_mul);
        let block_threads = own.reqntid.or(max_threads).map(product).filter(|&threads| {
            let fits = (1..=platform.threads_per_sm).contains(&threads);
            if !fits {
                warn(
                    warnings,
                    format!("The block size of entry {name} is out of range, and will be ignored"),
                );
            }
            fits
        });
        let min_blocks = min_blocks.filter(|&blocks| {
            let reason = match block_threads {
                None => "neither .maxntid nor .reqntid is specified",
                Some(threads)
                    if blocks > platform.blocks_per_sm
                        || blocks * threads > platform.threads_per_sm =>
                {
                    "a multiprocessor cannot hold so many blocks"
                }
                Some(_) => return blocks > 0,
            };
            warn(warnings, format!(".minnctapersm of entry {name} is ignored, since {reason}"));
            false
        });

        let own_cap = own.maxnreg.and_then(|cap| in_range(cap, &format!("entry {name}"), warnings));
        let stated_registers =
            choose(own_cap, module_cap.filter(|_| overrides || block_threads.is_none()), overrides);
        let resident_cap = block_threads
            .filter(|_| stated_registers.is_none() || min_blocks.is_some())
            .map(|threads| resident_cap(threads, min_blocks.unwrap_or(1)));
        let caps = [stated_registers, resident_cap].into_iter().flatten();
        Self {
            registers: caps.fold(abi::MAX_REGISTERS, u32::min),
            stated_registers,
            max_threads,
            block_threads,
        }
    }
}

fn choose<T>(directive: Option<T>, option: Option<T>, option_wins: bool) -> Option<T> {
    if option_wins { option.or(directive) } else { directive.or(option) }
}

/// The most registers with which `blocks` blocks of `threads` threads fit on a multiprocessor.
fn resident_cap(threads: u32, blocks: u32) -> u32 {
    let warps_per_scheduler = (threads.div_ceil(abi::WARP_SIZE) * blocks).div_ceil(SCHEDULERS);
    let registers = abi::REGISTERS_PER_SM / SCHEDULERS / warps_per_scheduler / abi::WARP_SIZE;
    (registers - registers % abi::REGISTER_GRANULE).max(MIN_REGISTERS)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected counts are those that ptxas 13.0 uses for a kernel that needs more.
    #[test]
    fn caps_match_ptxas() {
        let cases = [
            ("", None, 255, 0),
            ("", Some(16), 24, 1),
            ("", Some(37), 37, 0),
            ("", Some(300), 255, 1),
            (".maxnreg 64", Some(32), 64, 0),
            (".maxnreg 10", None, 24, 1),
            (".maxntid 1024", Some(128), 64, 0),
            (".reqntid 256", Some(40), 255, 0),
            (".maxntid 256 .minnctapersm 3", None, 80, 0),
            (".maxntid 96 .minnctapersm 7", None, 80, 0),
            (".maxntid 1024 .minnctapersm 3", None, 64, 1),
            (".maxntid 32 .minnctapersm 40", None, 255, 1),
            (".minnctapersm 4", None, 255, 1),
            (".maxntid 1024 .maxnreg 128", None, 128, 0),
            (".maxntid 256 .minnctapersm 4 .maxnreg 100", None, 64, 0),
            (".maxntid 4096", None, 255, 1),
        ];
        for (directives, max_registers, registers, warning_count) in cases {
            let source = format!(".version 8.0 .target sm_90 .entry k() {directives} {{}}");
            let module = ptx::parse(source.as_bytes()).unwrap();
            let (options, mut warnings) =
                (Options { max_registers, ..Options::default() }, Vec::new());
            let cap = module_cap(&options, &mut warnings);
            let bounds = Bounds::new(&module.functions[0], cap, &options, &mut warnings);
            assert_eq!(
                (bounds.registers, warnings.len()),
                (registers, warning_count),
                "{directives}"
            );
        }
    }
}
