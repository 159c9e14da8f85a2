//! The directives that describe a file, its sections and its symbols, and the text of relocations.

use std::fmt::Write;

use cubin::format;
use cubin::raw::{Cubin, Relocation, Section, Symbol, names};
use object::elf;

use crate::labels::{Labels, Name, Place, has_extent, is_unplaced};

pub fn file_header(cubin: &Cubin) -> String {
    let kind = if cubin.is_object() { "ET_REL" } else { "ET_EXEC" };
    let mut text = String::new();
    if cubin.header.abi_version == 7 {
        let exact = if cubin.arch.suffix() == "a" { " EF_CUDA_ACCELERATORS" } else { "" };
        let number = cubin.arch.number;
        let source = cubin.ptx_target().unwrap_or(number);
        let _ = writeln!(
            text,
            "\t.headerflags\t@\"EF_CUDA_TEXMODE_UNIFIED EF_CUDA_64BIT_ADDRESS{exact} EF_CUDA_SM{number} \
             EF_CUDA_VIRTUAL_SM(EF_CUDA_SM{source})\""
        );
    } else {
        let _ = writeln!(text, "\t.target\t{}\n", cubin.arch);
    }
    text + &format!("\t.elftype\t@\"{kind}\"\n")
}

pub fn section_header(section: &Section) -> String {
    let Section { name, flags, .. } = *section;
    let letters = [(elf::SHF_ALLOC, 'a'), (elf::SHF_WRITE, 'w'), (elf::SHF_EXECINSTR, 'x')];
    let letters: String = letters
        .iter()
        .filter(|&&(bit, _)| flags & u64::from(bit) != 0)
        .map(|pair| pair.1)
        .collect();
    let kind = match (section.kind, names::section_kind(section.kind)) {
        (elf::SHT_PROGBITS, _) => "@progbits".into(),
        (elf::SHT_NOBITS, _) => "@nobits".into(),
        (_, Some(known)) => format!("@\"SHT_{known}\""),
        (number, None) => format!("{number:#x}"),
    };
    let mut text = format!(
        "\n\n//--------------------- {name:25} --------------------------\n\
         \t.section\t{name},\"{letters}\",{kind}\n"
    );
    let more = match section.header_barriers() {
        _ if flags & u64::from(format::SHF_TOOL_NOTE) != 0 && !section.is_code() => {
            Some("SHF_NOTE_NV_TKINFO".into())
        }
        _ if flags & u64::from(format::SHF_CUDA_NOTE) != 0 && !section.is_code() => {
            Some("SHF_NOTE_NV_CUINFO".into())
        }
        0 => (flags & u64::from(elf::SHF_INFO_LINK) != 0).then(String::new),
        count => Some(format!("SHF_BARRIERS={count}")),
    };
    more.inspect(|more| _ = writeln!(text, "\t.sectionflags\t@\"{more}\""));
    if section.is_code() && section.header_registers() != 0 {
        let _ = writeln!(text, "\t.sectioninfo\t@\"SHI_REGISTERS={}\"", section.header_registers());
    }
    if section.align > 1 && section.kind != elf::SHT_NOTE {
        let _ = writeln!(text, "\t.align\t{}", section.align);
    }
    if section.entry_size != 0 {
        let _ = writeln!(text, "\t.sectionentsize\t{}", section.entry_size);
    }
    text
}

fn kind_text(symbol: &Symbol) -> Option<String> {
    Some(match symbol.kind {
        elf::STT_NOTYPE | elf::STT_SECTION => return None,
        elf::STT_OBJECT => "@object".into(),
        elf::STT_FUNC => "@function".into(),
        10 => "@\"STT_CUDA_TEXTURE\"".into(),
        11 => "@\"STT_CUDA_SAMPLER\"".into(),
        12 => "@\"STT_CUDA_SURFACE\"".into(),
        13 => "@\"STT_CUDA_OBJECT\"".into(),
        number => number.to_string(),
    })
}

fn other_text(other: u8) -> String {
    const SPACES: [&str; 8] =
        ["", "GLOBAL", "SHARED", "LOCAL", "CONSTANT", "RESERVED_SHARED", "", ""];
    const VISIBILITIES: [&str; 4] = ["DEFAULT", "INTERNAL", "HIDDEN", "PROTECTED"];
    let flag = |bit: u8, name| if other & bit != 0 { name } else { "" };
    let marks = [SPACES[usize::from(other >> 5)], flag(0x10, "ENTRY"), flag(0x04, "MANAGED")];
    let marks: String = marks
        .iter()
        .filter(|mark| !mark.is_empty())
        .map(|mark| format!("STO_CUDA_{mark} "))
        .collect();
    format!("@\"{marks}STV_{}\"", VISIBILITIES[usize::from(other & 3)])
}

/// A line that stands before an instruction or data.
pub enum Heading {
    Directive(&'static str, String),
    Label(String),
}

impl Heading {
    pub fn with_tabs(&self) -> String {
        match self {
            Self::Directive(name, operands) => format!("\t{name}\t\t{operands}"),
            Self::Label(name) => format!("{name}:"),
        }
    }

    pub fn with_spaces(&self) -> String {
        match self {
            Self::Directive(name, operands) => format!("        {name:16}{operands}"),
            Self::Label(name) => format!("{name}:"),
        }
    }
}

/// The labels of a place, with the directives of its symbols.
pub fn headings(place: &Place, labels: &Labels, is_code: bool) -> Vec<Heading> {
    let mut lines = Vec::new();
    let mut symbols = place.symbols.clone();
    if is_code {
        symbols.reverse();
    }
    for symbol in symbols {
        let name = symbol.name;
        let mut directive =
            |directive, operands| lines.push(Heading::Directive(directive, operands));
        match symbol.binding {
            elf::STB_GLOBAL => directive(".global", name.into()),
            elf::STB_WEAK => directive(".weak", name.into()),
            _ => {}
        }
        kind_text(symbol).inspect(|kind| directive(".type", format!("{name},{kind}")));
        if has_extent(symbol) {
            let end = labels.text(symbol.section, symbol.value.saturating_add(symbol.size));
            directive(".size", format!("{name},({end} - {name})"));
        } else if is_unplaced(symbol) {
            directive(".size", format!("{name}, {}, {}", symbol.size, symbol.value));
        }
        if symbol.other != 0 {
            directive(".other", format!("{name},{}", other_text(symbol.other)));
        }
        lines.push(Heading::Label(name.into()));
    }
    lines.extend(place.label.map(|label| Heading::Label(label.to_string())));
    lines
}

/// The end of a listing: the symbols that no section holds.
pub fn undefined(cubin: &Cubin) -> String {
    const TITLE: &str = "\n\n//--------------------- SYMBOLS --------------------------\n\n";
    let mut text = String::new();
    for symbol in cubin.symbols.iter().filter(|symbol| symbol.section == 0) {
        let (name, Some(kind)) = (symbol.name, kind_text(symbol)) else { continue };
        let _ = writeln!(text, "\t.type\t\t{name},{kind}");
        if symbol.size != 0 {
            let _ = writeln!(text, "\t.size\t\t{name},{:#x}", symbol.size);
        }
        if symbol.other != 0 {
            let _ = writeln!(text, "\t.other\t\t{name},{}", other_text(symbol.other));
        }
    }
    if text.is_empty() && cubin.arch.number < 90 { text } else { format!("{TITLE}{text}") }
}

/// The symbol of a relocation, plus its addend.
pub fn sum(cubin: &Cubin, labels: &Labels, relocation: &Relocation) -> String {
    let symbol = &cubin.symbols[relocation.symbol as usize];
    let (name, addend) = (symbol.name, relocation.addend.unwrap_or_default());
    let is_in_code = cubin.sections.get(symbol.section as usize).is_some_and(Section::is_code);
    let place = labels.name(symbol.section, addend as u64).filter(|_| is_in_code);
    match place {
        _ if addend == 0 => name.into(),
        Some(label @ (Name::Code(_) | Name::Symbol(_))) => format!("({name} + {label}@srel)"),
        _ => {
            format!("({name} + {}{:#x})", if addend < 0 { "-" } else { "" }, addend.unsigned_abs())
        }
    }
}

/// What stands for the operand that a relocation patches, unless it patches something else.
pub fn operand(cubin: &Cubin, labels: &Labels, relocation: &Relocation) -> Option<String> {
    let (kind, sum) = (names::RELOCATIONS.name(relocation.kind)?, sum(cubin, labels, relocation));
    let sum = if kind.starts_with("FUNC_DESC") { format!("fun@fdesc({sum})") } else { sum };
    match kind {
        _ if kind.starts_with("YIELD") || kind.starts_with("INSTRUCTION") => None,
        _ if kind.contains("_LO_") => Some(format!("32@lo({sum})")),
        _ if kind.contains("_HI_") => Some(format!("32@hi({sum})")),
        _ => Some(format!("`({sum})")),
    }
}
