//! The two line tables, from code to the source and from code to the PTX, and the PTX's text.
//!
//! Code with no line of its own, such as a copy between registers, goes with the code before it.

use std::collections::HashMap;

use cubin::DebugSection;

use crate::Routine;
use crate::encode::{Encode, section};
use crate::line_program::{Context, Row, Sequence, table};
use crate::source_map::{PlaceId, SourceMap};

/// The offsets at which `locate` gives something new. The first is 0, where the routine starts.
fn changes<T: Copy + PartialEq>(
    routine: &Routine,
    locate: impl Fn(u32) -> Option<T>,
) -> Vec<(u32, T)> {
    // The first instruction stands for the declaration, whatever it does.
    let later = routine.origins.iter().copied().filter(|&(_, origin)| origin != 0);
    let origins = [(0, routine.start)].into_iter().chain(later);
    let mut changes: Vec<(u32, T)> =
        origins.filter_map(|(offset, origin)| Some((offset, locate(origin)?))).collect();
    changes.dedup_by_key(|&mut (_, place)| place);
    changes
}

fn write_files(out: &mut DebugSection, map: &SourceMap) {
    let (mut folders, mut entries) = (HashMap::new(), section("", Vec::new()));
    for file in &map.files {
        let separator = file.path.iter().rposition(|byte| b"/\\".contains(byte));
        // An empty name would end its list.
        let (folder, name) = match separator.filter(|&at| at > 0 && at + 1 < file.path.len()) {
            Some(at) => {
                let (folder, next) = (&file.path[..at], folders.len() as u64 + 1);
                let number = folders.entry(folder).or_insert_with(|| {
                    out.string(nonempty(folder));
                    next
                });
                (*number, &file.path[at + 1..])
            }
            None => (0, file.path),
        };
        entries.string(nonempty(name));
        [folder, file.timestamp, file.size].into_iter().for_each(|field| entries.unsigned(field));
    }
    for part in [&[0], &entries.bytes[..], &[0]] {
        out.raw(part);
    }
    if !map.names.is_empty() {
        out.start_of(".debug_str");
    }
}

fn nonempty(name: &[u8]) -> &[u8] {
    if name.iter().all(|&byte| byte == 0) { b"?" } else { name }
}

/// Adds a row for `place`, after rows for those of its callers that have none yet.
fn add_rows(
    sequence: &mut Sequence,
    map: &SourceMap,
    call_rows: &mut HashMap<PlaceId, u32>,
    (offset, place): (u32, PlaceId),
) {
    let caller = |&id: &PlaceId| map[id].caller.filter(|caller| !call_rows.contains_key(caller));
    let unwritten: Vec<PlaceId> = std::iter::successors(Some(place), caller).collect();
    for id in unwritten.into_iter().rev() {
        let place = &map[id];
        let context = |caller| Context { call_row: call_rows[&caller], name: place.name };
        let context = place.caller.map(context).unwrap_or_default();
        let row = sequence.add(Row { offset, file: place.file + 1, line: place.line, context });
        if place.is_call {
            call_rows.insert(id, row);
        }
    }
}

pub fn source_table(map: &SourceMap, routines: &[Routine]) -> DebugSection {
    let write_sequences = |out: &mut DebugSection| {
        for (index, routine) in routines.iter().enumerate() {
            let changes = changes(routine, |origin| map.place_at(origin));
            if changes.is_empty() {
                continue;
            }
            let (mut sequence, mut call_rows) = (Sequence::start(out, index), HashMap::new());
            for change in changes {
                add_rows(&mut sequence, map, &mut call_rows, change);
            }
            sequence.end(routine.bytes);
        }
    };
    table(".debug_line", |out| write_files(out, map), write_sequences)
}

/// `text` names the section with the PTX, unless it has the usual name.
pub fn ptx_table(map: &SourceMap, routines: &[Routine], text: Option<&str>) -> DebugSection {
    let write_sequences = |out: &mut DebugSection| {
        for (index, routine) in routines.iter().enumerate() {
            let mut sequence = Sequence::start(out, index);
            for (offset, line) in changes(routine, |origin| Some(map.ptx_line(origin))) {
                sequence.add(Row { offset, line, ..Row::default() });
            }
            sequence.end(routine.bytes);
        }
    };
    let write_files = |out: &mut DebugSection| {
        out.raw(&[0]);
        if let Some(name) = text {
            out.string(name.as_bytes());
            out.raw(&[0; 3]);
        }
        out.raw(&[0]);
    };
    table(".nv_debug_line_sass", write_files, write_sequences)
}

/// A string for each line of the PTX. Comments and debug directives leave theirs empty.
pub fn ptx_text(map: &SourceMap) -> DebugSection {
    const OMITTED: [&[u8]; 8] =
        [b"//", b".loc ", b".loc\t", b".file", b".b8", b".b16", b".b32", b".b64"];
    let mut out = section(".nv_debug_ptx_txt", Vec::new());
    for line in map.ptx_lines().map(<[u8]>::trim_ascii) {
        let is_omitted = matches!(line.first(), Some(b'/' | b'.'))
            && OMITTED.iter().any(|start| line.starts_with(start));
        out.string(if is_omitted { &[] } else { line });
    }
    out
}
