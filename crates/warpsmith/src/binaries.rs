//! Reads and writes fatbins, and shows machine code.

use std::borrow::Cow;
use std::fmt;

use cubin::raw::Cubin;
use fatbin::{Kind, Packing};
use listing::Listing;

use crate::{Arch, Error, ErrorKind};

const ZSTD_LEVEL: i32 = 3;

/// What an [`Image`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImageKind {
    /// Machine code.
    Cubin,
    /// PTX.
    Ptx,
    /// NVVM IR, for link-time optimisation.
    Lto,
    /// Something else.
    Unknown,
}

impl ImageKind {
    pub(crate) fn of(kind: Kind) -> Self {
        match kind {
            Kind::Cubin => Self::Cubin,
            Kind::Ptx => Self::Ptx,
            Kind::Lto => Self::Lto,
            Kind::Other(_) => Self::Unknown,
        }
    }
}

impl fmt::Display for ImageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cubin => "cubin",
            Self::Ptx => "PTX",
            Self::Lto => "LTO IR",
            Self::Unknown => "image",
        })
    }
}

/// One form of a module's code, as it lies in a file.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a>(fatbin::Image<'a>);

impl<'a> Image<'a> {
    /// What it holds.
    pub fn kind(&self) -> ImageKind {
        ImageKind::of(self.0.kind)
    }

    /// What it was made for.
    pub fn arch(&self) -> Arch {
        Arch::of_image(self.0.arch)
    }

    /// Its bytes, unpacked.
    ///
    /// # Errors
    /// If they are damaged, or obfuscated as LTO IR is.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>, Error> {
        self.0.contents().map_err(bad_input)
    }
}

/// How [`write_fatbin`] stores images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// As they are.
    None,
    /// Fastest to unpack.
    Lz4,
    /// Smallest.
    Zstd,
}

fn bad_input(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Input, why.to_string())
}

/// The images of each fatbin in a file of any kind. A bare cubin or PTX file counts as one image.
///
/// # Errors
/// If the file is damaged, or of no kind that holds device code.
pub fn read_fatbins(file: &[u8]) -> Result<Vec<Vec<Image<'_>>>, Error> {
    let fatbins = fatbin::find(file).map_err(bad_input)?.fatbins.into_iter();
    Ok(fatbins.map(|fatbin| fatbin.images.into_iter().map(Image).collect()).collect())
}

/// Bundles forms of one module: cubins, PTX, and the images of other fatbins.
///
/// ```
/// use warpsmith::{Compression, ImageKind};
///
/// let ptx = ".version 8.0 .target sm_80 .address_size 64 .visible .entry nothing() { ret; }";
/// let cubin = warpsmith::compile(ptx, &Default::default())?.cubin;
/// let fatbin = warpsmith::write_fatbin(&[&cubin, ptx.as_bytes()], Compression::Zstd)?;
///
/// let images = &warpsmith::read_fatbins(&fatbin)?[0];
/// assert_eq!((images[1].kind(), images[1].arch().to_string()), (ImageKind::Ptx, "sm_80".into()));
/// assert!(warpsmith::disassemble(&images[0].contents()?)?.contains("EXIT"));
/// # Ok::<(), warpsmith::Error>(())
/// ```
///
/// # Errors
/// If a file is damaged or of another kind.
pub fn write_fatbin(files: &[&[u8]], compression: Compression) -> Result<Vec<u8>, Error> {
    let packing = match compression {
        Compression::None => Packing::Plain,
        Compression::Lz4 => Packing::Lz4,
        Compression::Zstd => Packing::Zstd { level: ZSTD_LEVEL },
    };
    let mut writer = fatbin::Writer::default();
    for (index, file) in files.iter().enumerate() {
        let blame = |why| bad_input(format!("file {index}: {why}"));
        match &fatbin::find(file).map_err(blame)?.fatbins[..] {
            [only] => only
                .images
                .iter()
                .try_for_each(|it| writer.copy(it, Some(packing)))
                .map_err(blame)?,
            all => {
                return Err(bad_input(format!(
                    "file {index} holds {} modules, not one",
                    all.len()
                )));
            }
        }
    }
    Ok(writer.finish())
}

/// The machine code of a cubin, as `nvdisasm -c` prints it.
///
/// # Errors
/// If the cubin is damaged, or for a GPU whose instructions warpsmith does not know.
pub fn disassemble(cubin: &[u8]) -> Result<String, Error> {
    let cubin = Cubin::parse(cubin).map_err(bad_input)?;
    let (options, mut text) =
        (listing::Options { only_code: true, ..Default::default() }, Vec::new());
    Listing::new(&cubin, &options).map_err(bad_input)?.write(&mut text).map_err(bad_input)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}
