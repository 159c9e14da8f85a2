//! Names the parts of a binary as files, and lists or extracts them.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use cubin::raw::Cubin;
use fatbin::{Arch, Features, Image, Kind, printable};

use super::{Job, tell};
use crate::binaries::{Output, Stop, cannot_write};
use crate::files;

/// `NAME_MAX`
const MOST_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Elf,
    Ptx,
    /// The code of one function.
    Text,
}

/// One part, with the name that NVIDIA's tool gives it.
struct Entry<'a> {
    part: Part,
    /// From 1, among the parts of its kind.
    number: usize,
    stem: String,
    ending: String,
    image: &'a Image<'a>,
    code: Option<&'a [u8]>,
}

impl Entry<'_> {
    fn name(&self) -> String {
        format!("{}.{}", self.stem, self.ending)
    }

    fn line(&self, name: &str) -> String {
        match self.part {
            Part::Elf => format!("ELF file {:4}: {name}", self.number),
            Part::Ptx => format!("PTX file {:4}: {name}", self.number),
            Part::Text => format!("SASS text section {} : {name}", self.number),
        }
    }

    /// A name that no earlier entry took and that the system allows.
    fn free_name(&self, taken: &mut HashSet<String>) -> String {
        let (mut stem, mut ending) = (self.stem.clone(), self.ending.clone());
        let mut name = self.name();
        while name.len() > MOST_NAME_BYTES || !taken.insert(name.clone()) {
            ending = format!("{}.{ending}", self.number);
            let room = MOST_NAME_BYTES.saturating_sub(ending.len() + 1);
            stem.truncate((0..=room).rfind(|&at| stem.is_char_boundary(at)).unwrap_or(0));
            name = format!("{stem}.{ending}");
        }
        name
    }
}

pub fn list(job: &Job, out: &mut Output) -> Result<(), Stop> {
    let parts = &job.request.list;
    walk(job, parts, out, |entry, out| Ok(writeln!(out, "{}", entry.line(&entry.name()))?))?
        .report_missing(job, parts);
    Ok(())
}

pub fn extract(job: &Job, out: &mut Output) -> Result<(), Stop> {
    let wanted = &job.request.extract;
    let parts: Vec<Part> = wanted.iter().map(|&(part, _)| part).collect();
    let is_wanted = |entry: &Entry| {
        let mut pieces = wanted.iter().filter(|(part, _)| *part == entry.part);
        pieces.any(|(_, piece)| piece == "all" || entry.name().contains(piece))
    };
    let with_contents = |entry: &Entry, take: &dyn Fn(&[u8]) -> Result<(), String>| match entry.code
    {
        Some(code) => take(code),
        None => take(&entry.image.contents().map_err(|error| job.file.blame(error))?),
    };
    // A damaged image must be found before the first file is written.
    walk(job, &parts, &mut io::sink(), |entry, _| {
        Ok(if is_wanted(entry) { with_contents(entry, &|_| Ok(())) } else { Ok(()) }?)
    })?;

    // The files are the result, so they are all written even if nobody reads the messages.
    let (mut messages, mut taken) = (Vec::new(), HashSet::new());
    let counts = walk(job, &parts, &mut messages, |entry, out| {
        if !is_wanted(entry) {
            return Ok(());
        }
        let name = entry.free_name(&mut taken);
        let path = Path::new(&name);
        with_contents(entry, &|bytes| {
            files::write_not_through_link(path, bytes).map_err(|error| cannot_write(path, &error))
        })?;
        Ok(if entry.part == Part::Ptx {
            let Entry { number, image: &Image { arch, options, .. }, .. } = *entry;
            let options = printable(options);
            writeln!(
                out,
                "Extracting PTX file and ptxas options {number:4}: {name} -arch={arch} {options}"
            )
        } else {
            writeln!(out, "Extracting {}", entry.line(&name))
        }?)
    })?;
    counts.report_missing(job, &parts);
    Ok(out.write_all(&messages)?)
}

/// How many of each [`Part`] there are.
#[derive(Default)]
struct Counts([usize; 3]);

impl Counts {
    fn next(&mut self, part: Part) -> usize {
        self.0[part as usize] += 1;
        self.0[part as usize]
    }

    fn report_missing(&self, job: &Job, parts: &[Part]) {
        for (part, kind) in [(Part::Elf, "ELF"), (Part::Ptx, "PTX")] {
            if parts.contains(&part) && self.0[part as usize] == 0 {
                let from = format!("from '{}'. You may try with -all option.", job.full_path);
                tell("info", &format!("No {kind} file found to extract {from}"));
            }
        }
    }
}

fn walk<W: Write>(
    job: &Job,
    parts: &[Part],
    out: &mut W,
    mut visit: impl FnMut(&Entry, &mut W) -> Result<(), Stop>,
) -> Result<Counts, Stop> {
    let file_name = job.file.path.file_name().unwrap_or_default();
    let file_stem = stem(&printable(file_name.as_encoded_bytes())).to_owned();
    let mut counts = Counts::default();
    job.each_image(out, |image, out| {
        let (part, arch, extension) = match (image.kind, image.arch.features) {
            (Kind::Ptx, _) => (Part::Ptx, image.arch, "ptx"),
            (Kind::Cubin, Features::Family) => {
                (Part::Elf, Arch { features: Features::Portable, ..image.arch }, "cubin")
            }
            (Kind::Cubin, _) => (Part::Elf, image.arch, "cubin"),
            _ => return Ok(()),
        };
        let own_stem = match printable(image.name) {
            _ if job.is_bare() => Some(file_stem.clone()),
            sources if sources.is_empty() => None,
            sources => Some(sources.split_whitespace().map(stem).collect::<Vec<_>>().join("-")),
        };
        if parts.contains(&part) {
            let number = counts.next(part);
            let stem = own_stem.clone().unwrap_or_else(|| format!("{file_stem}.{number}"));
            let ending = format!("{arch}.{extension}");
            visit(&Entry { part, number, stem, ending, image, code: None }, out)?;
        }
        if part == Part::Elf && parts.contains(&Part::Text) {
            let contents = image.contents().map_err(|error| job.file.blame(error))?;
            let cubin = Cubin::parse(&contents).map_err(|error| job.blame(image, error))?;
            for section in cubin.code() {
                let function = section.name.trim_start_matches(".text.").replace('/', "_");
                let stem = format!("{}-{function}", own_stem.as_deref().unwrap_or("x"));
                let stem = stem.trim_start_matches('-').to_owned();
                let (number, ending) = (counts.next(Part::Text), format!("{arch}.elf.bin"));
                let code = Some(section.data);
                visit(&Entry { part: Part::Text, number, stem, ending, image, code }, out)?;
            }
        }
        Ok(())
    })?;
    Ok(counts)
}

/// A path without its folders and its extension. So no name from a file leads out of the folder.
fn stem(path: &str) -> &str {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}
