//! What a caller can ask of the compiler.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use cubin::Features;
use ptx::ArchSuffix;

use crate::Host;

/// A GPU architecture, such as `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arch(pub(crate) ptx::Arch);

impl Arch {
    /// Hopper.
    pub const SM_90: Self = Self(ptx::Arch { number: 90, suffix: ArchSuffix::None });
    /// Hopper, with the instructions that later chips lack.
    pub const SM_90A: Self = Self(ptx::Arch { number: 90, suffix: ArchSuffix::Specific });

    /// Reads a name such as `sm_90a` or `compute_80`.
    pub fn from_name(name: &str) -> Option<Self> {
        ptx::Arch::from_name(name).map(Self)
    }

    /// Whether warpsmith generates code for it. PTX can be [checked](crate::check) for any.
    pub fn is_supported(self) -> bool {
        self.cubin_target().is_some()
    }

    /// Whether warpsmith's code for it has been run on such a GPU. That for the other
    /// [supported](Self::is_supported) ones is checked only in an emulator and against NVIDIA's tools.
    pub fn is_run_on_hardware(self) -> bool {
        self.cubin_target().is_some_and(cubin::Target::is_run_on_hardware)
    }

    /// The target that has all the instructions of a GPU.
    pub(crate) fn of_gpu(number: u32) -> Self {
        let [exact, plain] = [Features::Exact, Features::Portable]
            .map(|features| Self::of_image(cubin::Arch { number, features }));
        if exact.is_supported() { exact } else { plain }
    }

    pub(crate) fn of_image(arch: cubin::Arch) -> Self {
        let suffix = match arch.features {
            Features::Portable => ArchSuffix::None,
            Features::Family => ArchSuffix::Family,
            Features::Exact => ArchSuffix::Specific,
        };
        Self(ptx::Arch { number: arch.number.try_into().unwrap_or(u16::MAX), suffix })
    }

    pub(crate) fn for_images(self) -> cubin::Arch {
        let features = match self.0.suffix {
            ArchSuffix::None => Features::Portable,
            ArchSuffix::Family => Features::Family,
            ArchSuffix::Specific => Features::Exact,
        };
        cubin::Arch { number: self.0.number.into(), features }
    }

    pub(crate) fn cubin_target(self) -> Option<cubin::Target> {
        cubin::Target::of(self.for_images())
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How to compile. Start from the default and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The chip to generate code for; `sm_90` by default.
    pub arch: Arch,
    /// Whether to make an object for a linker, whose external names are left open, in place
    /// of a whole program.
    pub relocatable: bool,
    /// Whether to run the optional passes; on by default.
    pub optimize: bool,
    /// Whether a multiply and an add that name no rounding may be fused; on by default.
    pub fmad: bool,
    /// The most registers for a kernel that has no `.maxnreg`, `.maxntid` or `.reqntid`.
    pub max_registers: Option<u32>,
    /// The `.maxntid` of kernels that have none. It gives way to [`Self::max_registers`].
    pub max_threads: Option<[u32; 3]>,
    /// The `.minnctapersm` of kernels that have none. It gives way to [`Self::max_registers`].
    pub min_blocks: Option<u32>,
    /// Lets the last three options win over a kernel's own directives.
    pub override_directives: bool,
    /// The kernels to compile, by name; all of them if this is empty.
    pub entries: Vec<String>,
    /// Warns of each function that computes with doubles.
    pub warn_on_doubles: bool,
    /// What to tell debuggers and profilers. It changes no instruction.
    pub debug_info: DebugInfo,
    /// Fills in [`KernelReport::register_use`](crate::KernelReport::register_use).
    pub explain_registers: bool,
    /// The most threads to use; by default, as many as the input repays and the machine has.
    pub threads: Option<NonZeroUsize>,
    /// Is told of progress, and asked for threads.
    pub host: Option<Arc<dyn Host>>,
    /// Checks the result of each pass, and the timing of the finished code. It changes no byte.
    pub verify: bool,
    /// Switches for work on the compiler.
    pub debugging: Debugging,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            arch: Arch::SM_90,
            relocatable: false,
            optimize: true,
            fmad: true,
            max_registers: None,
            max_threads: None,
            min_blocks: None,
            override_directives: false,
            entries: Vec::new(),
            warn_on_doubles: false,
            debug_info: DebugInfo::AsInPtx,
            explain_registers: false,
            threads: None,
            host: None,
            verify: false,
            debugging: Debugging::default(),
        }
    }
}

/// Which debug sections a cubin gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DebugInfo {
    /// [`Self::Debugger`] for `.target ..., debug`, else [`Self::Lines`] if the PTX has a `.loc`.
    AsInPtx,
    /// No debug sections.
    None,
    /// Tables from code to the lines of the PTX and of its source.
    Lines,
    /// Those tables, and what a debugger needs to break on a line.
    Debugger,
}

impl DebugInfo {
    pub(crate) fn for_module(self, module: &ptx::Module) -> Self {
        let has_lines = || module.functions.iter().any(|function| !function.locations.is_empty());
        match self {
            Self::AsInPtx | Self::Lines if module.target.debug => Self::Debugger,
            Self::AsInPtx if has_lines() => Self::Lines,
            Self::AsInPtx => Self::None,
            _ => self,
        }
    }
}

/// Switches for finding a slow or faulty pass. Pass names and dumps may change in any release.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Debugging {
    /// Fills in [`Output::timings`](crate::Output::timings).
    pub time_passes: bool,
    /// The passes after which to print the program, or `all`.
    pub dump_after: Vec<String>,
    /// Optional passes to skip.
    pub disabled_passes: Vec<String>,
    /// Lets every instruction finish before the next one starts.
    pub serialize: bool,
    /// Allows a kernel only the registers and predicates that its largest instruction needs.
    pub force_spills: bool,
    /// Inlines no call that can be made.
    pub force_calls: bool,
}
