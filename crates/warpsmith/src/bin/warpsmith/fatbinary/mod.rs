//! `warpsmith fatbinary`: bundles cubins and PTX as NVIDIA's fatbinary does, and reworks bundles.

mod c_file;
pub mod options;

use std::ffi::OsString;

use fatbin::{Format, Image, Input, Kind, Writer};

use crate::binaries::{File, write_file};
use crate::{arguments, complain, print};
use options::{Request, Source};

const FAILURE: i32 = 1;

/// Runs the command, and gives its exit status.
pub fn run(arguments: Vec<OsString>) -> i32 {
    let outcome = Request::parse(arguments).and_then(|request| {
        if request.wants_help {
            Ok(print(&options::help()))
        } else if request.wants_version {
            Ok(print(&arguments::banner("fatbinary", "fat binary constructor")))
        } else {
            create(&request).map(|()| 0)
        }
    });
    outcome.unwrap_or_else(|message| {
        complain(&format!("fatbinary fatal   : {message}\n"));
        FAILURE
    })
}

fn create(request: &Request) -> Result<(), String> {
    if request.create.is_none() && request.embedded.is_none() {
        return Err("No output file; give --create or --embedded-fatbin".to_owned());
    }
    let mut bundle = Bundle { request, writer: Writer::default(), kept: 0, dropped: 0 };
    for path in &request.fatbins {
        bundle.copy(&File::open(path)?)?;
    }
    for source in &request.sources {
        bundle.add(source)?;
    }
    if bundle.kept == 0 && bundle.dropped > 0 {
        return Err(format!("--keep matches none of the {} images", bundle.dropped));
    }
    let bytes = bundle.writer.finish();
    if let Some(path) = &request.embedded {
        write_file(path, c_file::text(&bytes, request).as_bytes())?;
    }
    request.create.as_ref().map_or(Ok(()), |path| write_file(path, &bytes))
}

struct Bundle<'r> {
    request: &'r Request,
    writer: Writer,
    kept: usize,
    dropped: usize,
}

impl Bundle<'_> {
    fn admits(&mut self, kind: Kind, arch: fatbin::Arch) -> bool {
        let keep = &self.request.keep;
        let is_kept = keep.is_empty() || keep.iter().any(|wanted| wanted.matches(kind, arch));
        *(if is_kept { &mut self.kept } else { &mut self.dropped }) += 1;
        is_kept
    }

    fn add(&mut self, &Source { kind, arch, ref path }: &Source) -> Result<(), String> {
        let file = File::open(path)?;
        let request = self.request;
        let options = if kind == Kind::Lto { &request.cicc_options } else { &request.options };
        let input = Input {
            kind,
            arch,
            contents: file.bytes(),
            name: request.ident.as_encoded_bytes(),
            options: options.as_encoded_bytes(),
            is_debug: request.is_debug,
        };
        if self.admits(kind, arch) {
            self.writer.add(input, request.packing(kind)).map_err(|error| file.blame(error))?;
        }
        Ok(())
    }

    fn copy(&mut self, file: &File) -> Result<(), String> {
        let binary = file.device_code()?;
        if matches!(binary.format, Format::Host | Format::Archive) || binary.fatbins.len() > 1 {
            return Err(file.blame("it is not one fatbin, cubin or PTX file"));
        }
        let is_bare = binary.format != Format::Fatbin;
        for image @ &Image { kind, arch, .. } in binary.images() {
            if self.admits(kind, arch) {
                let repacks = is_bare || self.request.names_compression;
                let packing = repacks.then(|| self.request.packing(kind));
                self.writer.copy(image, packing).map_err(|error| file.blame(error))?;
            }
        }
        Ok(())
    }
}
