//! Takes our own options from an nvcc command line, and notes those of nvcc's that concern us.
//!
//! All else is left to NVIDIA's nvcc, or to the planner for clang.

use std::ffi::OsString;

use clap::Arg;

use super::execute::Manner;
use crate::commands::{option, switch};
use crate::toolkit::find::FrontEnd;

pub const HELP: &str = "\
Build CUDA C++ with nvcc's command line, a front end, and warpsmith's assembler

Usage: warpsmith nvcc [OPTIONS] [nvcc's options] FILE...

Options:
  --stop-after ptx|sass  Leave these files in --keep-dir to be edited; see `warpsmith resume`
  --ptx-hook COMMAND     Pipe each PTX file through this shell command
  --front-end NAME       nvidia or clang [default: $WARPSMITH_FRONT_END, or the first that is found]
  --explain              Say what the result will hold and which GPUs will run it; build nothing
  --timing               Show each tool's share of the time
  -t, --threads N        Steps to run at once [default: one for each core, or 1 under make]

Examples:
  warpsmith nvcc -arch=sm_90 app.cu -o app
  warpsmith nvcc -arch=sm_90 app.cu -o app --stop-after ptx --keep-dir build
";

/// For a shell to complete.
pub fn names() -> impl Iterator<Item = Arg> {
    let choices = [
        option("stop-after", "STAGE", "").value_parser(["ptx", "sass"]),
        option("front-end", "NAME", "").value_parser(["nvidia", "clang"]),
    ];
    let options = ["ptx-hook", "threads", "keep-dir"].map(|name| option(name, "VALUE", ""));
    let switches =
        ["explain", "timing", "keep", "dryrun", "verbose", "help"].map(|name| switch(name, ""));
    choices.into_iter().chain(options).chain(switches).chain(super::clang::options::names())
}

/// nvcc's options whose value may be the next word, and may look like an option.
const TAKES_ANYTHING: &str = "-Xcompiler --compiler-options -Xlinker --linker-options -Xarchive \
    --archive-options -Xptxas --ptxas-options -Xnvlink --nvlink-options -Xcudafe -Xcicc -Xfatbin \
    -run-args --run-args";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Ptx,
    Sass,
}

#[derive(Default)]
pub struct Request {
    /// nvcc's own.
    pub words: Vec<String>,
    pub front_end: Option<FrontEnd>,
    pub wants_help: bool,
    pub stop_after: Option<Stage>,
    pub hook: Option<String>,
    pub explains: bool,
    pub is_dry_run: bool,
    pub manner: Manner,
    pub keeps: bool,
    pub keep_folder: Option<String>,
    pub output: Option<String>,
    pub output_folder: Option<String>,
    pub rule_target: Option<String>,
    pub rule_switches: Vec<&'static str>,
}

impl Request {
    pub fn parse(arguments: Vec<OsString>) -> Result<Request, String> {
        let mut request = Request { wants_help: arguments.is_empty(), ..Request::default() };
        let text = |word: OsString| word.into_string().map_err(|it| format!("{it:?} is not UTF-8"));
        let words: Vec<String> = arguments.into_iter().map(text).collect::<Result<_, _>>()?;
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let (name, attached) =
                word.split_once('=').map_or((&*word, None), |(n, v)| (n, Some(v)));
            let glued = name.strip_prefix("-t").filter(|count| count.parse::<usize>().is_ok());
            let mut value = || {
                let value = attached.or(glued).map(str::to_owned).or_else(|| words.next());
                value.ok_or(format!("{name} needs a value"))
            };
            match if glued.is_some() { "-t" } else { name } {
                "--help" | "-h" => request.wants_help = true,
                "--stop-after" => {
                    request.stop_after = Some(match value()?.as_str() {
                        "ptx" => Stage::Ptx,
                        "sass" => Stage::Sass,
                        other => {
                            return Err(format!("--stop-after takes ptx or sass, not {other:?}"));
                        }
                    });
                }
                "--ptx-hook" => request.hook = Some(value()?),
                "--front-end" => request.front_end = Some(FrontEnd::parse(&value()?)?),
                "--explain" => request.explains = true,
                "--timing" => request.manner.timing = true,
                "--time" | "-time" => return Err(format!("{name} is not supported; use --timing")),
                "--dryrun" | "-dryrun" => request.is_dry_run = true,
                "--verbose" | "-v" => request.manner.verbose = true,
                "--threads" | "-t" => {
                    let count = value()?.parse().map_err(|_| format!("{name} needs a number"))?;
                    request.manner.threads = Some(count);
                }
                "--keep-dir" | "-keep-dir" => request.keep_folder = Some(value()?),
                "--keep" | "-keep" | "--save-temps" | "-save-temps" => request.keeps = true,
                _ => match request.noted(name) {
                    Some(place) => {
                        let value = place.insert(value()?).clone();
                        request.words.extend([name.to_owned(), value]);
                    }
                    None => {
                        let has_value = TAKES_ANYTHING.split(' ').any(|option| option == word);
                        request.words.push(word);
                        request.words.extend(words.by_ref().take(has_value.into()));
                    }
                },
            }
        }
        if request.stop_after.is_some() && request.keep_folder.is_none() {
            return Err("--stop-after needs --keep-dir DIR, to leave the files in".to_owned());
        }
        request.keeps |= request.stop_after.is_some();
        Ok(request)
    }

    /// Notes a switch of nvcc's, or gives the place for the value of an option.
    fn noted(&mut self, name: &str) -> Option<&mut Option<String>> {
        match name {
            "-o" | "--output-file" => return Some(&mut self.output),
            "-odir" | "--output-directory" => return Some(&mut self.output_folder),
            "-MT" | "--dependency-target-name" => return Some(&mut self.rule_target),
            "-MM"
            | "--generate-nonsystem-dependencies"
            | "-MMD"
            | "--generate-nonsystem-dependencies-with-compile" => self.rule_switches.push("-MMD"),
            "-MP" | "--generate-dependency-targets" => self.rule_switches.push("-MP"),
            _ => {}
        }
        None
    }
}
