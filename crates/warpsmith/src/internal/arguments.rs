//! The option syntax of NVIDIA's tools, driven by a table.
//!
//! An option has a long name after `--` and a short one after `-`. Its value follows an `=` or is
//! the next argument; a one-letter option with a number takes that directly, as in `-O2`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;

use super::VERSION;

const OPTIONS_FILE: &str = "options-file";
const MOST_OPTIONS_FILES: usize = 64;
const OPTIONS_FILE_BYTES: u64 = 16 << 20;

/// One option of a tool. `Action` is what the tool does with it.
pub struct Spec<Action> {
    pub long: &'static str,
    /// Empty if there is none.
    pub short: &'static str,
    /// How help shows the value; empty for a switch. An option whose value ends in `...` adds up
    /// when repeated.
    pub value: &'static str,
    pub action: Action,
    pub help: &'static str,
}

/// Rows of long name, short name, value, help and action.
#[macro_export]
#[doc(hidden)]
macro_rules! option_table {
    ($($long:literal $short:literal $value:literal $($help:literal)? => $action:expr;)*) => {
        &[$(Spec { long: $long, short: $short, value: $value, help: concat!($($help)?), action: $action }),*]
    };
}
pub use option_table as table;

/// A command line, with its options files read.
pub struct Arguments<'t, Action> {
    /// In order. The value of a switch is empty.
    pub options: Vec<(&'t Spec<Action>, OsString)>,
    pub inputs: Vec<OsString>,
    pub warnings: Vec<String>,
}

/// # Errors
/// A message in the words of NVIDIA's tools.
pub fn parse<Action>(
    table: &[Spec<Action>],
    mut pending: Vec<OsString>,
) -> Result<Arguments<'_, Action>, String> {
    let mut parsed = Arguments { options: Vec::new(), inputs: Vec::new(), warnings: Vec::new() };
    let mut files_read = 0;
    pending.reverse();
    while let Some(argument) = pending.pop() {
        if !argument.as_encoded_bytes().starts_with(b"-") || argument == "-" {
            parsed.inputs.push(argument);
            continue;
        }
        let (spec, written, attached) = find(table, &argument)?;
        let value = match (spec.value, attached) {
            ("", None) => OsString::new(),
            ("", Some(_)) => return Err(format!("no argument expected after '{written}'")),
            (_, Some(value)) => value,
            (_, None) => pending.pop().ok_or(format!("argument expected after '{written}'"))?,
        };
        if spec.long == OPTIONS_FILE {
            for path in value.to_string_lossy().rsplit(',') {
                files_read += 1;
                if files_read > MOST_OPTIONS_FILES {
                    return Err(format!(
                        "More than {MOST_OPTIONS_FILES} options files; does one name itself?"
                    ));
                }
                pending.extend(read_options_file(path)?.into_iter().rev());
            }
            continue;
        }
        if !spec.value.ends_with("...")
            && let Some(earlier) =
                parsed.options.iter().position(|(other, _)| other.long == spec.long)
            && parsed.options.remove(earlier).1 != value
        {
            let name = spec.long;
            parsed.warnings.push(format!(
                "incompatible redefinition for option '{name}', the last value of this option was used"
            ));
        }
        parsed.options.push((spec, value));
    }
    Ok(parsed)
}

/// The option that `argument` names, its name as written, and any value in the same argument.
fn find<'t, Action>(
    table: &'t [Spec<Action>],
    argument: &OsStr,
) -> Result<(&'t Spec<Action>, String, Option<OsString>), String> {
    let text = argument.to_string_lossy();
    let (written, value) =
        text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value)));
    let (name, is_long) =
        written.strip_prefix("--").map_or((&written[1..], false), |name| (name, true));
    let named = |spec: &&Spec<Action>| {
        !name.is_empty() && name == if is_long { spec.long } else { spec.short }
    };
    if let Some(spec) = table.iter().find(named) {
        if value.is_some() && argument.to_str().is_none() {
            return Err(format!(
                "The value of '{written}' is not UTF-8; give it as an argument of its own"
            ));
        }
        return Ok((spec, written.to_owned(), value.map(OsString::from)));
    }
    let glued = |spec: &&Spec<Action>| {
        let number =
            name.strip_prefix(spec.short).filter(|_| spec.short.len() == 1 && spec.value == "N");
        !is_long
            && value.is_none()
            && number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
    };
    match table.iter().find(glued) {
        Some(spec) => Ok((spec, written[..2].to_owned(), Some(name[1..].into()))),
        None => Err(format!("Unknown option '{}'", name.escape_debug())),
    }
}

/// Splits a file at white space. Quotes keep a word together.
fn read_options_file(path: &str) -> Result<Vec<OsString>, String> {
    let refuse =
        |why: &dyn std::fmt::Display| format!("Could not read options file '{path}': {why}");
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|it| it.take(OPTIONS_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refuse(&error))? as u64 > OPTIONS_FILE_BYTES {
        return Err(refuse(&format!("it has more than {OPTIONS_FILE_BYTES} bytes")));
    }
    let text = String::from_utf8(bytes).map_err(|_| refuse(&"it is not UTF-8"))?;
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for character in text.trim_start_matches('\u{feff}').chars() {
        match (quote, character) {
            (None, '"' | '\'') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            (Some(open), _) if open == character => quote = None,
            (None, _) if character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    if quote.is_some() {
        return Err(refuse(&"a quote is not closed"));
    }
    Ok(words.into_iter().chain(word).map(OsString::from).collect())
}

/// The error for a value that an option does not take.
pub fn undefined<Action>(spec: &Spec<Action>, value: &str) -> String {
    format!("Value '{}' is not defined for option '{}'", value.escape_debug(), spec.long)
}

/// What `--version` prints. Callers parse the fourth line, and Triton keys its cache on the whole.
pub fn banner(tool: &str, role: &str) -> String {
    format!(
        "{tool}: warpsmith {role}\n\
         Open source under MIT OR Apache-2.0; not an NVIDIA product\n\
         Accepts the command line of the {tool} in:\n\
         Cuda compilation tools, release 13.0, V13.0.88\n\
         warpsmith {VERSION}\n"
    )
}

/// One line of help for an option.
pub fn describe<Action>(spec: &Spec<Action>) -> String {
    let mut names = format!("--{} {}", spec.long, spec.value).trim_end().to_owned();
    if !spec.short.is_empty() {
        names += &format!(" (-{})", spec.short);
    }
    match spec.help {
        "" => format!("  {names}\n"),
        help => format!("  {names}\n        {help}\n"),
    }
}

/// An option as a shell completes it, by its long name.
pub fn completion<Action>(spec: &Spec<Action>) -> clap::Arg {
    let option = clap::Arg::new(spec.long).long(spec.long).help(spec.help);
    let is_word =
        |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
    match spec.value {
        "" => option.action(clap::ArgAction::SetTrue),
        choices if choices.contains('|') && choices.split('|').all(is_word) => {
            option.value_parser(Vec::from_iter(choices.split('|')))
        }
        _ => option,
    }
}
