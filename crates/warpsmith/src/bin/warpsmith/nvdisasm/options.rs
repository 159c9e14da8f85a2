//! The options of nvdisasm.

use std::ffi::OsString;
use std::path::PathBuf;

use fatbin::Arch;
use listing::{GraphStyle, Lines, Options, RangeStyle};

use crate::arguments::{self, Spec, table};

/// What a command line asks for.
#[derive(Default)]
pub struct Request {
    pub wants_help: bool,
    pub wants_version: bool,
    pub files: Vec<PathBuf>,
    pub options: Options,
    /// Indices or names of symbols.
    pub functions: Vec<String>,
    pub wants_graph: bool,
    pub graph: GraphStyle,
    /// The input is bare instructions for this architecture.
    pub binary: Option<Arch>,
    pub base_address: u64,
}

#[derive(Clone, Copy)]
enum Action {
    Set(fn(&mut Request)),
    Lines(Lines),
    Function,
    RangeMode,
    Binary,
    Base,
    Json,
}

use Action::Set;

const TABLE: &[Spec<Action>] = table! {
    "print-code" "c" "" "Leave out the sections with data." => Set(|r| r.options.only_code = true);
    "cuda-function-index" "fun" "INDEX|NAME,..." "Leave out the code of other functions." => Action::Function;
    "print-instruction-encoding" "hex" "" "Show each instruction's bits." => Set(|r| r.options.encodings = true);
    "print-control-codes" "ctrl" "" "Show stall counts and scoreboards. NVIDIA's tool has no such option." => Set(|r| r.options.controls = true);
    "print-line-info" "g" "" "Show source lines, if the code was compiled with -lineinfo." => Action::Lines(Lines::Source);
    "print-line-info-inline" "gi" "" "Show also the calls that each line was inlined at." => Action::Lines(Lines::Inlined);
    "print-line-info-ptx" "gp" "" "Show lines of the PTX." => Action::Lines(Lines::Ptx);
    "print-life-ranges" "plr" "" "Show where each register is written, live and read." => Set(|r| _ = r.options.life_ranges.get_or_insert(RangeStyle::Wide));
    "life-range-mode" "lrm" "wide|narrow|count" "The same, in a chosen width." => Action::RangeMode;
    "output-control-flow-graph" "cfg" "" "Write a graph for Graphviz, with a node for each label." => Set(|r| r.wants_graph = true);
    "output-control-flow-graph-with-basic-blocks" "bbcfg" "" "The same, with a node for each basic block." => Set(|r| (r.wants_graph, r.graph.basic_blocks) = (true, true));
    "print-instr-offsets-cfg" "poff" "" "Show offsets in the graph." => Set(|r| r.graph.offsets = true);
    "separate-functions" "sf" "" "Put blank lines between functions." => Set(|r| r.options.separate_functions = true);
    "sort-sections" "sort" "" "List the sections by name." => Set(|r| r.options.sort_sections = true);
    "binary" "b" "SMxx" "The input is bare instructions, as for SM80 or SM90a." => Action::Binary;
    "base-address" "base" "ADDRESS" "Where bare instructions start." => Action::Base;
    "options-file" "optf" "FILE,..." "Read more options from files." => Set(|_| {});
    "help" "h" "" => Set(|r| r.wants_help = true);
    "version" "V" "" => Set(|r| r.wants_version = true);
    "print-raw" "raw" "" "Accepted, and has no effect." => Set(|_| {});
    "no-dataflow" "ndf" "" "Likewise." => Set(|_| {});
    "no-vliw" "novliw" "" "Likewise." => Set(|_| {});
    "emit-json" "json" "" "Refused." => Action::Json;
};

impl Request {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self, String> {
        let parsed = arguments::parse(TABLE, arguments)?;
        parsed.warnings.iter().for_each(|warning| super::tell("warning", warning));
        let mut request = Self {
            files: parsed.inputs.into_iter().map(PathBuf::from).collect(),
            ..Self::default()
        };
        for (spec, value) in parsed.options {
            let value = value.to_string_lossy();
            let undefined = || arguments::undefined(spec, &value);
            match spec.action {
                Set(set) => set(&mut request),
                Action::Lines(Lines::Source) if request.options.lines == Some(Lines::Inlined) => {}
                Action::Lines(lines) => request.options.lines = Some(lines),
                Action::Function => request.functions.extend(value.split(',').map(String::from)),
                Action::RangeMode => {
                    request.options.life_ranges = Some(match &*value {
                        "wide" => RangeStyle::Wide,
                        "narrow" => RangeStyle::Narrow,
                        "count" => RangeStyle::Count,
                        _ => return Err(undefined()),
                    });
                }
                Action::Binary => request.binary = Some(Arch::parse(&value).ok_or_else(undefined)?),
                Action::Base => request.base_address = number(&value).ok_or_else(undefined)?,
                Action::Json => return Err("--emit-json is not supported".into()),
            }
        }
        Ok(request)
    }
}

pub fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x")
        .map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16))
        .ok()
}

pub fn names() -> impl Iterator<Item = clap::Arg> {
    TABLE.iter().map(arguments::completion)
}

pub fn help() -> String {
    let options: String = TABLE.iter().map(arguments::describe).collect();
    format!(
        "Shows the machine code in a cubin, a fatbin, an object, a library or a program.\n\n\
         Usage: warpsmith nvdisasm [options] FILE\n\n\
         Example:\n  warpsmith nvdisasm -c -ctrl kernel.cubin\n\nOptions:\n{options}"
    )
}
