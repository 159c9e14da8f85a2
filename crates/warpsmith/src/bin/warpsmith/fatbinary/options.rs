//! The options of fatbinary.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use fatbin::{Arch, Kind, Packing};

use crate::arguments::{self, Spec, table};
use crate::complain;

const BALANCED: Packing = Packing::Zstd { level: 3 };
const SMALLEST: Packing = Packing::Zstd { level: 15 };

/// What a command line asks for.
#[derive(Default)]
pub struct Request {
    pub wants_help: bool,
    pub wants_version: bool,
    pub create: Option<PathBuf>,
    pub embedded: Option<PathBuf>,
    pub sources: Vec<Source>,
    /// Files whose images are taken over.
    pub fatbins: Vec<PathBuf>,
    /// Empty keeps all.
    pub keep: Vec<Wanted>,
    pub ident: OsString,
    pub options: OsString,
    pub cicc_options: OsString,
    pub is_debug: bool,
    pub is_relocatable: bool,
    pub is_linked: bool,
    pub avoids_asm: bool,
    /// Whether any option speaks of compression.
    pub names_compression: bool,
    method: Option<Packing>,
    compresses_all: bool,
    compresses_none: bool,
}

pub struct Source {
    pub kind: Kind,
    pub arch: Arch,
    pub path: PathBuf,
}

/// An entry of `--keep`. Without an architecture, it stands for all of its kind.
pub struct Wanted(Kind, Option<Arch>);

#[derive(Clone, Copy)]
enum Action {
    Help,
    Version,
    Create,
    Embed,
    Image,
    Keep,
    Compress,
    CompressAll,
    CompressMode,
    Ident,
    Options,
    CiccOptions,
    Debug,
    Relocatable,
    Linked,
    NoAsm,
    NoEffect,
    Lacking,
}

const TABLE: &[Spec<Action>] = table! {
    "create" "create" "FILE" "Write the fatbin." => Action::Create;
    "embedded-fatbin" "fatbin" "FILE" "Write the C file that embeds it in a host object." => Action::Embed;
    "image3" "image3" "kind=elf|ptx|nvvm,sm=ARCH,file=FILE..." "Add an image." => Action::Image;
    "image" "im" "profile=sm_NN|compute_NN,file=FILE..." "Add an image, as clang names it." => Action::Image;
    "keep" "keep" "sm_NN|compute_NN|lto_NN|elf|ptx|nvvm,..." "Leave out all other images. Only in warpsmith." => Action::Keep;
    "compress" "compress" "true|false" "Compress PTX, and debug and relocatable cubins. Default: true." => Action::Compress;
    "compress-all" "compress-all" "" "Compress every image." => Action::CompressAll;
    "compress-mode" "compress-mode" "default|balance|size|speed|none" "speed is LZ4, the others zstd; size implies --compress-all." => Action::CompressMode;
    "ident" "ident" "NAME" "The source file's name, stored with each image." => Action::Ident;
    "cmdline" "cmdline" "OPTIONS" "The ptxas options with which the driver compiles the PTX." => Action::Options;
    "cicc-cmdline" "cicc-cmdline" "OPTIONS" "The options stored with LTO IR." => Action::CiccOptions;
    "debug" "g" "" "Mark the images as debug builds." => Action::Debug;
    "device-c" "c" "" "The code is relocatable." => Action::Relocatable;
    "link" "link" "" "The code comes from the device linker." => Action::Linked;
    "no-asm" "no-asm" "" "Put an array in the C file, not assembly." => Action::NoAsm;
    "64" "64" "" "Accepted; all images have 64-bit addresses." => Action::NoEffect;
    "cuda" "cuda" "" "Accepted, for older callers." => Action::NoEffect;
    "32" "32" "" "Not supported." => Action::Lacking;
    "image2" "image2" "SPEC..." "Not supported." => Action::Lacking;
    "options-file" "optf" "FILE,..." "Read more options from files." => Action::NoEffect;
    "help" "h" "" "Print this text." => Action::Help;
    "version" "V" "" "Print the version." => Action::Version;
};

pub fn names() -> impl Iterator<Item = clap::Arg> {
    TABLE.iter().map(arguments::completion)
}

pub fn help() -> String {
    let options: String = TABLE.iter().map(arguments::describe).collect();
    format!(
        "Usage: fatbinary [options] [FILE...]\n\n\
         Bundles cubins and PTX into a fatbin. Each FILE is a fatbin, a cubin or PTX, whose\n\
         images are added as well.\n\nOptions:\n{options}\nExamples:\n  \
         warpsmith fatbinary --create=k.fatbin k.cubin k.ptx\n  \
         warpsmith fatbinary --create=small.fatbin --keep=sm_90,ptx --compress-mode=size k.fatbin\n"
    )
}

impl Request {
    pub fn parse(arguments: Vec<OsString>) -> Result<Request, String> {
        let wants_help = arguments.is_empty();
        let parsed = arguments::parse(TABLE, arguments)?;
        parsed.warnings.iter().for_each(|text| complain(&format!("fatbinary warning : {text}\n")));
        let fatbins = parsed.inputs.into_iter().map(PathBuf::from).collect();
        let mut request = Request { wants_help, fatbins, ..Request::default() };
        for (spec, value) in parsed.options {
            request.apply(spec, value)?;
        }
        Ok(request)
    }

    fn apply(&mut self, spec: &Spec<Action>, value: OsString) -> Result<(), String> {
        let text = value.to_string_lossy().into_owned();
        let undefined = |text: &str| arguments::undefined(spec, text);
        self.names_compression |= spec.long.starts_with("compress");
        match spec.action {
            Action::Help => self.wants_help = true,
            Action::Version => self.wants_version = true,
            Action::Create => self.create = Some(value.into()),
            Action::Embed => self.embedded = Some(value.into()),
            Action::Image => self.sources.push(Source::parse(&value, spec.long)?),
            Action::Keep => {
                for word in text.split(',') {
                    self.keep.push(Wanted::parse(word).ok_or_else(|| undefined(word))?);
                }
            }
            Action::Compress => {
                self.compresses_none = !text.parse::<bool>().map_err(|_| undefined(&text))?;
            }
            Action::CompressAll => self.compresses_all = true,
            Action::CompressMode => {
                self.method = Some(match text.as_str() {
                    "default" | "balance" => BALANCED,
                    "size" => SMALLEST,
                    "speed" => Packing::Lz4,
                    "none" => Packing::Plain,
                    _ => return Err(undefined(&text)),
                });
            }
            Action::Ident => self.ident = value,
            Action::Options => self.options = value,
            Action::CiccOptions => self.cicc_options = value,
            Action::Debug => self.is_debug = true,
            Action::Relocatable => self.is_relocatable = true,
            Action::Linked => self.is_linked = true,
            Action::NoAsm => self.avoids_asm = true,
            Action::NoEffect => {}
            Action::Lacking => return Err(format!("Option '--{}' is not supported", spec.long)),
        }
        Ok(())
    }

    /// A finished cubin is stored plain by default, so that the driver can load it where it lies.
    pub fn packing(&self, kind: Kind) -> Packing {
        let method = self.method.unwrap_or(BALANCED);
        let packs_cubins =
            self.compresses_all || self.is_debug || self.is_relocatable || method == SMALLEST;
        let is_packed = !self.compresses_none && (kind != Kind::Cubin || packs_cubins);
        if is_packed { method } else { Packing::Plain }
    }
}

/// Reads `sm_90`, `compute_90` or `lto_90`.
fn profile(text: &str) -> Option<(Kind, Arch)> {
    let kind = match text.split_once('_')?.0 {
        "sm" => Kind::Cubin,
        "compute" => Kind::Ptx,
        "lto" => Kind::Lto,
        _ => return None,
    };
    Some((kind, Arch::parse(text)?))
}

impl Source {
    fn parse(spec: &OsStr, option: &str) -> Result<Source, String> {
        let spec = spec.to_str().ok_or(format!("The value of {option} is not UTF-8"))?;
        let (mut kind, mut arch, mut path) = (None, None, None::<String>);
        for field in spec.split(',') {
            match (field.split_once('='), &mut path) {
                (Some(("kind", name)), _) => kind = Kind::named(name),
                (Some(("sm", name)), _) => arch = Arch::parse(name),
                (Some(("profile", name)), _) => (kind, arch) = profile(name).unzip(),
                (Some(("file", name)), None) => path = Some(name.to_owned()),
                // A path may have commas.
                (_, Some(path)) => path.extend([",", field]),
                _ => return Err(format!("Unknown keyword '{}' in {option}", field.escape_debug())),
            }
        }
        Ok(Source {
            kind: kind.ok_or(format!("Missing or unknown kind in {option}"))?,
            arch: arch.ok_or(format!("Missing or unknown sm in {option}"))?,
            path: path.ok_or(format!("Missing file in {option}"))?.into(),
        })
    }
}

impl Wanted {
    fn parse(word: &str) -> Option<Wanted> {
        let one = profile(word).map(|(kind, arch)| Wanted(kind, Some(arch)));
        one.or(Kind::named(word).map(|kind| Wanted(kind, None)))
    }

    pub fn matches(&self, kind: Kind, arch: Arch) -> bool {
        self.0 == kind && self.1.is_none_or(|wanted| wanted.includes(arch))
    }
}
