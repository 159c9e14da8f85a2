//! Internal to warpsmith: the functions that the driver supplies to kernels, as the emulator and the
//! interpreter run them.

mod printf;

/// The driver's default for `cudaLimitMallocHeapSize`.
const HEAP_BYTES: u64 = 8 << 20;
/// Output past this is dropped; the driver's buffer is as large by default.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const HEAP_ALIGN: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Printf,
    Malloc,
    Free,
    AssertFail,
}

impl Service {
    pub fn named(name: &str) -> Option<Service> {
        match name {
            "vprintf" => Some(Service::Printf),
            "malloc" => Some(Service::Malloc),
            "free" => Some(Service::Free),
            "__assertfail" => Some(Service::AssertFail),
            _ => None,
        }
    }
}

/// Memory, as the calling thread sees it through generic addresses.
pub trait Caller {
    fn byte(&mut self, address: u64) -> Result<u8, String>;
    fn allocate(&mut self, size: u64, align: u32) -> Result<u64, String>;
    fn release(&mut self, address: u64);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Assertion(String),
    /// A bad pointer was passed.
    Memory(String),
}

/// What lasts from call to call.
#[derive(Debug, Default)]
pub struct Services {
    /// What has been printed.
    pub output: Vec<u8>,
    sizes: std::collections::BTreeMap<u64, u64>,
    heap_bytes: u64,
}

impl Services {
    /// Gives the result, which is zero where there is none.
    pub fn call(
        &mut self,
        service: Service,
        arguments: [u64; 4],
        caller: &mut dyn Caller,
    ) -> Result<u64, Failure> {
        match (service, arguments) {
            (Service::Printf, [0, ..]) => Ok(u32::MAX.into()),
            (Service::Printf, [format, values, ..]) => {
                let count = printf::format(&mut self.output, format, values, caller);
                self.output.truncate(MAX_OUTPUT_BYTES);
                count.map_err(Failure::Memory)
            }
            (Service::Malloc, [size, ..]) if size > HEAP_BYTES - self.heap_bytes => Ok(0),
            (Service::Malloc, [size, ..]) => {
                let address = caller.allocate(size, HEAP_ALIGN).map_err(Failure::Memory)?;
                self.sizes.insert(address, size);
                self.heap_bytes += size;
                Ok(address)
            }
            (Service::Free, [0, ..]) => Ok(0),
            (Service::Free, [address, ..]) => {
                let unknown =
                    || Failure::Memory(format!("frees {address:#x}, which is not in use"));
                self.heap_bytes -= self.sizes.remove(&address).ok_or_else(unknown)?;
                caller.release(address);
                Ok(0)
            }
            (Service::AssertFail, [message, file, line, function]) => {
                let [message, file, function] = [message, file, function].map(|address| {
                    let text = printf::string(address, usize::MAX, caller).unwrap_or_default();
                    String::from_utf8_lossy(&text).replace(char::is_control, "\u{fffd}")
                });
                let line = line as u32;
                Err(Failure::Assertion(format!(
                    "{file}:{line}: {function}: Assertion `{message}` failed"
                )))
            }
        }
    }
}
