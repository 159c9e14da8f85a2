//! The C++ names behind symbols.

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// A short name can expand to any length. One that outgrows this stays mangled.
const MOST_DEMANGLED_BYTES: usize = 64 << 10;
/// CUTLASS nests its templates deeper than the demangler's default allows.
const MOST_NESTING: u32 = 256;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MOST_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// With its parameters, and without `void`. None if the name is not C++.
pub fn demangle(mangled: &str) -> Option<String> {
    // Relocatable code gives a static kernel a prefix with a hash of its file.
    let is_static = mangled.starts_with("__nv_static_");
    let start = mangled.find("_Z").filter(|&at| at == 0 || is_static)?;
    let nesting = ParseOptions::default().recursion_limit(MOST_NESTING);
    let symbol = Symbol::new_with_options(&mangled[start..], &nesting).ok()?;
    let options = DemangleOptions::new().no_return_type().hide_expression_literal_types();
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &options.recursion_limit(2 * MOST_NESTING)).ok()?;
    Some(text.0)
}
