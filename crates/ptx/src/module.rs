//! A parsed module: its header, variables and functions. Names borrow from the source.

use std::collections::HashMap;
use std::fmt;
use std::ops::Index;

use crate::{Diagnostic, Instruction, List, Operand, Space, Span, Type};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident in $owner:ident.$field:ident: $item:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl<'s> Index<$name> for $owner<'s> {
            type Output = $item;

            fn index(&self, id: $name) -> &$item {
                &self.$field[id.index()]
            }
        }
    )*};
}

ids! {
    /// A scalar register of one function; `function[id]` is its type.
    RegId in Function.registers: Type;
    /// A label of one function.
    LabelId in Function.labels: Label<'s>;
    /// A `.param` or `.local` variable of one function.
    LocalId in Function.locals: Variable<'s>;
    /// A variable of the module.
    VarId in Module.variables: Variable<'s>;
    /// A kernel, device function or call prototype.
    FuncId in Module.functions: Function<'s>;
}

/// A checked PTX module.
#[derive(Debug, Default)]
pub struct Module<'s> {
    pub source: &'s [u8],
    pub version: Version,
    pub target: Target,
    /// Every `.global`, `.const` and `.shared` variable in order of declaration, including those
    /// declared inside a function (whose names need not be unique).
    pub variables: Vec<Variable<'s>>,
    /// In order of first declaration. A declaration and its definition are one entry.
    pub functions: Vec<Function<'s>>,
    pub files: Vec<SourceFile<'s>>,
    pub debug_strings: DebugStrings<'s>,
    /// The strings of module-level `.pragma`s.
    pub pragmas: Vec<&'s str>,
    pub warnings: Vec<Diagnostic>,
}

impl<'s> Module<'s> {
    /// The kernels that have a body, in order.
    pub fn kernels(&self) -> impl Iterator<Item = FuncId> + '_ {
        let ids = (0..self.functions.len() as u32).map(FuncId);
        ids.filter(|&id| self[id].is_kernel && self[id].is_defined)
    }

    /// An instruction's opcode and modifiers as they were written.
    pub fn mnemonic(&self, instruction: &Instruction) -> &'s str {
        let rest = &self.source[instruction.offset as usize..];
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.:".contains(byte);
        str::from_utf8(&rest[..rest.iter().take_while(in_word).count()]).unwrap_or_default()
    }
}

/// A version of the PTX ISA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The `.target` directive. Addresses always have 64 bits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    pub arch: Arch,
    pub debug: bool,
    pub texmode_independent: bool,
    pub span: Span,
}

/// An architecture such as `sm_90a`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arch {
    /// 90 for `sm_90` and `sm_90a`.
    pub number: u16,
    pub suffix: ArchSuffix,
}

/// Which other chips can run code for an [`Arch`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ArchSuffix {
    /// Every later one.
    #[default]
    None,
    /// `f`: later ones of its family.
    Family,
    /// `a`: no other.
    Specific,
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.suffix {
            ArchSuffix::None => "",
            ArchSuffix::Family => "f",
            ArchSuffix::Specific => "a",
        };
        write!(f, "sm_{}{suffix}", self.number)
    }
}

/// Who can see a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    Internal,
    Visible,
    Weak,
    Common,
    /// Declared `.extern` and not defined here. In `.shared`, with size 0: dynamic shared memory.
    Extern,
}

/// A variable in memory, or a `.param` parameter.
#[derive(Clone, Debug)]
pub struct Variable<'s> {
    pub name: &'s str,
    /// For one of `name<N>`, the number that completes its name.
    pub number: Option<u32>,
    pub span: Span,
    pub space: Space,
    pub linkage: Linkage,
    /// The type of one scalar element.
    pub ty: Type,
    /// In bytes: as declared, or else the natural alignment.
    pub align: u32,
    /// In bytes; 0 for an array of unknown length.
    pub size: u64,
    pub is_array: bool,
    /// Has `.attribute(.managed)`.
    pub managed: bool,
    /// The `.ptr` attribute of a kernel parameter.
    pub pointee: Option<Pointee>,
    /// The function in whose body or signature it is declared.
    pub owner: Option<FuncId>,
    pub initializer: Option<Initializer>,
}

/// What a `.ptr` parameter points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointee {
    pub space: Option<Space>,
    pub align: u32,
}

/// The first contents of a variable.
#[derive(Clone, Debug, Default)]
pub struct Initializer {
    /// Little-endian, with zeros under relocations. If shorter than the variable, the rest is zero.
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// An address inside an [`Initializer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// From the start of the variable.
    pub offset: u64,
    /// The bytes to fill: 4 or 8, or 1 for a masked address.
    pub size: u8,
    pub symbol: Symbol,
    pub addend: i64,
    /// Written as `generic(symbol)`.
    pub generic: bool,
    /// For a mask such as `0xff00(symbol)`, which byte of the address is wanted (here 1).
    pub byte: Option<u8>,
}

/// Something whose address can be in an initialiser.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    Variable(VarId),
    Function(FuncId),
}

/// A kernel, a device function, or a `.callprototype` (named `_`, and never defined).
#[derive(Debug, Default)]
pub struct Function<'s> {
    pub name: &'s str,
    pub span: Span,
    pub linkage: Linkage,
    pub is_kernel: bool,
    /// Has a body, whose end implies a `ret`.
    pub is_defined: bool,
    /// Set by `.alias`. Operands and relocations already name the function behind an alias.
    pub alias_of: Option<FuncId>,
    pub returns: Vec<Param>,
    pub params: Vec<Param>,
    pub directives: Directives,
    /// The type of each register that is used, numbered in order of first use.
    pub registers: Vec<Type>,
    /// Its `.param` parameters and results, then the `.param` and `.local` variables of all scopes.
    pub locals: Vec<Variable<'s>>,
    pub instructions: Vec<Instruction>,
    /// In order of position.
    pub labels: Vec<Label<'s>>,
    /// In order of position.
    pub pragmas: Vec<Pragma<'s>>,
    /// In order of position.
    pub locations: Vec<Location<'s>>,
    pub(crate) operands: Vec<Operand>,
    pub(crate) elements: Vec<Operand>,
}

impl Function<'_> {
    /// Frees the instructions, once nothing more will be made of them.
    pub fn drop_body(&mut self) {
        (self.instructions, self.operands, self.elements) = Default::default();
        (self.registers, self.labels, self.pragmas, self.locations) = Default::default();
    }

    #[inline]
    pub fn operands(&self, instruction: &Instruction) -> &[Operand] {
        &self.operands[instruction.first_operand as usize..][..instruction.operand_count as usize]
    }

    /// The total length of the vectors, lists and tables among its operands.
    pub fn element_count(&self) -> usize {
        self.elements.len()
    }

    #[inline]
    pub fn elements(&self, list: List) -> &[Operand] {
        &self.elements[list.start as usize..][..list.len as usize]
    }
}

/// A parameter or result. A vector `.reg` parameter arrives as one for each component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    Reg(RegId),
    Local(LocalId),
}

/// The directives between a signature and its body. Dimensions left out are 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Directives {
    pub maxnreg: Option<u32>,
    pub maxntid: Option<[u32; 3]>,
    pub reqntid: Option<[u32; 3]>,
    pub minnctapersm: Option<u32>,
    pub reqnctapercluster: Option<[u32; 3]>,
    pub maxclusterrank: Option<u32>,
    pub explicitcluster: bool,
    pub blocksareclusters: bool,
    pub noreturn: bool,
}

/// A branch target.
#[derive(Clone, Copy, Debug)]
pub struct Label<'s> {
    pub name: &'s str,
    /// The index of the instruction after it; the number of instructions if it ends the body.
    pub position: u32,
    /// Whether a branch or a table names it. Many labels serve debug information only.
    pub is_target: bool,
}

/// One string of a `.pragma`, such as `nounroll`.
#[derive(Clone, Copy, Debug)]
pub struct Pragma<'s> {
    pub text: &'s str,
    /// The index of the instruction after it; `None` before the body, where it covers all of it.
    pub position: Option<u32>,
}

/// A `.loc` directive, which holds until the next one.
#[derive(Clone, Copy, Debug)]
pub struct Location<'s> {
    /// The index of the instruction after it.
    pub position: u32,
    pub point: SourcePoint,
    pub inlined: Option<Inlined<'s>>,
}

/// The inlined function that a `.loc` lies in.
#[derive(Clone, Copy, Debug)]
pub struct Inlined<'s> {
    /// Its name is `offset` bytes after this label of `.debug_str`, or after that section's start.
    pub label: &'s str,
    pub offset: u64,
    /// The place of the call.
    pub at: SourcePoint,
}

/// The contents of the `.debug_str` sections, end to end.
#[derive(Debug, Default)]
pub struct DebugStrings<'s> {
    pub bytes: Vec<u8>,
    pub labels: HashMap<&'s str, u32>,
}

/// A place in the program that the PTX was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourcePoint {
    /// A [`SourceFile::index`].
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

/// A `.file` directive.
#[derive(Clone, Copy, Debug)]
pub struct SourceFile<'s> {
    pub index: u32,
    /// The bytes between the quotes.
    pub path: &'s [u8],
    pub timestamp: u64,
    pub size: u64,
}
