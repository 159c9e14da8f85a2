//! What a link takes: its inputs, and options for each scope.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::Path;

use crate::diagnostic::printable;
use crate::internal::ptxas_options::Request;
use crate::{Arch, DebugInfo, Error, ErrorKind};

/// A smaller file is read faster than it is mapped.
const MAPPED_BYTES: u64 = 64 << 10;
/// This bounds only what a pipe or a device can make us hold.
const MOST_UNMAPPED_BYTES: u64 = 4 << 30;

/// PTX, a cubin, a fatbin, a host object or library, or an archive. The contents tell which.
#[derive(Debug)]
pub struct Input<'a> {
    pub(crate) name: String,
    contents: Contents<'a>,
    pub(crate) options: CompilerOptions,
}

#[derive(Debug)]
enum Contents<'a> {
    Held(Cow<'a, [u8]>),
    Mapped(memmap2::Mmap),
}

impl<'a> Input<'a> {
    /// Borrowed or owned bytes, with a name for messages.
    pub fn bytes(name: &str, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        let (name, contents) = (printable(name.as_bytes()), Contents::Held(bytes.into()));
        Self { name, contents, options: CompilerOptions::default() }
    }

    /// A file. A large one is mapped into memory, and must not change while the input exists.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = printable(path.as_ref().as_os_str().as_encoded_bytes());
        match open(path.as_ref()) {
            Ok(contents) => Ok(Self { name, contents, options: CompilerOptions::default() }),
            Err(why) => Err(Error::new(
                ErrorKind::Input,
                format!("Could not open input file '{name}': {why}"),
            )),
        }
    }

    /// Options for the PTX in this input alone. Those that are set override [`LinkOptions::compiler`].
    #[must_use]
    pub fn with_options(self, options: CompilerOptions) -> Self {
        Self { options, ..self }
    }

    /// All of its bytes.
    pub fn contents(&self) -> &[u8] {
        match &self.contents {
            Contents::Held(bytes) => bytes,
            Contents::Mapped(map) => map,
        }
    }
}

fn open(path: &Path) -> io::Result<Contents<'static>> {
    let file = File::open(path)?;
    let about = file.metadata()?;
    if about.is_file() && about.len() >= MAPPED_BYTES {
        #[allow(unsafe_code, reason = "mapping a file is unsafe")]
        // SAFETY: as with any linker, the input must not change while it is in use.
        if let Ok(map) = unsafe { memmap2::Mmap::map(&file) } {
            return Ok(Contents::Mapped(map));
        }
    }
    let mut bytes = Vec::with_capacity(about.len().min(MAPPED_BYTES) as usize + 1);
    if file.take(MOST_UNMAPPED_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_UNMAPPED_BYTES {
        return Err(io::Error::other(format!("it has more than {MOST_UNMAPPED_BYTES} bytes")));
    }
    Ok(Contents::Held(bytes.into()))
}

/// What holds for a whole link. Start from the default and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LinkOptions {
    /// The GPU to choose images for, compile for and link for. By default, [`link`](crate::link)
    /// takes `sm_90`, and [`load`](crate::load) the GPU that it loads onto.
    pub target: Option<Arch>,
    /// Keeps only the kernels with one of these in their names, and those that they launch.
    /// All are kept if it is empty.
    pub kernels: Vec<String>,
    /// The most inputs to compile at once, and the most threads for each.
    pub threads: Option<NonZeroUsize>,
    /// The defaults for every input's PTX. Machine code is never compiled again.
    pub compiler: CompilerOptions,
}

/// How to compile the PTX that a link meets. Start from the default and set fields.
///
/// For each option, an input's setting comes first, then the link's, then the one that a fatbin
/// stores beside its PTX. The fields mean what those of [`Options`](crate::Options) do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompilerOptions {
    /// The most registers for a function, or for a kernel with no bounds of its own.
    pub max_registers: Option<u32>,
    /// Whether to run the optional passes.
    pub optimize: Option<bool>,
    /// Whether a multiply and an add may be fused.
    pub fmad: Option<bool>,
    /// What to tell debuggers and profilers.
    pub debug_info: Option<DebugInfo>,
    /// Any other options, as words of ptxas's command line. They give way to the fields above.
    pub ptxas: Vec<String>,
}

impl CompilerOptions {
    /// These options, with `defaults` for what they leave open.
    pub(crate) fn over(&self, defaults: &Self) -> Self {
        Self {
            max_registers: self.max_registers.or(defaults.max_registers),
            optimize: self.optimize.or(defaults.optimize),
            fmad: self.fmad.or(defaults.fmad),
            debug_info: self.debug_info.or(defaults.debug_info),
            ptxas: [&defaults.ptxas[..], &self.ptxas].concat(),
        }
    }

    /// `stored` is what a fatbin has beside the PTX.
    pub(crate) fn request(&self, stored: &[u8], target: Arch) -> Result<Request, String> {
        let (stored, target) = (String::from_utf8_lossy(stored), format!("-arch={target}"));
        // An input must not make us read other files.
        if stored.contains("-optf") || stored.contains("-options-file") {
            return Err("The options stored in the fatbin name a file of options".to_owned());
        }
        let words = stored.split_whitespace().chain(self.ptxas.iter().map(String::as_str));
        let mut request = Request::parse(words.chain([&*target]).map(OsString::from).collect())?;
        if let Some(word) = request.files.first().or(request.strings.first()) {
            return Err(format!("{word:?} is not an option of ptxas"));
        }
        let options = &mut request.options;
        options.max_registers = self.max_registers.or(options.max_registers);
        options.optimize = self.optimize.unwrap_or(options.optimize);
        options.fmad = self.fmad.unwrap_or(options.fmad);
        options.debug_info = self.debug_info.unwrap_or(options.debug_info);
        Ok(request)
    }
}
