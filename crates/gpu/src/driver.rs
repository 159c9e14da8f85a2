//! The driver's entry points, with the signatures of its C API.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::OnceLock;

use libloading::Library;

use crate::{Error, Result};

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// A context, module, function, stream or event.
pub type Handle = *mut c_void;
pub type Status = c_int;

/// `CUlaunchAttribute`, holding a cluster's shape.
#[repr(C, align(8))]
pub struct ClusterAttribute {
    pub id: c_int,
    pub gap: c_int,
    pub shape: [c_uint; 3],
    pub rest: [c_uint; 13],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *const ClusterAttribute,
    pub attribute_count: c_uint,
}

macro_rules! entry_points {
    ($($field:ident = $symbol:literal ($($parameter:ty),*);)*) => {
        pub struct Driver {
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> Status,)*
            _library: Library,
        }

        impl Driver {
            fn load() -> std::result::Result<Self, libloading::Error> {
                // SAFETY: the driver is made to be loaded like this. Each signature is the one that
                // NVIDIA documents for its symbol, and the library lives as long as the pointers.
                unsafe {
                    let library = Library::new(LIBRARY)?;
                    Ok(Self { $($field: *library.get($symbol.as_bytes())?,)* _library: library })
                }
            }
        }
    };
}

entry_points! {
    init = "cuInit" (c_uint);
    error_text = "cuGetErrorString" (Status, *mut *const c_char);
    device_count = "cuDeviceGetCount" (*mut c_int);
    device = "cuDeviceGet" (*mut c_int, c_int);
    device_name = "cuDeviceGetName" (*mut c_char, c_int, c_int);
    device_attribute = "cuDeviceGetAttribute" (*mut c_int, c_int, c_int);
    create_context = "cuCtxCreate_v2" (*mut Handle, c_uint, c_int);
    destroy_context = "cuCtxDestroy_v2" (Handle);
    set_context = "cuCtxSetCurrent" (Handle);
    current_context = "cuCtxGetCurrent" (*mut Handle);
    current_device = "cuCtxGetDevice" (*mut c_int);
    push_context = "cuCtxPushCurrent_v2" (Handle);
    pop_context = "cuCtxPopCurrent_v2" (*mut Handle);
    start_link = "cuLinkCreate_v2" (c_uint, *mut c_int, *mut *mut c_void, *mut Handle);
    add_to_link = "cuLinkAddData_v2" (
        Handle, c_int, *mut c_void, usize, *const c_char, c_uint, *mut c_int, *mut *mut c_void
    );
    finish_link = "cuLinkComplete" (Handle, *mut *mut c_void, *mut usize);
    end_link = "cuLinkDestroy" (Handle);
    set_limit = "cuCtxSetLimit" (c_int, usize);
    allocate = "cuMemAlloc_v2" (*mut u64, usize);
    free = "cuMemFree_v2" (u64);
    upload = "cuMemcpyHtoD_v2" (u64, *const c_void, usize);
    download = "cuMemcpyDtoH_v2" (*mut c_void, u64, usize);
    load_module = "cuModuleLoadData" (*mut Handle, *const c_void);
    unload_module = "cuModuleUnload" (Handle);
    function = "cuModuleGetFunction" (*mut Handle, Handle, *const c_char);
    variable = "cuModuleGetGlobal_v2" (*mut u64, *mut usize, Handle, *const c_char);
    set_function_attribute = "cuFuncSetAttribute" (Handle, c_int, c_int);
    launch = "cuLaunchKernelEx" (
        *const LaunchConfig, Handle, *mut *mut c_void, *mut *mut c_void
    );
    encode_tiled = "cuTensorMapEncodeTiled" (
        *mut c_void, c_int, u32, u64, *const u64, *const u64, *const u32, *const u32,
        c_int, c_int, c_int, c_int
    );
    encode_im2col = "cuTensorMapEncodeIm2col" (
        *mut c_void, c_int, u32, u64, *const u64, *const u64, *const c_int, *const c_int, u32, u32,
        *const u32, c_int, c_int, c_int, c_int
    );
    create_event = "cuEventCreate" (*mut Handle, c_uint);
    record_event = "cuEventRecord" (Handle, Handle);
    await_event = "cuEventSynchronize" (Handle);
    elapsed = "cuEventElapsedTime" (*mut f32, Handle, Handle);
}

impl Driver {
    /// The driver, loaded and started once for the process.
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        let started = DRIVER.get_or_init(|| {
            let driver = Self::load().map_err(|error| match error {
                libloading::Error::DlSym { .. } => Error(format!("{LIBRARY} is too old: {error}")),
                _ => Error(format!("cannot load the CUDA driver, {LIBRARY}")),
            })?;
            // SAFETY: it takes no pointer.
            driver.check("start the CUDA driver", unsafe { (driver.init)(0) })?;
            Ok(driver)
        });
        started.as_ref().map_err(Clone::clone)
    }

    /// Turns the status of an attempt to do `action` into a result.
    pub fn check(&self, action: &str, status: Status) -> Result {
        if status == 0 {
            return Ok(());
        }
        let mut text = ptr::null();
        // SAFETY: the driver stores null or a pointer to a static C string.
        let text = unsafe {
            (self.error_text)(status, &mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        Err(Error(format!("cannot {action}: {} (CUDA error {status})", text.to_string_lossy())))
    }
}
