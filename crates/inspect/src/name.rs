//! The names of kernels, and the patterns that pick them.

use cubin::demangle;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Name {
    #[serde(rename = "name")]
    pub mangled: String,
    /// With its parameters, and without `void`. A name that is not C++ stays as it is.
    pub demangled: String,
}

impl Name {
    pub fn new(mangled: &str) -> Name {
        let demangled = demangle(mangled).unwrap_or_else(|| mangled.to_owned());
        Name { mangled: mangled.to_owned(), demangled }
    }

    fn without_parameters(&self) -> &str {
        let mut depth = 0;
        for (at, byte) in self.demangled.bytes().enumerate().rev() {
            depth += i32::from(byte == b')') - i32::from(byte == b'(');
            if depth == 0 {
                return if byte == b'(' { &self.demangled[..at] } else { &self.demangled };
            }
        }
        &self.demangled
    }

    /// The qualified name, without parameters or template arguments.
    fn bare(&self) -> String {
        let mut depth = 0;
        let is_outside = |&character: &char| {
            let before = depth;
            depth += i32::from(character == '<') - i32::from(character == '>');
            before == 0 && depth == 0
        };
        self.without_parameters().chars().filter(is_outside).collect()
    }

    /// At most `width` characters. Parameters go first, then the middle.
    pub fn shortened(&self, width: usize) -> String {
        if self.demangled.chars().count() <= width {
            return self.demangled.clone();
        }
        let name: Vec<char> = self.without_parameters().chars().collect();
        if name.len() <= width {
            return name.into_iter().collect();
        }
        let (head, tail) = (&name[..width * 2 / 3 - 1], &name[name.len() - width / 3..]);
        head.iter().chain(&['…']).chain(tail).collect()
    }
}

/// A kernel's whole name in any of its spellings, where `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn matches(&self, name: &Name) -> bool {
        let bare = name.bare();
        let unqualified = bare.rsplit("::").next().unwrap_or_default();
        [&name.mangled, &name.demangled, name.without_parameters(), &bare, unqualified]
            .into_iter()
            .any(|spelling| self.covers(spelling))
    }

    fn covers(&self, text: &str) -> bool {
        let Some((first, rest)) = self.0.split_once('*') else { return self.0 == text };
        let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
        let inside = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
        let find = |text: &'_ str, piece| Some(text.find(piece)? + str::len(piece));
        let follow = |text| {
            middle.split('*').try_fold(text, |text: &str, piece| Some(&text[find(text, piece)?..]))
        };
        inside.and_then(follow).is_some()
    }

    /// Whether any of `patterns` matches. None at all stands for every kernel.
    pub fn admit(patterns: &[Pattern], name: &Name) -> bool {
        patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_take_any_spelling_but_no_part_of_one() {
        let name = Name::new("_ZN2ns4tileILi256EEEvP6float4i");
        assert_eq!(name.demangled, "ns::tile<256>(float4*, int)");
        let matches = |pattern: &str| Pattern(pattern.to_owned()).matches(&name);
        for pattern in ["tile", "ns::tile", "ns::tile<256>", "*<256>*", "t*l*", "_ZN2ns*", "*"] {
            assert!(matches(pattern), "{pattern}");
        }
        for pattern in ["til", "ns", "float4", "tile*tile", "*<25>*", "til*ile", ""] {
            assert!(!matches(pattern), "{pattern}");
        }
        assert_eq!([name.shortened(20), name.shortened(9)], ["ns::tile<256>", "ns::t…56>"]);
    }

    #[test]
    fn other_names_stay_as_they_are() {
        let doubling: String =
            ('0'..='9').chain('A'..='Y').map(|n| format!("S_IS{n}_S{n}_E")).collect();
        for mangled in ["f", "i", "_Z", "add_Z1f", &format!("_Z1f1AIiiE{doubling}")] {
            assert_eq!(Name::new(mangled).demangled, mangled);
        }
        assert_eq!(Name::new("__nv_static_26__1f2e_4_a_cu_main__Z1kPi").demangled, "k(int*)");
    }
}
