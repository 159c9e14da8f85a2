//! Buffers, and the launches that use them.

use emu::TensorMap;
use serde::Deserialize;

use crate::{Element, Result};

/// The size of the largest buffer.
pub const MOST_BUFFER_BYTES: u64 = 16 << 30;

/// What to run.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub buffers: Vec<Buffer>,
    pub calls: Vec<Call>,
}

/// An array in device memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub element: Element,
    /// The dimensions of the `.npy` file that it came from, or else its length.
    pub shape: Vec<u64>,
    /// The contents before the first launch.
    pub initial: Vec<u8>,
    /// Whether it is a result even if the launches leave it unchanged.
    pub output: bool,
    /// Whether it is the module's variable of this name.
    pub symbol: bool,
    /// Whether the order of its elements means nothing.
    pub unordered: bool,
    pub tolerance: Option<Tolerance>,
}

/// An element may be off by `abs + rel * |expected|`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    #[serde(default)]
    pub abs: f64,
    #[serde(default)]
    pub rel: f64,
    /// A note for readers of the file.
    pub why: Option<String>,
}

/// One launch.
#[derive(Clone, Debug)]
pub struct Call {
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared_bytes: u32,
    pub args: Vec<Argument>,
}

/// The value of a kernel parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    Scalar(Vec<u8>),
    /// The address of one of [`Plan::buffers`].
    Buffer(usize),
    /// Fields laid out as in C.
    Struct(Vec<Argument>),
    /// A map of one of [`Plan::buffers`], whose address is filled in at the launch.
    TensorMap(usize, TensorMap),
}

/// What a kernel takes.
#[derive(Clone, Debug)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The block that `.reqntid` demands.
    pub block: Option<[u32; 3]>,
}

/// A kernel parameter.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub bytes: usize,
    /// None if its type does not say, as in a cubin or with `.b32`.
    pub is_float: Option<bool>,
}

impl From<&cubin::Kernel> for Signature {
    fn from(kernel: &cubin::Kernel) -> Self {
        let parameter = |p: &cubin::Param| Parameter { bytes: p.size as usize, is_float: None };
        let parameters = kernel.params.iter().map(parameter).collect();
        Self { name: kernel.name.clone(), parameters, block: kernel.required_threads }
    }
}

impl Buffer {
    pub fn new(name: &str, element: Element, initial: Vec<u8>) -> Self {
        Self {
            name: name.to_owned(),
            element,
            shape: vec![(initial.len() / element.bytes()) as u64],
            initial,
            output: false,
            symbol: false,
            unordered: false,
            tolerance: None,
        }
    }

    pub fn count(&self) -> usize {
        self.initial.len() / self.element.bytes()
    }

    pub(crate) fn check_name(name: &str) -> Result {
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_$%.- ".contains(c)) {
            return Err(format!("{name:?} cannot name a buffer; use letters, digits and _"));
        }
        Ok(())
    }
}

impl Argument {
    fn alignment(&self) -> usize {
        match self {
            Self::Scalar(bytes) => bytes.len(),
            Self::Buffer(_) => 8,
            Self::TensorMap(..) => 64,
            Self::Struct(fields) => fields.iter().map(Self::alignment).max().unwrap_or(1),
        }
    }

    pub(crate) fn bytes(
        &self,
        addresses: &[u64],
        encode: &dyn Fn(&TensorMap) -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        Ok(match self {
            Self::TensorMap(index, map) => {
                encode(&TensorMap { address: addresses[*index], ..map.clone() })?
            }
            Self::Scalar(bytes) => bytes.clone(),
            Self::Buffer(index) => addresses[*index].to_le_bytes().to_vec(),
            Self::Struct(fields) => {
                let mut bytes = Vec::new();
                for field in fields {
                    bytes.resize(bytes.len().next_multiple_of(field.alignment()), 0);
                    bytes.extend(field.bytes(addresses, encode)?);
                }
                bytes.resize(bytes.len().next_multiple_of(self.alignment()), 0);
                bytes
            }
        })
    }
}

impl Signature {
    /// The kernel of that name, or the only one.
    pub fn find<'a>(kernels: &'a [Self], name: Option<&str>) -> Result<&'a Self> {
        let names: Vec<_> = kernels.iter().take(20).map(|k| format!("{:?}", k.name)).collect();
        let names = names.join(", ") + if kernels.len() > 20 { ", ..." } else { "" };
        match (name, kernels) {
            (_, []) => Err("the module has no kernel".to_owned()),
            (None, [only]) => Ok(only),
            (None, _) => Err(format!("name the kernel to run: the module has {names}")),
            (Some(name), _) => (kernels.iter().find(|kernel| kernel.name == name))
                .ok_or_else(|| format!("there is no kernel {name:?}: the module has {names}")),
        }
    }

    pub(crate) fn check_count(&self, given: usize) -> Result {
        if given == self.parameters.len() {
            return Ok(());
        }
        let describe = |parameter: &Parameter| match (parameter.is_float, parameter.bytes) {
            (Some(true), bytes) => format!("f{}", 8 * bytes),
            (_, 8) => "buffer or 64-bit number".to_owned(),
            (_, bytes @ (1 | 2 | 4)) => format!("{}-bit number", 8 * bytes),
            (_, bytes) => format!("{bytes}-byte struct"),
        };
        let list = self.parameters.iter().map(describe).collect::<Vec<_>>().join(", ");
        let (name, count) = (self.name.escape_debug(), self.parameters.len());
        Err(format!("{name} takes {count} arguments, not {given}: ({list})"))
    }
}

impl Plan {
    /// Adds a launch, if the kernel can take it. The block defaults to `.reqntid`, or one thread.
    pub(crate) fn push_call(
        &mut self,
        kernel: &Signature,
        [grid, block, cluster]: [Option<&[u32]>; 3],
        dynamic_shared_bytes: u32,
        args: Vec<Argument>,
    ) -> Result {
        kernel.check_count(args.len())?;
        let (name, addresses) = (kernel.name.escape_debug(), vec![0; self.buffers.len()]);
        for (number, (arg, parameter)) in (1..).zip(args.iter().zip(&kernel.parameters)) {
            let (given, wanted) =
                (arg.bytes(&addresses, &|map| Ok(map.encode()))?.len(), parameter.bytes);
            if given != wanted {
                return Err(format!(
                    "argument {number} has {given} bytes, but {name} takes {wanted}"
                ));
            }
        }
        let grid = dimensions("grid", grid.unwrap_or(&[1]))?;
        let block = dimensions("block", block.unwrap_or(&kernel.block.unwrap_or([1; 3])))?;
        let cluster = cluster.map(|shape| dimensions("cluster", shape)).transpose()?;
        let threads: u128 = block.into_iter().map(u128::from).product();
        if threads > 1024 || block[2] > 64 {
            return Err(format!("a block has at most 1024 threads, 64 deep; {block:?} is more"));
        }
        if grid[0] > i32::MAX as u32 || grid[1].max(grid[2]) > 0xffff {
            return Err(format!("a grid is at most [2147483647, 65535, 65535]; {grid:?} is more"));
        }
        self.calls.push(Call {
            kernel: kernel.name.clone(),
            grid,
            block,
            cluster,
            dynamic_shared_bytes,
            args,
        });
        Ok(())
    }
}

fn dimensions(what: &str, given: &[u32]) -> Result<[u32; 3]> {
    if !(1..=3).contains(&given.len()) || given.contains(&0) {
        return Err(format!("a {what} has one to three dimensions above 0, not {given:?}"));
    }
    Ok([0, 1, 2].map(|axis| given.get(axis).copied().unwrap_or(1)))
}

#[cfg(test)]
mod tests {
    use super::Argument::{Buffer, Scalar, Struct};

    #[test]
    fn nested_structs_are_laid_out_as_in_c() {
        let inner = Struct(vec![Scalar(vec![2, 2]), Scalar(vec![3])]);
        let outer = Struct(vec![Scalar(vec![1]), inner, Scalar(vec![4]), Buffer(0)]);
        let bytes = outer.bytes(&[9], &|map| Ok(map.encode())).unwrap();
        assert_eq!(bytes, [1, 0, 2, 2, 3, 0, 4, 0, 9, 0, 0, 0, 0, 0, 0, 0]);
    }
}
