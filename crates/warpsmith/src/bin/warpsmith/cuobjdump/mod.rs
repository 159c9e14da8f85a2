//! `warpsmith cuobjdump`: the command line and the output of NVIDIA's cuobjdump.

mod attributes;
mod code;
mod dump;
pub mod options;
mod parts;
mod sections;

use std::ffi::OsString;
use std::io::Write;
use std::path::{self, Path};

use fatbin::{Binary, Format, Image, printable};

use crate::binaries::{self, File, Output, Stop, shown};
use crate::{arguments, complain, print};
use options::Request;
use parts::Part;

const FAILURE: i32 = 1;
const NO_DEVICE_CODE: i32 = 255;

/// Runs the command, and gives its exit status.
pub fn run(arguments: Vec<OsString>) -> i32 {
    let outcome = Request::parse(arguments).and_then(|request| match &request.files[..] {
        _ if request.wants_help => Ok(print(&options::help())),
        _ if request.wants_version => {
            Ok(print(&arguments::banner("cuobjdump", "fat binary listing tool")))
        }
        [path] => binaries::with_output(|out| show(&request, path, out)),
        files => Err(format!("Expected one input file, not {}; see --help", files.len())),
    });
    outcome.unwrap_or_else(|message| {
        tell("fatal", &message);
        FAILURE
    })
}

fn tell(severity: &str, message: &str) {
    complain(&format!("cuobjdump {severity:<8}: {message}\n"));
}

fn show(request: &Request, path: &Path, out: &mut Output) -> Result<i32, Stop> {
    let file = File::open(path)?;
    let mut binary = file.device_code()?;
    if !request.includes_linked_inputs {
        binary.fatbins.retain(|fatbin| !fatbin.is_linker_input);
    }
    let full_path = shown(&path::absolute(path).unwrap_or_else(|_| path.to_owned()));
    let job = Job { request, file: &file, full_path, binary };
    if job.binary.fatbins.is_empty() {
        tell("info", &format!("File '{}' does not contain device code", job.full_path));
        return Ok(NO_DEVICE_CODE);
    }
    if !request.extract.is_empty() {
        parts::extract(&job, out)?;
    } else if !request.list.is_empty() {
        parts::list(&job, out)?;
    } else {
        dump::all(&job, out)?;
    }
    Ok(0)
}

struct Job<'a> {
    request: &'a Request,
    file: &'a File<'a>,
    full_path: String,
    binary: Binary<'a>,
}

impl Job<'_> {
    /// Visits the images of the architecture asked for, under the names of an archive's members.
    fn each_image<W: Write>(
        &self,
        out: &mut W,
        mut visit: impl FnMut(&Image, &mut W) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let is_wanted = |image: &&Image| {
            self.is_bare() || self.request.arch.is_none_or(|arch| arch.number == image.arch.number)
        };
        let mut fatbins = self.binary.fatbins.iter().peekable();
        let members = self.binary.members.len();
        for member in (0..members).map(Some).chain([None]) {
            if let Some(index) = member {
                let name = printable(self.binary.members[index]);
                writeln!(out, "\nmember {}:{name}:", self.full_path)?;
            }
            while let Some(fatbin) = fatbins.next_if(|fatbin| fatbin.member == member) {
                fatbin.images.iter().filter(is_wanted).try_for_each(|image| visit(image, out))?;
            }
        }
        Ok(())
    }

    /// Whether the file is itself one image.
    fn is_bare(&self) -> bool {
        matches!(self.binary.format, Format::Cubin | Format::Ptx)
    }

    /// Names the image that holds a damaged cubin.
    fn blame(&self, image: &Image, error: cubin::Error) -> String {
        self.file.blame(image.blame(error))
    }
}
