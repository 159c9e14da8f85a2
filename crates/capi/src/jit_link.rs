//! The functions of `nvJitLink.h`.

use std::ffi::{CStr, OsStr, c_char, c_uint, c_void};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::{env, ptr, slice};

use fatbin::Format;
use warpsmith::internal::journal::{self, Entry};
use warpsmith::internal::{Dialect, link_as};
use warpsmith::{ErrorKind, Input};

use crate::link_options::{self, Settings};
use crate::{CUDA_VERSION, Log, shielded, store, string, strings};

/// If this is set, the library claims to be too old for numba-cuda to give it LTO IR.
const WITHOUT_LTO: &str = "WARPSMITH_JIT_WITHOUT_LTO";
const VERSION_WITHOUT_LTO: [u32; 2] = [12, 2];

/// Values of `nvJitLinkInputType`.
const KINDS: [(c_uint, Format); 5] = [
    (1, Format::Cubin),
    (2, Format::Ptx),
    (4, Format::Fatbin),
    (5, Format::Host),
    (6, Format::Archive),
];
const LTO_IR: c_uint = 3;
const ANY: c_uint = 10;

/// `nvJitLinkResult`
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum Status {
    Success = 0,
    UnrecognizedOption = 1,
    MissingArch = 2,
    InvalidInput = 3,
    PtxCompile = 4,
    NvvmCompile = 5,
    Internal = 6,
    UnrecognizedInput = 8,
    NullInput = 10,
    IncompatibleOptions = 11,
    IncorrectInputType = 12,
    UnrecognizedArch = 16,
    UnsupportedArch = 17,
}

type Outcome = Result<(), (Status, String)>;

#[derive(Default)]
pub struct Link {
    /// None if the options were refused.
    settings: Option<Settings>,
    inputs: Vec<Input<'static>>,
    cubin: Option<Vec<u8>>,
    errors: Log,
    notes: Log,
}

fn refusal(error: warpsmith::Error) -> (Status, String) {
    let status = match error.kind {
        ErrorKind::Input => Status::InvalidInput,
        ErrorKind::Compile => Status::PtxCompile,
        ErrorKind::Target => Status::UnsupportedArch,
        // NVIDIA's library has no better word for a link that fails.
        _ => Status::Internal,
    };
    (status, error.to_string())
}

impl Link {
    /// Does `work`, and logs its failure.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Outcome) -> Status {
        let outcome = shielded(|| work(self)).unwrap_or_else(|text| Err((Status::Internal, text)));
        let Err((status, text)) = outcome else { return Status::Success };
        journal::record(Entry::Failed(text.lines().next().unwrap_or_default()));
        self.errors.add(&format!("{}\n", text.trim_end()));
        status
    }

    fn add(&mut self, kind: c_uint, name: &str, input: Input<'static>) -> Outcome {
        let refuse =
            |status, why: &str| Err((status, format!("error: Cannot use {name:?}: {why}")));
        let found = fatbin::find(input.contents()).map(|binary| binary.format);
        match (KINDS.iter().find(|&&(number, _)| number == kind), found) {
            _ if kind == LTO_IR => {
                let why = "it is LTO IR, and warpsmith links only PTX and cubins; turn LTO off";
                return refuse(Status::NvvmCompile, why);
            }
            (None, _) if kind != ANY => {
                return refuse(Status::InvalidInput, "its type is not known");
            }
            (Some((_, stated)), Ok(format)) if format != *stated => {
                return refuse(
                    Status::IncorrectInputType,
                    &format!("its type is {format}, not {stated}"),
                );
            }
            // The compiler can tell the line at which this stops being PTX.
            (Some((_, Format::Ptx)), Err(_)) => {
                let checked = warpsmith::check(&[input.contents()], warpsmith::Arch::SM_90A);
                return checked
                    .map_err(refusal)
                    .and(refuse(Status::InvalidInput, "it has no .target"));
            }
            (None, Err(why)) => return refuse(Status::UnrecognizedInput, &why.to_string()),
            (_, Err(why)) => return refuse(Status::InvalidInput, &why.to_string()),
            (_, Ok(_)) => self.inputs.push(input),
        }
        Ok(())
    }

    fn complete(&mut self) -> Outcome {
        let refused = || (Status::InvalidInput, "error: The options were refused".to_owned());
        let settings = self.settings.as_ref().ok_or_else(refused)?;
        self.cubin = None;
        let (linked, details) =
            link_as(&self.inputs, &settings.link, Dialect::JitLink).map_err(refusal)?;
        details.compiled.iter().for_each(|&kernels| journal::record(Entry::Compiled { kernels }));
        // NVIDIA's library prints these too. Few callers show the log of a link that succeeds.
        details
            .mismatches
            .iter()
            .for_each(|it| _ = writeln!(io::stderr(), "warpsmith: warning: {it}"));
        match settings.is_verbose {
            true => self.notes.add(&linked.log()),
            false => linked.warnings.iter().for_each(|it| self.notes.add(&format!("{it}\n"))),
        }
        if settings.shows_time {
            self.notes.add(&format!("The link took {:.3?}\n", linked.wall_time));
        }
        self.cubin = Some(linked.cubin);
        Ok(())
    }
}

/// Exports each function under its own name, and under the one that NVIDIA's header gives it.
macro_rules! export {
    ($(fn $name:ident($($parameter:ident: $kind:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $kind),*) -> Status {
            // SAFETY: the header says what each pointer must point to; any of them may be null.
            #[allow(unused_unsafe, reason = "some of the functions follow no pointer")]
            unsafe { $body }
        }

        const _: () = {
            #[unsafe(export_name = concat!("__", stringify!($name), "_13_0"))]
            unsafe extern "C" fn versioned($($parameter: $kind),*) -> Status {
                // SAFETY: it is the same function.
                unsafe { $name($($parameter),*) }
            }
        };
    )*};
}

/// Stores what `part` selects, or its size.
///
/// # Safety
/// `link` is null or a live handle. `size` and `bytes` are null or have room.
unsafe fn give(
    link: *const Link,
    part: fn(&Link) -> Option<&[u8]>,
    size: *mut usize,
    bytes: *mut u8,
) -> Status {
    // SAFETY: the caller's promise.
    match unsafe {
        link.as_ref().map(|link| part(link).map(|it| store(size, &[it.len()]) || store(bytes, it)))
    } {
        Some(Some(true)) => Status::Success,
        Some(None) => Status::InvalidInput,
        _ => Status::NullInput,
    }
}

fn cubin(link: &Link) -> Option<&[u8]> {
    link.cubin.as_deref()
}

fn errors(link: &Link) -> Option<&[u8]> {
    Some(&link.errors.0)
}

fn notes(link: &Link) -> Option<&[u8]> {
    Some(&link.notes.0)
}

export! {
    fn nvJitLinkCreate(handle: *mut *mut Link, count: u32, options: *const *const c_char) {
        let (Some(handle), Some(words)) = (handle.as_mut(), strings(count as usize, options)) else {
            return Status::NullInput;
        };
        let mut link = Box::<Link>::default();
        let status = link.attempt(|link| link_options::parse(&words).map(|it| link.settings = Some(it)));
        *handle = Box::into_raw(link);
        status
    }

    fn nvJitLinkDestroy(handle: *mut *mut Link) {
        let Some(handle) = handle.as_mut().filter(|link| !link.is_null()) else { return Status::NullInput };
        drop(Box::from_raw(std::mem::replace(handle, ptr::null_mut())));
        Status::Success
    }

    fn nvJitLinkAddData(link: *mut Link, kind: c_uint, data: *const c_void, size: usize, name: *const c_char) {
        let Some(link) = link.as_mut().filter(|_| !data.is_null()) else { return Status::NullInput };
        let name = string(name).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| format!("input {}", link.inputs.len() + 1));
        let bytes = slice::from_raw_parts(data.cast::<u8>(), size);
        link.attempt(|link| link.add(kind, &name, Input::bytes(&name, bytes.to_vec())))
    }

    fn nvJitLinkAddFile(link: *mut Link, kind: c_uint, path: *const c_char) {
        let Some(link) = link.as_mut().filter(|_| !path.is_null()) else { return Status::NullInput };
        let path = OsStr::from_bytes(CStr::from_ptr(path).to_bytes());
        link.attempt(|link| {
            // The caller may change the file as soon as we return.
            let (name, file) = (path.to_string_lossy(), Input::file(path).map_err(refusal)?);
            link.add(kind, &name, Input::bytes(&name, file.contents().to_vec()))
        })
    }

    fn nvJitLinkComplete(link: *mut Link) {
        link.as_mut().map_or(Status::NullInput, |link| link.attempt(Link::complete))
    }

    fn nvJitLinkGetLinkedCubinSize(link: *const Link, size: *mut usize) { give(link, cubin, size, ptr::null_mut()) }
    fn nvJitLinkGetLinkedCubin(link: *const Link, bytes: *mut u8) { give(link, cubin, ptr::null_mut(), bytes) }
    fn nvJitLinkGetLinkedPtxSize(_link: *const Link, _size: *mut usize) { Status::InvalidInput }
    fn nvJitLinkGetLinkedPtx(_link: *const Link, _text: *mut u8) { Status::InvalidInput }
    fn nvJitLinkGetErrorLogSize(link: *const Link, size: *mut usize) { give(link, errors, size, ptr::null_mut()) }
    fn nvJitLinkGetErrorLog(link: *const Link, text: *mut u8) { give(link, errors, ptr::null_mut(), text) }
    fn nvJitLinkGetInfoLogSize(link: *const Link, size: *mut usize) { give(link, notes, size, ptr::null_mut()) }
    fn nvJitLinkGetInfoLog(link: *const Link, text: *mut u8) { give(link, notes, ptr::null_mut(), text) }

    fn nvJitLinkVersion(major: *mut c_uint, minor: *mut c_uint) {
        let hides = env::var_os(WITHOUT_LTO).is_some_and(|value| !value.is_empty() && value != "0");
        let version = if hides { VERSION_WITHOUT_LTO } else { CUDA_VERSION };
        if store(major, &version[..1]) && store(minor, &version[1..]) { Status::Success } else { Status::NullInput }
    }
}
