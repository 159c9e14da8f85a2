//! The judge's cases: runs one at its small size and compares with the outputs recorded on a GPU.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use emu::{TensorBox, TensorMap};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::buffer::{Buffer, Element, integer};
use crate::machine::{Bench, Machine, interpreter};
use crate::{Report, read_file};

/// The stack that the judge gives each thread.
const STACK_BYTES: u32 = 8192;

/// A folder with `case.json`, `kernel.ptx` and a recording.
#[derive(Clone, Debug)]
pub struct Case {
    folder: PathBuf,
    spec: Value,
    expected: Value,
}

/// A buffer on the device.
struct Placed<'a> {
    buffer: Buffer<'a>,
    address: u64,
    initial: Vec<u8>,
}

fn read_json(path: &Path) -> Result<Value, String> {
    serde_json::from_slice(&read_file(path)?)
        .map_err(|error| format!("{}: {error}", path.display()))
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn shape(value: &Value) -> Result<[u32; 3], String> {
    Ok([integer(&value[0])? as u32, integer(&value[1])? as u32, integer(&value[2])? as u32])
}

fn tensor_map(spec: &Value, buffers: &BTreeMap<&str, Placed<'_>>) -> Result<TensorMap, String> {
    let placed = spec["buffer"].as_str().and_then(|name| buffers.get(name));
    let placed = placed.ok_or_else(|| format!("there is no buffer {}", spec["buffer"]))?;
    let numbers = |key: &str| -> Result<Vec<u64>, String> {
        list(&spec[key]).iter().map(|number| Ok(integer(number)? as u64)).collect()
    };
    let lengths: Vec<u32> = numbers("box")?.into_iter().map(|length| length as u32).collect();
    Ok(TensorMap {
        element: placed.buffer.tensor_element(),
        address: placed.address,
        dims: numbers("dims")?,
        strides: numbers("strides")?,
        steps: vec![1; lengths.len()],
        part: TensorBox::Tile(lengths),
        swizzle: integer(&spec["swizzle"])? as u32,
    })
}

fn argument(spec: &Value, buffers: &BTreeMap<&str, Placed<'_>>) -> Result<Vec<u8>, String> {
    let entry = spec.as_object().and_then(|fields| fields.iter().next());
    let (kind, value) = entry.ok_or_else(|| format!("`{spec}` is not an argument"))?;
    match kind.as_str() {
        "buffer" => match value.as_str().and_then(|name| buffers.get(name)) {
            Some(placed) => Ok(placed.address.to_le_bytes().to_vec()),
            None => Err(format!("there is no buffer {value}")),
        },
        "tensormap" => tensor_map(value, buffers).map(|map| map.encode()),
        "struct" => {
            let (mut bytes, mut align) = (Vec::new(), 1);
            for field in list(value) {
                let field = argument(field, buffers)?;
                align = align.max(field.len());
                bytes.resize(bytes.len().next_multiple_of(field.len().max(1)), 0);
                bytes.extend(field);
            }
            bytes.resize(bytes.len().next_multiple_of(align), 0);
            Ok(bytes)
        }
        scalar => Element::named(scalar)?.scalar(value),
    }
}

impl Case {
    pub fn open(folder: &Path) -> Result<Self, String> {
        let spec = read_json(&folder.join("case.json"))?;
        Ok(Self {
            folder: folder.into(),
            spec,
            expected: read_json(&folder.join("expected.json"))?,
        })
    }

    /// The cases under [`crate::shared_folder`], by name.
    pub fn all(shared: &Path) -> Result<Vec<Self>, String> {
        let root = shared.join("judge/cases");
        let entries =
            root.read_dir().map_err(|e| format!("cannot list {}: {e}", root.display()))?;
        let mut folders: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        folders.retain(|folder| folder.is_dir());
        folders.sort();
        folders.iter().map(|folder| Self::open(folder)).collect()
    }

    /// Those of one tier.
    pub fn tier(shared: &Path, tier: &str) -> Result<Vec<Self>, String> {
        let mut cases = Self::all(shared)?;
        cases.retain(|case| case.spec["tier"] == tier);
        if cases.is_empty() {
            return Err(format!("{} has no case of the tier `{tier}`", shared.display()));
        }
        Ok(cases)
    }

    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn ptx(&self) -> PathBuf {
        self.folder.join("kernel.ptx")
    }

    /// `sm_90` or `sm_90a`.
    pub fn arch(&self) -> &str {
        self.spec["arch"].as_str().unwrap_or("sm_90")
    }

    /// Runs `cubin` in the emulator. Outputs must match the recording, and inputs stay unchanged.
    pub fn run(&self, cubin: &[u8], trace: Option<&mut dyn Write>) -> Result<Report, String> {
        let mut bench = Bench::new(cubin, STACK_BYTES, trace)?;
        self.run_on(&mut bench)?;
        Ok(bench.report)
    }

    /// Runs the case's PTX in the interpreter, with the same checks.
    pub fn interpret(&self) -> Result<(), String> {
        self.run_on(&mut interpreter(&read_file(&self.ptx())?)?)
    }

    fn run_on(&self, bench: &mut impl Machine) -> Result<(), String> {
        let mut buffers = BTreeMap::new();
        for (name, spec) in self.spec["small"]["buffers"].as_object().ok_or("no small buffers")? {
            buffers.insert(name.as_str(), self.place(bench, name, spec)?);
        }
        for launch in list(&self.spec["small"]["launches"]) {
            let args = list(&launch["args"]).iter().map(|spec| argument(spec, &buffers));
            bench.launch(&emu::Launch {
                kernel: launch["kernel"].as_str().unwrap_or(""),
                grid: shape(&launch["grid"])?,
                block: shape(&launch["block"])?,
                cluster: launch.get("cluster").map(shape).transpose()?,
                dynamic_shared_bytes: integer(&launch["shared"])? as u32,
                args: &args.collect::<Result<Vec<_>, _>>()?,
            })?;
        }
        for (name, placed) in &buffers {
            let got = bench.memory(placed.address, placed.initial.len())?;
            self.check(name, placed, got).map_err(|problem| format!("buffer {name}: {problem}"))?;
        }
        Ok(())
    }

    fn place<'a>(
        &self,
        bench: &mut impl Machine,
        name: &str,
        spec: &'a Value,
    ) -> Result<Placed<'a>, String> {
        let buffer = Buffer::new(spec)?;
        let initial = buffer.initial()?;
        if self.expected["inputs"][name]["sha256"]
            .as_str()
            .is_some_and(|hash| hash != sha256(&initial))
        {
            return Err(format!("the generated input {name} is not the recorded one"));
        }
        if !buffer.is("symbol") {
            return Ok(Placed { buffer, address: bench.allocate(&initial)?, initial });
        }
        let variable = bench.variable(name).filter(|&(_, size)| size == initial.len());
        let (address, size) =
            variable.ok_or(format!("no variable {name} of {} bytes", initial.len()))?;
        bench.memory(address, size)?.copy_from_slice(&initial);
        Ok(Placed { buffer, address, initial })
    }

    fn check(&self, name: &str, placed: &Placed<'_>, got: &[u8]) -> Result<(), String> {
        let Placed { buffer, initial, .. } = placed;
        if !buffer.is("output") {
            return buffer.compare(got, initial).map_err(|how| format!("an input changed: {how}"));
        }
        let (expected, got) = (&self.expected["outputs"][name], buffer.canonical(got));
        match expected["file"].as_str() {
            Some(file) => buffer.compare(&got, &read_file(&self.folder.join(file))?),
            None if expected["sha256"] == sha256(&got) => Ok(()),
            None => Err("its SHA-256 is not the recorded one".to_owned()),
        }
    }
}
