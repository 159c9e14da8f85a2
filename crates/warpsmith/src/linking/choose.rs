//! Finds the modules in the inputs, and takes one image of each.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use cubin::raw::Cubin;
use fatbin::{Binary, Fatbin, Features, Format, Image, Kind, Verdict, printable};

use super::{Dialect, Input};
use crate::{Arch, Error, ErrorKind, ImageKind};

/// The one member of libcudadevrt.a. Every program names it, and few need it.
const DEVICE_RUNTIME: &[u8] = b"cuda_device_runtime.o";
/// How NVIDIA's LTO IR begins, and LLVM's bitcode.
const LTO_STARTS: [&[u8]; 2] = [b"\xed\x43\x4e\x7f", b"BC\xc0\xde"];
const DEVICE_EXTENSIONS: [&str; 5] = [".cubin", ".ptx", ".fatbin", ".ltoir", ".nvvm"];
const NO_LTO: &str =
    "warpsmith links only PTX and cubins; build it without -dlto, or with PTX beside the IR";

/// Which image of one module was taken, and why. It displays as a line for each image.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The input's name, and after a colon that of the member of an archive.
    pub input: String,
    /// In the order of the file. A bare cubin or PTX file has one.
    pub images: Vec<Candidate>,
}

/// An image that a module offers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// What it holds.
    pub kind: ImageKind,
    /// What it was made for.
    pub arch: Arch,
    /// Whether it is the one.
    pub is_taken: bool,
    /// Why or why not, for people to read.
    pub reason: &'static str,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.images.iter().try_for_each(|Candidate { kind, arch, reason, .. }| {
            writeln!(f, "{}: the {arch} {kind} {reason}", self.input)
        })
    }
}

/// Device code that one run of a compiler made, in one or more forms.
pub struct Module<'a> {
    /// An index into the inputs.
    pub input: usize,
    pub id: Option<&'a [u8]>,
    pub is_optional: bool,
    pub choice: Choice,
    pub code: Option<Code<'a>>,
    images: Vec<Image<'a>>,
}

/// The image that was taken, unpacked.
pub struct Code<'a> {
    pub form: Form,
    pub bytes: Cow<'a, [u8]>,
    /// What a fatbin stores for compiling its PTX.
    pub options: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Ptx,
    Object,
    Finished,
    /// Finished, with no kernel or variable: nvcc adds one such to every program.
    Empty,
}

fn refusal(name: &str, why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Input, format!("Cannot use '{name}': {why}"))
}

fn open<'a>(input: &'a Input, dialect: Dialect) -> Result<Option<Binary<'a>>, Error> {
    let bytes = input.contents();
    // nvcc gives nvlink all that the host's linker gets, scripts and bitcode included.
    let may_be_other = dialect == Dialect::Nvlink
        && !DEVICE_EXTENSIONS.iter().any(|ending| input.name.ends_with(ending))
        && ![&b"\x7fELF"[..], b"!<"].iter().any(|start| bytes.starts_with(start));
    match fatbin::find(bytes) {
        Ok(binary) => Ok(Some(binary)),
        Err(_) if may_be_other => Ok(None),
        Err(_) if LTO_STARTS.iter().any(|start| bytes.starts_with(start)) => {
            Err(refusal(&input.name, format!("it is LTO IR, and {NO_LTO}")))
        }
        Err(why) => Err(refusal(&input.name, why)),
    }
}

/// The modules that are still to be linked, with no image taken yet.
pub fn modules<'a>(inputs: &'a [Input], dialect: Dialect) -> Result<Vec<Module<'a>>, Error> {
    let binaries =
        inputs.iter().map(|input| open(input, dialect)).collect::<Result<Vec<_>, _>>()?;
    let linked = binaries.iter().flatten().flat_map(|binary| &binary.linked_modules);
    let (linked, mut seen, mut modules) =
        (HashSet::<_>::from_iter(linked.copied()), HashSet::new(), Vec::new());
    for (input, binary) in binaries.into_iter().enumerate() {
        let Some(Binary { format, fatbins, members, .. }) = binary else { continue };
        let has_host_code = matches!(format, Format::Host | Format::Archive);
        for Fatbin { images, member, is_relocatable, is_linker_input, module_id: id } in fatbins {
            let member = member.map(|index| members[index]);
            let is_optional = member == Some(DEVICE_RUNTIME);
            // The host's linker, too, takes a member only once.
            let is_repeated = id.is_some_and(|id| !seen.insert(id)) && member.is_some();
            let is_linked = id.map_or(is_linker_input, |id| linked.contains(id) && !is_optional);
            let registers_itself = has_host_code && !is_relocatable && dialect == Dialect::Nvlink;
            if !(is_repeated || is_linked || registers_itself) {
                let name = &inputs[input].name;
                let name =
                    member.map_or_else(|| name.clone(), |it| format!("{name}:{}", printable(it)));
                let choice = Choice { input: name, images: Vec::new() };
                modules.push(Module { input, id, is_optional, choice, code: None, images });
            }
        }
    }
    if modules.iter().all(|module| module.is_optional) {
        modules.clear();
    }
    Ok(modules)
}

impl Module<'_> {
    pub fn name(&self) -> &str {
        &self.choice.input
    }

    pub fn form(&self) -> Option<Form> {
        self.code.as_ref().map(|code| code.form)
    }

    /// Takes the image that the driver would, or with `needs_ptx` the best PTX.
    pub fn choose(&mut self, target: Arch, needs_ptx: bool) -> Result<(), Error> {
        let target = target.for_images();
        let objection = |image: &Image, is_strict: bool| match image.kind {
            Kind::Lto => Some("is of no use to warpsmith"),
            Kind::Cubin if needs_ptx => Some("is finished code, which cannot be linked"),
            _ if is_strict && image.arch.features == Features::Exact => {
                Some("is for a target that was not asked for")
            }
            _ => None,
        };
        let judge = |is_strict| {
            let kind = |image| objection(image, is_strict).map_or(image.kind, |_| Kind::Lto);
            let verdicts =
                fatbin::verdicts(self.images.iter().map(|it| (kind(it), it.arch)), target.number);
            (verdicts.iter().position(|&verdict| verdict == Verdict::Taken), verdicts, is_strict)
        };
        let (taken, verdicts, is_strict) = match judge(target.features != Features::Exact) {
            (None, _, true) => judge(false),
            judged => judged,
        };
        let candidate = |(image, verdict): (&Image, Verdict)| Candidate {
            kind: ImageKind::of(image.kind),
            arch: Arch::of_image(image.arch),
            is_taken: verdict == Verdict::Taken,
            reason: objection(image, is_strict).unwrap_or(match (verdict, image.kind) {
                (Verdict::Taken, Kind::Ptx) => "is compiled, as the best that suits the target",
                (Verdict::Taken, _) => "is taken, as the best that suits the target",
                _ => verdict.reason(),
            }),
        };
        self.choice.images = self.images.iter().zip(verdicts).map(candidate).collect();
        self.code = taken
            .map(|at| unpack(&self.images[at]))
            .transpose()
            .map_err(|why| refusal(self.name(), why))?;
        Ok(())
    }

    /// Whether the only image for `target` is one for link-time optimisation.
    pub fn needs_lto(&self, target: Arch) -> bool {
        let suits = |image: &Image| image.arch.number <= target.for_images().number;
        self.code.is_none() && self.images.iter().any(|it| it.kind == Kind::Lto && suits(it))
    }

    /// Says that no image suits `target`.
    pub fn lack(&self, target: Arch) -> Error {
        let why = match self.needs_lto(target) {
            true => format!("for {target} it has only LTO IR, and {NO_LTO}"),
            false => format!("it has no code for {target} that will do"),
        };
        let mut error = refusal(self.name(), why);
        error.diagnostics[0].note = Some(self.choice.to_string());
        error
    }
}

fn unpack<'a>(image: &Image<'a>) -> Result<Code<'a>, fatbin::Error> {
    let bytes = image.contents()?;
    let form = match image.kind {
        Kind::Ptx => Form::Ptx,
        _ if cubin::raw::is_object(&bytes) => Form::Object,
        _ => {
            let cubin = Cubin::parse(&bytes).map_err(|why| image.blame(why))?;
            let has_data =
                cubin.symbols.iter().any(|symbol| symbol.section != 0 && symbol.size > 0);
            if has_data { Form::Finished } else { Form::Empty }
        }
    };
    Ok(Code { form, bytes, options: image.options })
}
