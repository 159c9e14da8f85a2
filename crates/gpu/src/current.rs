//! The context that the calling program has made current, and modules in it.

use std::ffi::{CString, c_int, c_uint, c_void};
use std::{ptr, slice};

use cubin::raw::{Cubin, until_nul};

use crate::context::describe;
use crate::driver::{Driver, Handle};
use crate::{Error, Result};

/// Values of `CUjit_option` and `CUjitInputType`.
const MAX_REGISTERS: c_int = 0;
const ERROR_LOG: c_int = 5;
const ERROR_LOG_BYTES: c_int = 6;
const OPTIMIZATION_LEVEL: c_int = 7;
const LINE_INFO: c_int = 13;
const CUBIN: c_int = 0;
const PTX: c_int = 1;
const LOG_BYTES: usize = 16 << 10;

pub struct Current {
    driver: &'static Driver,
    context: Handle,
    name: String,
    architecture: u32,
}

/// PTX or an object, for the driver's own compiler and linker.
pub struct JitInput<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
    pub is_ptx: bool,
    pub max_registers: Option<u32>,
    pub optimize: bool,
    pub line_info: bool,
}

/// A module in a context that is not ours.
#[derive(Debug)]
pub struct Loaded {
    context: Handle,
    module: Handle,
}

// SAFETY: the driver's handles may be used from any thread, and by several at once.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

/// The driver is told no length for a cubin, and follows its headers.
fn check_bounds(cubin: &[u8]) -> Result {
    Cubin::parse(cubin).map(drop).map_err(|error| Error(error.to_string()))
}

impl Current {
    pub fn get() -> Result<Self> {
        let (driver, mut context, mut device) = (Driver::get()?, ptr::null_mut(), 0);
        // SAFETY: the pointer is to a local.
        driver.check("find the context", unsafe { (driver.current_context)(&mut context) })?;
        if context.is_null() {
            return Err(Error("this thread has no current CUDA context".to_owned()));
        }
        // SAFETY: the pointer is to a local.
        driver.check("find the context's GPU", unsafe { (driver.current_device)(&mut device) })?;
        let (name, architecture) = describe(driver, device)?;
        Ok(Self { driver, context, name, architecture: architecture.unsigned_abs() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A number such as 90.
    pub fn architecture(&self) -> u32 {
        self.architecture
    }

    pub fn load(&self, cubin: &[u8]) -> Result<Loaded> {
        check_bounds(cubin)?;
        let mut module = ptr::null_mut();
        // SAFETY: the headers stay within the slice, and the driver copies what it keeps.
        let status = unsafe { (self.driver.load_module)(&mut module, cubin.as_ptr().cast()) };
        self.driver.check("load the cubin", status)?;
        Ok(Loaded { context: self.context, module })
    }

    /// Has the driver compile and link, for a GPU that warpsmith does not compile for.
    pub fn link(&self, inputs: &[JitInput]) -> Result<Vec<u8>> {
        let (driver, mut state, mut log) = (self.driver, ptr::null_mut(), vec![0u8; LOG_BYTES]);
        let mut keys = [ERROR_LOG, ERROR_LOG_BYTES];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        // SAFETY: the two arrays and the log outlive the state, which is destroyed below.
        let status =
            unsafe { (driver.start_link)(2, keys.as_mut_ptr(), values.as_mut_ptr(), &mut state) };
        driver.check("start the driver's linker", status)?;
        let cubin = inputs.iter().try_for_each(|input| self.add(state, input)).and_then(|()| {
            let (mut start, mut length) = (ptr::null_mut(), 0);
            // SAFETY: the pointers are to locals, and the cubin lives as long as the state.
            unsafe {
                driver.check("link", (driver.finish_link)(state, &mut start, &mut length))?;
                Ok(slice::from_raw_parts(start.cast::<u8>(), length).to_vec())
            }
        });
        // SAFETY: nothing uses the state after this.
        unsafe { (driver.end_link)(state) };
        cubin.map_err(|error| {
            Error(format!("{error}\n{}", String::from_utf8_lossy(until_nul(&log))))
        })
    }

    fn add(&self, state: Handle, input: &JitInput) -> Result {
        let (mut bytes, mut options) = (input.bytes.to_vec(), Vec::new());
        if input.is_ptx {
            bytes.push(0);
            options.extend(input.max_registers.map(|count| (MAX_REGISTERS, count)));
            options.extend((!input.optimize).then_some((OPTIMIZATION_LEVEL, 0)));
            options.extend(input.line_info.then_some((LINE_INFO, 1)));
        } else {
            check_bounds(&bytes)?;
        }
        let pair = |(key, value): (c_int, u32)| {
            (key, ptr::without_provenance_mut::<c_void>(value as usize))
        };
        let (mut keys, mut values): (Vec<_>, Vec<_>) = options.into_iter().map(pair).unzip();
        let (kind, name) =
            (if input.is_ptx { PTX } else { CUBIN }, CString::new(input.name).unwrap_or_default());
        let (start, count) = (bytes.as_mut_ptr().cast(), keys.len() as c_uint);
        // SAFETY: each length is that of its array, and the driver keeps none of them.
        let status = unsafe {
            (self.driver.add_to_link)(
                state,
                kind,
                start,
                bytes.len(),
                name.as_ptr(),
                count,
                keys.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        self.driver.check(&format!("give '{}' to the driver's linker", input.name), status)
    }
}

impl Loaded {
    pub fn handle(&self) -> Handle {
        self.module
    }

    pub fn function(&self, name: &str) -> Result<Handle> {
        let action = format!("find the kernel {name:?}");
        let (name, mut function) = (CString::new(name).unwrap_or_default(), ptr::null_mut());
        // SAFETY: the module is loaded, and the pointers are to locals.
        self.within(&action, |driver| unsafe {
            (driver.function)(&mut function, self.module, name.as_ptr())
        })?;
        Ok(function)
    }

    /// Makes a call in the module's context, and leaves the thread's as it was.
    fn within(&self, action: &str, call: impl FnOnce(&Driver) -> c_int) -> Result {
        let driver = Driver::get()?;
        // SAFETY: the owner of the module keeps the context alive.
        driver.check(action, unsafe { (driver.push_context)(self.context) })?;
        let status = call(driver);
        // SAFETY: the pointer is to a temporary.
        unsafe { (driver.pop_context)(&mut ptr::null_mut()) };
        driver.check(action, status)
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the module is unloaded only here.
        let _ =
            self.within("unload a module", |driver| unsafe { (driver.unload_module)(self.module) });
    }
}
