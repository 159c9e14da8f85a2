//! A cubin loaded on a GPU, and launches of its kernels.

use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::time::Duration;

use crate::driver::{ClusterAttribute, Handle, LaunchConfig};
use crate::{Error, Gpu, Result};

const MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
const CLUSTER_DIMENSION: c_int = 4;

/// The arguments of `cuLaunchKernelEx`.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    pub kernel: &'a str,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The blocks in a cluster, if the launch and not the kernel says so.
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared_bytes: u32,
    /// The bytes of each parameter.
    pub args: &'a [Vec<u8>],
}

/// A loaded cubin.
pub struct Module<'gpu> {
    gpu: &'gpu Gpu,
    handle: Handle,
    kernels: Vec<cubin::Kernel>,
}

impl<'gpu> Module<'gpu> {
    pub fn load(gpu: &'gpu Gpu, cubin: &[u8]) -> Result<Self> {
        let kernels = cubin::raw::interfaces(cubin).map_err(|error| Error(error.to_string()))?;
        let (driver, mut handle) = (gpu.enter()?, ptr::null_mut());
        // SAFETY: the driver is told no length and follows the ELF headers, which we have
        // just followed within the slice. It copies what it keeps.
        let status = unsafe { (driver.load_module)(&mut handle, cubin.as_ptr().cast()) };
        driver.check("load the cubin", status)?;
        Ok(Self { gpu, handle, kernels })
    }

    /// The address and size of one of the module's variables.
    pub fn variable(&self, name: &str) -> Option<(u64, usize)> {
        let (driver, name) = (self.gpu.enter().ok()?, CString::new(name).ok()?);
        let (mut address, mut size) = (0, 0);
        // SAFETY: the module is loaded, and the pointers are to locals.
        let status =
            unsafe { (driver.variable)(&mut address, &mut size, self.handle, name.as_ptr()) };
        (status == 0).then_some((address, size))
    }

    /// Runs a kernel to its end, and gives the time that it took on the GPU.
    pub fn launch(&self, launch: &Launch<'_>) -> Result<Duration> {
        let Launch { kernel: name, grid, block, cluster, .. } = *launch;
        let missing = || Error(format!("the module has no kernel '{name}'"));
        let kernel = self.kernels.iter().find(|k| k.name == name).ok_or_else(missing)?;
        let wanted: Vec<usize> = kernel.params.iter().map(|param| param.size as usize).collect();
        let given: Vec<usize> = launch.args.iter().map(Vec::len).collect();
        if wanted != given {
            let sizes = format!("takes parameters of {wanted:?} bytes, but was given {given:?}");
            return Err(Error(format!("'{name}' {sizes}")));
        }
        let (driver, symbol) = (self.gpu.enter()?, CString::new(name).map_err(|_| missing())?);
        let (mut function, shared) = (ptr::null_mut(), launch.dynamic_shared_bytes);
        // SAFETY: the module is loaded, and the pointers are to locals.
        let status = unsafe { (driver.function)(&mut function, self.handle, symbol.as_ptr()) };
        driver.check("load the kernel", status)?;
        if shared > 0 {
            let bytes = c_int::try_from(shared).unwrap_or(c_int::MAX);
            // SAFETY: the function belongs to the loaded module.
            let status = unsafe {
                (driver.set_function_attribute)(function, MAX_DYNAMIC_SHARED_BYTES, bytes)
            };
            driver.check(&format!("give the kernel {shared} bytes of shared memory"), status)?;
        }
        let mut args: Vec<*mut c_void> =
            launch.args.iter().map(|arg| arg.as_ptr().cast_mut().cast()).collect();
        let shape = cluster.unwrap_or_default();
        let attribute = ClusterAttribute { id: CLUSTER_DIMENSION, gap: 0, shape, rest: [0; 13] };
        let config = LaunchConfig {
            grid,
            block,
            shared_bytes: shared,
            stream: ptr::null_mut(),
            attributes: &attribute,
            attribute_count: cluster.is_some().into(),
        };
        self.gpu.time(|| {
            // SAFETY: the driver only reads the locals and the arguments, whose sizes are the kernel's.
            let status =
                unsafe { (driver.launch)(&config, function, args.as_mut_ptr(), ptr::null_mut()) };
            driver.check("launch the kernel", status)
        })
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        if let Ok(driver) = self.gpu.enter() {
            // SAFETY: every launch has ended, and the module is unloaded only here.
            unsafe { (driver.unload_module)(self.handle) };
        }
    }
}
