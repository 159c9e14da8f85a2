//! The functions of `nvPTXCompiler.h`.

use std::ffi::{OsString, c_char, c_int, c_uint};
use std::{ptr, slice};

use warpsmith::internal::ptxas_options::Request;
use warpsmith::internal::ptxas_report::{self, Report};

use crate::{CUDA_VERSION, Log, shielded, store, strings};

/// `nvPTXCompileResult`
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
enum Status {
    Success = 0,
    InvalidHandle = 1,
    InvalidInput = 2,
    CompilationFailure = 3,
    Internal = 4,
    Incomplete = 6,
    UnsupportedVersion = 7,
}

#[derive(Default)]
struct Compiler {
    ptx: Vec<u8>,
    cubin: Option<Vec<u8>>,
    errors: Log,
    notes: Log,
}

/// The cubin or the status, and the messages.
fn compile(ptx: &[u8], words: Vec<String>) -> (Result<Vec<u8>, Status>, String) {
    let request = Request::parse(words.into_iter().map(OsString::from).collect());
    let request =
        request.and_then(|request| match request.files.first().or(request.strings.first()) {
            Some(word) => Err(format!("{word:?} is not an option")),
            None => Ok(request),
        });
    let request = match request {
        Ok(request) => request,
        Err(why) => return (Err(Status::CompilationFailure), ptxas_report::line("fatal", &why)),
    };
    let mut report = Report::new(&request);
    let outcome = match warpsmith::compile(ptx, &request.options) {
        Ok(output) => {
            report.output(&output);
            if report.has_failed() { Err(Status::CompilationFailure) } else { Ok(output.cubin) }
        }
        Err(error) => {
            report.diagnostics(&error.diagnostics);
            report.fatal("Ptx assembly aborted due to errors");
            let is_too_new =
                error.diagnostics.iter().any(|it| it.message.starts_with("Unsupported .version"));
            Err(if is_too_new { Status::UnsupportedVersion } else { Status::CompilationFailure })
        }
    };
    (outcome, report.finish())
}

fn versions() -> Vec<[c_int; 2]> {
    ptx::Version::all().map(|version| [version.major as c_int, version.minor as c_int]).collect()
}

fn stored(is_done: bool) -> Status {
    if is_done { Status::Success } else { Status::InvalidInput }
}

/// # Safety
/// `compiler` is null or a live handle.
unsafe fn ask(compiler: *const Compiler, question: impl FnOnce(&Compiler) -> Status) -> Status {
    // SAFETY: the caller's promise.
    unsafe { compiler.as_ref() }.map_or(Status::InvalidHandle, question)
}

macro_rules! export {
    ($(fn $name:ident($($parameter:ident: $kind:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $kind),*) -> Status {
            // SAFETY: the header says what each pointer must point to; any of them may be null.
            unsafe { $body }
        }
    )*};
}

export! {
    fn nvPTXCompilerGetVersion(major: *mut c_uint, minor: *mut c_uint) {
        stored(store(major, &CUDA_VERSION[..1]) && store(minor, &CUDA_VERSION[1..]))
    }

    fn nvPTXCompilerGetNumSupportedVersions(count: *mut c_int) {
        stored(store(count, &[versions().len() as c_int]))
    }

    fn nvPTXCompilerGetSupportedVersions(list: *mut [c_int; 2]) {
        stored(store(list, &versions()))
    }

    fn nvPTXCompilerCreate(handle: *mut *mut Compiler, size: usize, text: *const c_char) {
        let Some(handle) = handle.as_mut().filter(|_| !text.is_null()) else { return Status::InvalidInput };
        let ptx = slice::from_raw_parts(text.cast::<u8>(), size).to_vec();
        *handle = Box::into_raw(Box::new(Compiler { ptx, ..Compiler::default() }));
        Status::Success
    }

    fn nvPTXCompilerDestroy(handle: *mut *mut Compiler) {
        let Some(handle) = handle.as_mut().filter(|it| !it.is_null()) else { return Status::InvalidHandle };
        drop(Box::from_raw(std::mem::replace(handle, ptr::null_mut())));
        Status::Success
    }

    fn nvPTXCompilerCompile(compiler: *mut Compiler, count: c_int, options: *const *const c_char) {
        let Some(compiler) = compiler.as_mut() else { return Status::InvalidHandle };
        let Some(words) = usize::try_from(count).ok().and_then(|count| strings(count, options)) else {
            return Status::InvalidInput;
        };
        let (outcome, text) = shielded(|| compile(&compiler.ptx, words)).unwrap_or_else(|text| (Err(Status::Internal), text));
        (compiler.errors, compiler.notes) = Default::default();
        if outcome.is_ok() { &mut compiler.notes } else { &mut compiler.errors }.add(&text);
        let status = outcome.as_ref().map_or_else(|&status| status, |_| Status::Success);
        compiler.cubin = outcome.ok();
        status
    }

    fn nvPTXCompilerGetCompiledProgramSize(compiler: *const Compiler, size: *mut usize) {
        ask(compiler, |it| it.cubin.as_ref().map_or(Status::Incomplete, |it| stored(store(size, &[it.len()]))))
    }

    fn nvPTXCompilerGetCompiledProgram(compiler: *const Compiler, bytes: *mut u8) {
        ask(compiler, |it| it.cubin.as_ref().map_or(Status::Incomplete, |it| stored(store(bytes, it))))
    }

    fn nvPTXCompilerGetErrorLogSize(compiler: *const Compiler, size: *mut usize) {
        ask(compiler, |it| stored(store(size, &[it.errors.0.len()])))
    }

    fn nvPTXCompilerGetErrorLog(compiler: *const Compiler, text: *mut u8) {
        ask(compiler, |it| stored(store(text, &it.errors.0)))
    }

    fn nvPTXCompilerGetInfoLogSize(compiler: *const Compiler, size: *mut usize) {
        ask(compiler, |it| stored(store(size, &[it.notes.0.len()])))
    }

    fn nvPTXCompilerGetInfoLog(compiler: *const Compiler, text: *mut u8) {
        ask(compiler, |it| stored(store(text, &it.notes.0)))
    }
}
