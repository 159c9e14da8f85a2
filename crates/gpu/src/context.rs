//! A context on a GPU, and its memory.

use std::ffi::{CStr, c_int};
use std::ptr;
use std::time::Duration;

use crate::driver::{Driver, Handle};
use crate::{Error, Result};

const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;
const LIMIT_STACK_SIZE: c_int = 0;

/// A context of its own on one GPU. It stays on the thread that opened it.
pub struct Gpu {
    driver: &'static Driver,
    context: Handle,
    /// The start and the end of what is being timed. They go with the context.
    events: [Handle; 2],
    name: String,
}

/// An allocation on a [`Gpu`].
pub struct Memory<'gpu> {
    gpu: &'gpu Gpu,
    address: u64,
}

/// A device's name, and its architecture as a number such as 90.
pub(crate) fn describe(driver: &Driver, device: c_int) -> Result<(String, c_int)> {
    let (mut name, mut major, mut minor) = ([0u8; 256], 0, 0);
    // SAFETY: each pointer is to a local, and the name's length is given.
    let statuses = unsafe {
        [
            (driver.device_name)(name.as_mut_ptr().cast(), name.len() as c_int - 1, device),
            (driver.device_attribute)(&mut major, CAPABILITY_MAJOR, device),
            (driver.device_attribute)(&mut minor, CAPABILITY_MINOR, device),
        ]
    };
    statuses.into_iter().try_for_each(|status| driver.check("describe a GPU", status))?;
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    Ok((name.into_owned(), 10 * major + minor))
}

fn devices(driver: &Driver) -> Result<Vec<c_int>> {
    let mut count = 0;
    // SAFETY: the pointer is to a local.
    driver.check("count the GPUs", unsafe { (driver.device_count)(&mut count) })?;
    let device = |ordinal| {
        let mut device = 0;
        // SAFETY: the pointer is to a local.
        driver.check("find a GPU", unsafe { (driver.device)(&mut device, ordinal) })?;
        Ok(device)
    };
    (0..count).map(device).collect()
}

/// The architecture of each GPU, as a number such as 90.
pub fn architectures() -> Result<Vec<u32>> {
    let driver = Driver::get()?;
    devices(driver)?.into_iter().map(|it| Ok(describe(driver, it)?.1.unsigned_abs())).collect()
}

impl Gpu {
    /// Opens the first GPU of the architecture `sm`, such as 90.
    pub fn open(sm: u16) -> Result<Self> {
        let driver = Driver::get()?;
        let mut refusal = "the CUDA driver finds no GPU".to_owned();
        for device in devices(driver)? {
            match describe(driver, device)? {
                (name, found) if found == sm.into() => return Self::create(driver, device, name),
                (name, found) => refusal = format!("the {name} is sm_{found}, not sm_{sm}"),
            }
        }
        Err(Error(refusal))
    }

    fn create(driver: &'static Driver, device: c_int, name: String) -> Result<Self> {
        let mut context = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        driver.check("use the GPU", unsafe { (driver.create_context)(&mut context, 0, device) })?;
        let mut gpu = Self { driver, context, events: [ptr::null_mut(); 2], name };
        for event in &mut gpu.events {
            // SAFETY: the pointer is to a field, and the new context is current.
            driver.check("make a timer", unsafe { (driver.create_event)(event, 0) })?;
        }
        Ok(gpu)
    }

    /// Makes this context the one that the driver's calls use.
    pub(crate) fn enter(&self) -> Result<&'static Driver> {
        // SAFETY: the context lives as long as `self`.
        self.driver.check("use the GPU", unsafe { (self.driver.set_context)(self.context) })?;
        Ok(self.driver)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets the stack of threads whose need is unknown, as with recursion.
    pub fn set_stack_bytes(&self, bytes: u32) -> Result {
        let driver = self.enter()?;
        // SAFETY: it takes no pointer.
        let status = unsafe { (driver.set_limit)(LIMIT_STACK_SIZE, bytes as usize) };
        driver.check("set the stack size", status)
    }

    /// Makes a buffer holding `bytes`, at a multiple of 256.
    pub fn allocate(&self, bytes: &[u8]) -> Result<Memory<'_>> {
        let (driver, mut address) = (self.enter()?, 0);
        // SAFETY: the pointer is to a local.
        let status = unsafe { (driver.allocate)(&mut address, bytes.len().max(1)) };
        driver.check("allocate GPU memory", status)?;
        let memory = Memory { gpu: self, address };
        self.write(address, bytes)?;
        Ok(memory)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result {
        let driver = self.enter()?;
        // SAFETY: the driver reads the slice before it returns, and checks the device's range.
        let status = unsafe { (driver.upload)(address, bytes.as_ptr().cast(), bytes.len()) };
        driver.check("write GPU memory", status)
    }

    pub fn read(&self, address: u64, size: usize) -> Result<Vec<u8>> {
        let (driver, mut bytes) = (self.enter()?, vec![0u8; size]);
        // SAFETY: the driver writes `size` bytes before it returns, and checks the device's range.
        let status = unsafe { (driver.download)(bytes.as_mut_ptr().cast(), address, size) };
        driver.check("read GPU memory", status).map(|()| bytes)
    }

    /// Waits for the work that `submit` starts, and gives the time that the GPU spent on it.
    pub(crate) fn time(&self, submit: impl FnOnce() -> Result) -> Result<Duration> {
        let (driver, [start, end], mut milliseconds) = (self.enter()?, self.events, 0.0);
        // SAFETY: the events live as long as the context, and null is the default stream.
        let record = |event| unsafe { (driver.record_event)(event, ptr::null_mut()) };
        driver.check("start a timer", record(start))?;
        submit()?;
        driver.check("finish the kernel", record(end))?;
        // SAFETY: as above, and the pointer is to a local.
        unsafe {
            driver.check("finish the kernel", (driver.await_event)(end))?;
            driver.check("read a timer", (driver.elapsed)(&mut milliseconds, start, end))?;
        }
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: whatever uses the context borrows `self`, and so is gone.
        unsafe { (self.driver.destroy_context)(self.context) };
    }
}

impl Memory<'_> {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        if let Ok(driver) = self.gpu.enter() {
            // SAFETY: the address came from the driver, and is freed only here.
            unsafe { (driver.free)(self.address) };
        }
    }
}
