//! The options of cuobjdump.

use std::ffi::OsString;
use std::path::PathBuf;

use fatbin::Arch;

use super::Part;
use crate::arguments::{self, Spec, table};

/// What a command line asks for.
#[derive(Default)]
pub struct Request {
    pub wants_help: bool,
    pub wants_version: bool,
    pub files: Vec<PathBuf>,
    pub arch: Option<Arch>,
    pub includes_linked_inputs: bool,
    pub list: Vec<Part>,
    /// With a piece of the names to extract, or `all`.
    pub extract: Vec<(Part, String)>,
    pub dumps: Vec<Dump>,
    /// Empty for all, as is `function_index`.
    pub functions: Vec<String>,
    pub function_index: Option<u32>,
    pub sorts_functions: bool,
}

/// In the order in which they are printed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dump {
    Ptx,
    Elf,
    Resources,
    Sass,
    Symbols,
}

#[derive(Clone, Copy)]
enum Action {
    List(Part),
    Extract(Part),
    Dump(Dump),
    Function,
    FunctionIndex,
    Sort,
    Arch,
    All,
    Help,
    Version,
    NoEffect,
}

const TABLE: &[Spec<Action>] = table! {
    "list-elf" "lelf" "" "List the cubins." => Action::List(Part::Elf);
    "list-ptx" "lptx" "" "List the PTX files." => Action::List(Part::Ptx);
    "list-text" "ltext" "" "List the code of each function." => Action::List(Part::Text);
    "extract-elf" "xelf" "all|PART,..." "Save here each cubin whose listed name has PART in it." => Action::Extract(Part::Elf);
    "extract-ptx" "xptx" "all|PART,..." "Likewise for PTX." => Action::Extract(Part::Ptx);
    "extract-text" "xtext" "all|PART,..." "Likewise for the code of functions." => Action::Extract(Part::Text);
    "dump-ptx" "ptx" "" "Print the PTX." => Action::Dump(Dump::Ptx);
    "dump-sass" "sass" "" "Print the machine code." => Action::Dump(Dump::Sass);
    "dump-elf" "elf" "" "Print the sections of each cubin." => Action::Dump(Dump::Elf);
    "dump-elf-symbols" "symbols" "" "Print the symbols of each cubin." => Action::Dump(Dump::Symbols);
    "dump-resource-usage" "res-usage" "" "Print each function's registers and memory." => Action::Dump(Dump::Resources);
    "function" "fun" "NAME,..." "Limit -sass and -res-usage to these functions." => Action::Function;
    "function-index" "findex" "INDEX" "Limit them to the function with this symbol." => Action::FunctionIndex;
    "sort-functions" "sort" "" "Print machine code in the order of the names." => Action::Sort;
    "gpu-architecture" "arch" "sm_NN" "Take only this architecture's images." => Action::Arch;
    "all-fatbin" "all" "" "Also take the relocatable code from which a program was linked." => Action::All;
    "options-file" "optf" "FILE,..." "Read more options from files." => Action::NoEffect;
    "help" "h" "" "Print this text." => Action::Help;
    "version" "V" "" "Print the version." => Action::Version;
};

pub fn names() -> impl Iterator<Item = clap::Arg> {
    TABLE.iter().map(arguments::completion)
}

pub fn help() -> String {
    let options: String = TABLE.iter().map(arguments::describe).collect();
    format!(
        "Usage: cuobjdump [options] FILE\n\n\
         Lists, prints or extracts the device code in a cubin, fatbin, host object, archive,\n\
         program or shared library.\n\nOptions:\n{options}\nExample:\n  \
         warpsmith cuobjdump -res-usage -arch sm_90 libkernels.so\n"
    )
}

impl Request {
    pub fn parse(arguments: Vec<OsString>) -> Result<Request, String> {
        let wants_help = arguments.is_empty();
        let parsed = arguments::parse(TABLE, arguments)?;
        parsed.warnings.iter().for_each(|text| super::tell("warning", text));
        let files = parsed.inputs.into_iter().map(PathBuf::from).collect();
        let mut request = Request { wants_help, files, ..Request::default() };
        for (spec, value) in parsed.options {
            let text = value.to_string_lossy();
            let words = text.split(',').map(str::to_owned);
            let undefined = || arguments::undefined(spec, &text);
            match spec.action {
                Action::List(part) => request.list.push(part),
                Action::Extract(part) => request.extract.extend(words.map(|word| (part, word))),
                Action::Dump(dump) => request.dumps.push(dump),
                Action::Function => request.functions.extend(words),
                Action::FunctionIndex => {
                    request.function_index = Some(text.parse().map_err(|_| undefined())?);
                }
                Action::Sort => request.sorts_functions = true,
                Action::Arch => request.arch = Some(Arch::parse(&text).ok_or_else(undefined)?),
                Action::All => request.includes_linked_inputs = true,
                Action::Help => request.wants_help = true,
                Action::Version => request.wants_version = true,
                Action::NoEffect => {}
            }
        }
        request.dumps.sort_unstable();
        Ok(request)
    }
}
