//! Any bytes must give a view of a cubin, with all its tables, or an error.

#![no_main]

use cubin::raw::Cubin;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = cubin::read(bytes);
    let Ok(cubin) = Cubin::parse(bytes) else { return };
    for section in &cubin.sections {
        let _ = (cubin.records_in(section), cubin.relocations_of(section), section.notes().count());
    }
    for function in cubin.resources().unwrap_or_default() {
        assert!(function.code.is_code() && 8 * function.marked_spills().len() <= bytes.len());
    }
    let _ = (cubin.tools().count(), cubin.calls().count(), cubin.toolkit(), cubin.ptx_target());
    for table in [cubin.source_lines(), cubin.ptx_lines()].into_iter().flatten() {
        for section in cubin.code() {
            let rows = table.spans(section.index).iter().map(|span| &table.rows[span.row]);
            assert!(
                rows.flat_map(|row| table.outwards(row)).all(|row| row.file < table.files.len())
            );
        }
    }
});
