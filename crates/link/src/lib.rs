//! Internal to warpsmith: links relocatable cubins, ours or ptxas's, into one that the driver loads.
//!
//! Each step is a file, and reads only what the earlier ones made:
//!
//! | Step | Decides |
//! |---|---|
//! | `objects` | What each section and symbol is |
//! | `resolve` | Which definition each name means |
//! | `reach` | What the kernels need, and who calls whom |
//! | `totals` | Each kernel's registers, barriers and stack |
//! | `layout` | Where variables and tables lie |
//! | `relocate` | The final bytes, and the addresses that are left to the driver |
//! | `write` | The file |
//!
//! The work is linear in the input, except that a function with shared variables, branch tables or
//! calls into the driver also costs a walk over its callers.

mod layout;
mod objects;
mod reach;
mod relocate;
mod resolve;
mod totals;
mod write;

use std::fmt;

use cubin::Arch;

pub use layout::reserved_shared;

/// The errors that one link reports.
const MOST_ERRORS: usize = 20;

/// A relocatable cubin.
#[derive(Clone, Copy, Debug)]
pub struct Object<'a> {
    /// For messages.
    pub name: &'a str,
    pub bytes: &'a [u8],
    /// Whether to leave it out unless another object names something that only it defines.
    pub is_optional: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    pub arch: Arch,
    /// Keeps only the kernels with one of these in their names, and those they launch; all if empty.
    pub kernels: &'a [String],
    /// Makes it a mere warning that two objects disagree on a function's prototype.
    pub tolerates_prototypes: bool,
}

#[derive(Clone, Debug)]
pub struct Linked {
    pub cubin: Vec<u8>,
    pub kernels: Vec<Kernel>,
    pub global_bytes: u64,
    pub constant_bytes: u64,
    /// For each object, whether it is part of the program.
    pub used: Vec<bool>,
    /// The disagreements that [`Options::tolerates_prototypes`] let pass.
    pub warnings: Vec<String>,
}

/// What a kernel needs, with all that it may call.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: String,
    pub registers: u32,
    pub barriers: u32,
    /// None if it may recurse.
    pub stack_bytes: Option<u32>,
    /// Without the part that the system reserves.
    pub shared_bytes: u32,
}

/// Why there is no program, in a line for each cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub Vec<String>);

type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    /// Fails if there are any `causes`.
    fn unless_empty(mut causes: Vec<String>) -> Result {
        if let more @ 1.. = causes.len().saturating_sub(MOST_ERRORS) {
            causes.truncate(MOST_ERRORS);
            causes.push(format!("... and {more} more"));
        }
        if causes.is_empty() { Ok(()) } else { Err(Error(causes)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

impl std::error::Error for Error {}

/// Returns an [`Error`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error(vec![format!($($message)*)])) };
}
use refuse;

/// A symbol as messages show it.
pub fn quoted(name: &str) -> String {
    cubin::demangle(name).map_or_else(|| format!("'{name}'"), |plain| format!("'{plain}' ({name})"))
}

/// The same objects in the same order give the same bytes.
pub fn link(objects: &[Object], options: &Options) -> Result<Linked> {
    let (program, used) = objects::read(objects, options.arch)?;
    let (names, warnings) = resolve::resolve(&program, options)?;
    let reach = reach::find(&program, &names, options.kernels)?;
    let totals = totals::add_up(&program, &reach)?;
    let layout = layout::place(&program, &names, &reach)?;
    let contents = relocate::apply(&program, &names, &reach, &layout)?;
    let cubin = write::write(&program, &names, &reach, &totals, &layout, contents)?;

    let report = |(at, (&kernel, total)): (usize, (&usize, &totals::Total))| Kernel {
        name: program.routine_name(kernel).to_owned(),
        registers: total.registers,
        barriers: total.barriers,
        stack_bytes: total.stack_bytes,
        shared_bytes: layout.kernels[at].static_shared_bytes(program.arch) as u32,
    };
    let size = |area| layout.area(area).size;
    Ok(Linked {
        cubin,
        kernels: reach.kernels.iter().zip(&totals).enumerate().map(report).collect(),
        global_bytes: size(objects::Area::Initialised) + size(objects::Area::Zeroed),
        constant_bytes: size(objects::Area::Constant),
        used,
        warnings,
    })
}
