//! A report as one web page that needs no other file.
//!
//! The page is a fixed frame, and JSON that its script sets as text. So nothing from a binary or a
//! source file is ever read as markup.

mod panes;

use cubin::raw::{Cubin, SourceFile};
use fatbin::{Binary, Kind};
use serde::Serialize;

use crate::text::{self, IMAGE_HEADINGS, KERNEL_HEADINGS};
use crate::{Finding, Report};
use panes::{Panes, Reader};

/// More than this makes a page that a browser opens only slowly.
pub const MOST_CODE_BYTES: u64 = 8 << 20;

/// Gives the text of a file that a line table names, if it is to be shown.
pub type Sources<'a> = &'a dyn Fn(&SourceFile) -> Option<Vec<u8>>;

#[derive(Serialize)]
struct Data<'r> {
    headline: String,
    image_headings: &'static str,
    images: Vec<Vec<String>>,
    kernel_headings: &'static str,
    kernels: Vec<KernelData>,
    findings: &'r [Finding],
}

#[derive(Serialize)]
struct KernelData {
    row: Vec<String>,
    registers: u32,
    #[serde(flatten)]
    panes: Panes,
}

/// `report` must be about `binary`.
pub fn html(report: &Report, binary: &Binary, sources: Sources) -> Result<String, String> {
    let code_bytes: u64 = report.compiled().map(|(_, _, code)| code.bytes).sum();
    if code_bytes > MOST_CODE_BYTES {
        let [has, most] = [code_bytes, MOST_CODE_BYTES].map(crate::table::size);
        return Err(format!(
            "its kernels have {has} of code, and a page takes {most}; choose with --kernel or --arch"
        ));
    }
    let mut kernels = Vec::new();
    for (module, fatbin) in report.modules.iter().zip(&binary.fatbins) {
        let pairs = module.images.iter().zip(&fatbin.images);
        for (image, stored) in
            pairs.filter(|(it, _)| it.kind == Kind::Cubin && !it.kernels.is_empty())
        {
            let damaged = |error| stored.blame(error).to_string();
            let contents = stored.contents().map_err(|error| error.to_string())?;
            let cubin = Cubin::parse(&contents).map_err(damaged)?;
            // The PTX that is most likely its source: the latest that is not for a later target.
            let ptx =
                fatbin.images.iter().filter(|it| it.kind == Kind::Ptx && it.arch <= image.arch);
            let ptx = ptx.max_by_key(|it| it.arch).map(fatbin::Image::contents).transpose();
            let ptx = ptx.map_err(|error| error.to_string())?.unwrap_or_default();
            let mut reader = Reader::new(&cubin, &ptx, sources).map_err(|why| why.to_string())?;
            for kernel in &image.kernels {
                let Some(code) = &kernel.code else { continue };
                kernels.push(KernelData {
                    row: text::kernel_row(image.arch, kernel.name.demangled.clone(), code),
                    registers: code.registers,
                    panes: reader.panes(&kernel.name.mangled)?,
                });
            }
        }
    }
    kernels.sort_by(|a, b| a.row.last().cmp(&b.row.last()));
    let data = Data {
        headline: text::headline(report),
        image_headings: IMAGE_HEADINGS,
        images: text::image_rows(report),
        kernel_headings: KERNEL_HEADINGS,
        kernels,
        findings: &report.findings,
    };
    let json = serde_json::to_string(&data).map_err(|error| error.to_string())?;
    Ok(format!(
        include_str!("frame.html"),
        style = include_str!("style.css"),
        script = include_str!("script.js"),
        data = json.replace('<', "\\u003c"),
    ))
}
