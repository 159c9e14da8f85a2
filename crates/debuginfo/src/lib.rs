//! Internal to warpsmith: the debug sections of a cubin, as NVIDIA's tools read them.
//!
//! Every instruction carries its *origin*, the byte offset of the PTX statement that it came from.
//! A [`SourceMap`] turns that into a line of the PTX and a line of the program behind the PTX, and
//! [`sections`] writes a table of each. Nothing here depends on a file or on the time.
//!
//! The encoding is by hand, since NVIDIA's line programs have an opcode and a header field of
//! their own for inlining.

mod encode;
mod frames;
mod line_program;
mod lines;
mod source_map;
mod units;

use cubin::DebugSection;

pub use source_map::SourceMap;

const FNV_BASIS: u32 = 0x811c_9dc5;
const FNV_PRIME: u32 = 0x0100_0193;

/// A kernel or a function. Routines come in the cubin's order: kernels, then functions.
#[derive(Clone, Copy, Debug)]
pub struct Routine<'a> {
    pub name: &'a str,
    pub is_kernel: bool,
    /// The origin of its declaration.
    pub start: u32,
    /// The size of its code, padding included.
    pub bytes: u32,
    /// Each code offset at which the origin changes, with the new origin; 0 stands for none.
    pub origins: &'a [(u32, u32)],
}

/// The line tables, and with `for_debugger` the entries through which a debugger finds them.
pub fn sections(
    map: &SourceMap,
    routines: &[Routine],
    for_debugger: bool,
    is_object: bool,
) -> Vec<DebugSection> {
    let mut sections = vec![frames::kernel_frames(routines), lines::source_table(map, routines)];
    if !map.names.is_empty() {
        sections.push(encode::section(".debug_str", map.names.clone()));
    }
    let mut text = lines::ptx_text(map);
    if is_object {
        // A linker joins the sections of one name, which would shift the lines of this one.
        let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(FNV_PRIME);
        text.name += &format!(".{}", text.bytes.iter().fold(FNV_BASIS, mix));
    }
    sections.extend([lines::ptx_table(map, routines, is_object.then_some(&text.name)), text]);
    if for_debugger && !map.files.is_empty() {
        sections.extend(units::describe(map, routines));
    }
    sections
}
