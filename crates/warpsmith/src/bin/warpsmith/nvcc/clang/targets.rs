//! What `-arch`, `-code` and `-gencode` mean to nvcc 13.0.

use std::collections::BTreeSet;
use std::fmt;

use fatbin::{Arch, Features};

use crate::complain;

const KNOWN: [u32; 12] = [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121];
const DEFAULT: u32 = 75;

/// `compute_NN` or `sm_NN`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    Ptx(Arch),
    Cubin(Arch),
}

/// One image of the fatbin, and the architecture for which the C++ is compiled to get it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    pub source: Arch,
    pub code: Code,
}

#[derive(Default)]
pub struct Flags {
    pub arch: Option<String>,
    pub codes: Vec<String>,
    pub gencodes: Vec<String>,
}

impl Code {
    fn parse(name: &str) -> Result<Code, String> {
        if name.starts_with("lto_") {
            return Err(format!("{name:?} is NVVM IR, which only NVIDIA's front end makes"));
        }
        let is_known = |arch: &Arch| {
            let earliest = match arch.features {
                Features::Portable => DEFAULT,
                Features::Exact => 90,
                Features::Family => 100,
            };
            KNOWN.contains(&arch.number) && arch.number >= earliest
        };
        let codes = Arch::parse(name).filter(is_known).map(|it| [Code::Ptx(it), Code::Cubin(it)]);
        let code = codes.into_iter().flatten().find(|code| code.to_string() == name);
        code.ok_or(format!("Unsupported gpu architecture '{}'", name.escape_debug()))
    }

    pub fn arch(self) -> Arch {
        let (Code::Ptx(arch) | Code::Cubin(arch)) = self;
        arch
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Code::Ptx(arch) => write!(f, "compute_{}{}", arch.number, arch.suffix()),
            Code::Cubin(arch) => arch.fmt(f),
        }
    }
}

impl Image {
    fn ptx(source: Arch) -> Image {
        Image { source, code: Code::Ptx(source) }
    }

    fn cubin(source: Arch) -> Image {
        Image { source, code: Code::Cubin(source) }
    }

    fn named(arch: &str, name: &str) -> Result<Image, String> {
        let Code::Ptx(source) = Code::parse(arch)? else {
            return Err(format!(
                "Value of -arch option ('{arch}') must be a virtual code architecture"
            ));
        };
        let code = Code::parse(name)?;
        let target = code.arch();
        let is_compatible = match (code, source.features) {
            (Code::Ptx(_), _) | (_, Features::Exact) => target == source,
            (_, Features::Family) => {
                target.major() == source.major() && target.number >= source.number
            }
            (_, Features::Portable) => target.number >= source.number,
        };
        if !is_compatible {
            return Err(format!(
                "Incompatible code generation requested: arch='{arch}', code='{name}'"
            ));
        }
        // Machine code from a family's PTX is for the family too.
        let inherits = source.features == Features::Family && target.features == Features::Portable;
        let family = Code::Cubin(Arch { features: Features::Family, ..target });
        Ok(Image { source, code: if inherits { family } else { code } })
    }
}

fn portable(number: u32) -> Arch {
    Arch { number, features: Features::Portable }
}

impl Flags {
    /// `wants_one` is for `-ptx` and `-cubin`, where `-arch=sm_90a` stands for no second target.
    pub fn images(&self, wants_one: bool) -> Result<BTreeSet<Image>, String> {
        let mut images = BTreeSet::new();
        match (self.arch.as_deref(), &self.codes[..]) {
            (None, []) if self.gencodes.is_empty() => images.extend(default()),
            (None, []) => {}
            (None, _) => return Err("-arch option not specified".to_owned()),
            (Some(arch), []) => images.extend(shorthand(arch, wants_one)?),
            (Some(arch @ ("all" | "all-major" | "native")), _) => {
                return Err(format!("Cannot use '-arch={arch}' with '--gpu-code (-code)'"));
            }
            (Some(arch), codes) => {
                for code in codes {
                    images.insert(Image::named(arch, code)?);
                }
            }
        }
        for text in &self.gencodes {
            images.extend(gencode(text)?);
        }
        require_distinct_families(&images)?;
        Ok(images)
    }
}

fn default() -> Vec<Image> {
    vec![Image::ptx(portable(DEFAULT)), Image::cubin(portable(DEFAULT))]
}

/// What `-arch` alone stands for.
fn shorthand(arch: &str, wants_one: bool) -> Result<Vec<Image>, String> {
    let cubin = |number| Image::cubin(portable(number));
    let majors = || KNOWN.into_iter().filter(|&it| it % 10 == 0 || it == DEFAULT);
    let latest_ptx = majors().next_back().map(|number| Image::ptx(portable(number)));
    Ok(match arch {
        "all" => KNOWN.into_iter().map(cubin).chain(latest_ptx).collect(),
        "all-major" => majors().map(cubin).chain(latest_ptx).collect(),
        "native" => match gpu::architectures().unwrap_or_default() {
            found if found.is_empty() => {
                complain("warpsmith nvcc: -arch=native finds no GPU, so the default is used\n");
                default()
            }
            found => found.into_iter().map(cubin).collect(),
        },
        name => {
            let code = Code::parse(name)?;
            let source = code.arch();
            let mut images = vec![Image { source, code }];
            if !wants_one {
                images.extend([source, portable(source.number)].map(Image::ptx));
            }
            images
        }
    })
}

/// Reads `arch=compute_80,code=sm_80`, where a list of codes is in brackets or quotes.
fn gencode(text: &str) -> Result<Vec<Image>, String> {
    let (mut arch, mut codes, mut rest) = (None, None, text);
    while !rest.is_empty() {
        let malformed = || format!("'{}' is not in 'keyword=value' format", rest.escape_debug());
        let (key, tail) = rest.split_once('=').ok_or_else(malformed)?;
        let (value, tail) = match tail.strip_prefix(['[', '"']) {
            Some(list) => list.split_once([']', '"']).ok_or_else(malformed)?,
            None => tail.split_once(',').unwrap_or((tail, "")),
        };
        match key {
            "arch" => arch = Some(value),
            "code" => codes = Some(value),
            _ => return Err(format!("-gencode takes arch and code, not {key:?}")),
        }
        rest = tail.trim_start_matches(',');
    }
    let missing =
        |what| format!("Option '--generate-code {}', missing {what}", text.escape_debug());
    let arch = arch.ok_or_else(|| missing("architecture"))?;
    codes.ok_or_else(|| missing("code"))?.split(',').map(|code| Image::named(arch, code)).collect()
}

fn require_distinct_families(images: &BTreeSet<Image>) -> Result<(), String> {
    let cubins = |features| {
        let is_shareable =
            |it: &&Image| matches!(it.code, Code::Cubin(arch) if arch.features != Features::Exact);
        let from_such_ptx = images.iter().filter(move |it| it.source.features == features);
        from_such_ptx.filter(is_shareable).map(|it| it.code.arch())
    };
    let has_twin = |arch: &Arch| cubins(Features::Portable).any(|it| it.number == arch.number);
    cubins(Features::Family).find(has_twin).map_or(Ok(()), |arch| {
        Err(format!(
            "The same GPU code (`{arch}`) generated for non family-specific and family-specific GPU arch"
        ))
    })
}
