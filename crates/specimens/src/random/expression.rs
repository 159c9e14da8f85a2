//! Values: the classes of registers, the expansion of templates, and assignments.
//!
//! A template is PTX with `;` between instructions, `<` and `>` for a vector's braces, and holes:
//!
//! | Hole | Becomes |
//! |---|---|
//! | `{=}` | the destination, which only the last instruction may write |
//! | `{r}` | a register of that [`Class`]: a variable, or the result of a further template |
//! | `{R}`, `{#r}` | such a register or a constant; a constant |
//! | `{1r}` | a temporary, the same wherever the template repeats it |
//! | `{a\|b}`, `{0..7}`, `{0..7*4}` | one of the words; a number; a multiple |
//! | `{?}`, `{!}` | a guard or nothing; a negation or nothing |
//!
//! In a template for several widths, `x` is the class and `~` its width. `$` is `u` or `s`.

use super::control::Region;
use super::{Generator, UNIFORMS, VISIBLE_COUNTERS, templates};

/// A kind of register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Word,
    Double,
    Half,
    Predicate,
    F32,
    F64,
}

impl Class {
    pub const ALL: [Self; 6] =
        [Self::Word, Self::Double, Self::Half, Self::Predicate, Self::F32, Self::F64];

    pub fn letter(self) -> char {
        ['r', 'd', 'h', 'p', 'f', 'g'][self as usize]
    }

    pub fn ty(self) -> &'static str {
        ["b32", "b64", "b16", "pred", "f32", "f64"][self as usize]
    }

    pub fn bits(self) -> u32 {
        [32, 64, 16, 1, 32, 64][self as usize]
    }

    fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn set_to_constant(self, name: &str) -> String {
        format!("mov.{} {name}, {};", self.ty(), if self.is_float() { "1.5" } else { "1" })
    }

    /// A template for a value that differs between threads and needs no variable.
    pub fn first_value(self) -> &'static str {
        match self {
            Self::Word => "mad.lo.u32 {=}, %me, {0..2000000000}, {%u0|%u1|%u2|77}",
            Self::Double => {
                "xor.b32 {1r}, %me, {%u0|%u1|%u2}; \
                 mad.wide.s32 {=}, {1r}, {0..2000000000}, {#d}"
            }
            Self::Half => "cvt.u16.u32 {1h}, %me; mad.lo.u16 {=}, {1h}, {0..65535}, {#h}",
            Self::Predicate => "and.b32 {1r}, %me, {1..40}; setp.{eq|ne}.u32 {=}, {1r}, 0",
            Self::F32 => "cvt.rn.f32.u32 {1f}, %me; fma.rn.f32 {=}, {1f}, {1..9}.37, -{0..99}.1",
            Self::F64 => "cvt.rn.f64.u32 {1g}, %me; fma.rn.f64 {=}, {1g}, {1..9}.37, -{0..99}.1",
        }
    }

    /// A template that condenses `{=}` into `{9r}`. PTX leaves the bits of a NaN open.
    pub fn to_word(self) -> &'static str {
        match self {
            Self::Word => "mov.b32 {9r}, {=}",
            Self::Double => "mov.b64 <{1r}, {2r}>, {=}; mad.lo.u32 {9r}, {1r}, 31, {2r}",
            Self::Half => "cvt.{u|s}32.{u|s}16 {9r}, {=}",
            Self::Predicate => "selp.u32 {9r}, {1|3}, 0, {=}",
            Self::F32 => {
                "setp.nan.f32 {1p}, {=}, {=}; mov.b32 {2r}, {=}; selp.b32 {9r}, 7, {2r}, {1p}"
            }
            Self::F64 => {
                "setp.nan.f64 {1p}, {=}, {=}; mov.b64 <{2r}, {3r}>, {=}; \
                 mad.lo.u32 {4r}, {2r}, 31, {3r}; selp.b32 {9r}, 7, {4r}, {1p}"
            }
        }
    }
}

/// What is fixed for one use of a template.
struct Expansion<'a> {
    destination: &'a str,
    /// The meaning of `x`.
    class: Class,
    /// How many more levels of templates its sources may have.
    depth: u32,
    temporaries: [Option<String>; 10],
}

impl Generator {
    pub(super) fn temporary(&mut self, class: Class) -> String {
        self.scope.names += 1;
        format!("%t{}{}", class.letter(), self.scope.names)
    }

    /// A variable that may be overwritten.
    pub(super) fn variable(&mut self, class: Class) -> String {
        format!("%{}{}", class.letter(), self.below(self.scope.pool[class as usize]))
    }

    pub(super) fn emit(&mut self, template: &str) {
        let depth = self.below(2);
        self.expand(template, "", Class::Word, depth, "");
    }

    /// Writes the sources' instructions, and then the template's, the last one under `guard`.
    fn expand(&mut self, template: &str, destination: &str, class: Class, depth: u32, guard: &str) {
        let template = template.replace('$', self.pick(&["u", "s"]));
        let template = template.replace('~', &class.bits().to_string());
        let mut expansion =
            Expansion { destination, class, depth, temporaries: Default::default() };
        let mut pieces = template.split('{');
        let mut text = pieces.next().unwrap_or("").to_owned();
        for piece in pieces {
            let (hole, rest) = piece.split_once('}').expect("a template closes its holes");
            text += &self.fill(hole, &mut expansion);
            text += rest;
        }
        let text = text.replace('<', "{").replace('>', "}");
        let count = text.split(';').count();
        for (index, instruction) in text.split(';').enumerate() {
            let guard = if index + 1 == count { guard } else { "" };
            self.line(format!("{guard}{};", instruction.trim()));
        }
    }

    fn fill(&mut self, hole: &str, expansion: &mut Expansion<'_>) -> String {
        if hole.contains('|') {
            return self.pick(&hole.split('|').collect::<Vec<_>>()).to_owned();
        }
        if let Some((low, rest)) = hole.split_once("..") {
            let (high, scale) = rest.split_once('*').unwrap_or((rest, "1"));
            let [low, high, scale] =
                [low, high, scale].map(|text| text.parse::<i64>().expect("a range has numbers"));
            return (self.rng.i64(low..=high) * scale).to_string();
        }
        let class = |letter: u8| {
            let is_named = |class: &Class| class.letter() as u8 == letter.to_ascii_lowercase();
            Class::ALL.into_iter().find(is_named).unwrap_or(expansion.class)
        };
        match *hole.as_bytes() {
            [b'='] => expansion.destination.to_owned(),
            [b'?'] => self.guard(),
            [b'!'] => self.pick(&["", "", "!"]).to_owned(),
            [b'#', letter] => self.constant(class(letter)),
            [digit, letter] => {
                let class = class(letter);
                let slot = &mut expansion.temporaries[usize::from(digit - b'0')];
                slot.get_or_insert_with(|| self.temporary(class)).clone()
            }
            [letter] if letter.is_ascii_uppercase() && self.percent(35) => {
                self.constant(class(letter))
            }
            [letter] => self.value(class(letter), expansion.depth),
            _ => unreachable!("a template has the unknown hole {hole}"),
        }
    }

    pub(super) fn guard(&mut self) -> String {
        if !self.percent(self.mix.guard_percent) {
            return String::new();
        }
        let depth = self.below(2);
        format!("@{}{} ", self.pick(&["", "!"]), self.value(Class::Predicate, depth))
    }

    fn constant(&mut self, class: Class) -> String {
        let bits = class.bits();
        let power = 1u64 << self.below(bits);
        let value = match self.below(8) {
            _ if class.is_float() => return self.float_constant(class),
            _ if class == Class::Predicate => self.below(2).into(),
            0 => self.pick(&[0, 1, u64::MAX]),
            1 => self.rng.i64(-9..40) as u64,
            2 => power,
            3 => power - 1,
            4 => power.wrapping_neg(),
            5 => self.pick(&[1 << (bits - 1), (1 << (bits - 1)) - 1, 0xff, 0xff00, 0xffff_ffff]),
            6 => self.rng.i32(..) as u64,
            _ => self.rng.u64(..),
        };
        format!("{:#x}", value & u64::MAX >> (64 - bits))
    }

    fn float_constant(&mut self, class: Class) -> String {
        let ordinary = f64::from(self.rng.i32(-4000..4000)) / 37.0;
        let edge = self.pick(&[0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 1e-40, 3e38, f64::INFINITY]);
        let value = if self.percent(50) { ordinary } else { edge };
        match class {
            Class::F32 => format!("0f{:08X}", (value as f32).to_bits()),
            _ => format!("0d{:016X}", value.to_bits()),
        }
    }

    /// A register that holds a value, computed by at most `depth` levels of templates.
    pub(super) fn value(&mut self, class: Class, depth: u32) -> String {
        if depth == 0 || self.percent(45) {
            return self.leaf(class);
        }
        let (name, start) = (self.temporary(class), self.position());
        self.compute(class, &name, depth - 1, "");
        self.allow_cut(start, 0..0, class.set_to_constant(&name));
        if !self.scope.uniform_only && self.scope.pool[class as usize] > 0 {
            self.allow_cut(
                start,
                0..0,
                format!("mov.{} {name}, %{}0;", class.ty(), class.letter()),
            );
        }
        name
    }

    pub(super) fn leaf(&mut self, class: Class) -> String {
        let in_pool = !self.scope.uniform_only && self.scope.pool[class as usize] > 0;
        if class == Class::Word {
            return match self.below(16) {
                0 if in_pool => "%me".to_owned(),
                1 if in_pool => format!("%c{}", self.below(VISIBLE_COUNTERS)),
                3.. if in_pool => self.variable(class),
                _ => format!("%u{}", self.below(UNIFORMS)),
            };
        }
        if in_pool {
            return self.variable(class);
        }
        let template = match class {
            Class::Predicate => "and.b32 {1r}, {r}, {1..15}; setp.{eq|ne|gt}.u32 {=}, {1r}, {0|1}",
            Class::F32 | Class::F64 => "cvt.rn.f~.s32 {=}, {r}",
            _ => "cvt.$~.$32 {=}, {r}",
        };
        let name = self.temporary(class);
        self.expand(template, &name, class, 0, "");
        name
    }

    pub(super) fn compute(&mut self, class: Class, destination: &str, depth: u32, guard: &str) {
        let tables = templates::producing(class, self.mix.floats);
        let table = self.pick(&tables);
        let template = self.pick_template(table);
        self.expand(template, destination, class, depth, guard);
    }

    /// Runs `write` with only uniform values in reach.
    pub(super) fn uniformly<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.scope.uniform_only, true);
        let result = write(self);
        self.scope.uniform_only = before;
        result
    }

    pub(super) fn any_class(&mut self) -> Class {
        use Class::*;
        let classes =
            [Word, Word, Word, Word, Double, Double, Half, Predicate, Predicate, F32, F32, F64];
        self.pick(&classes[..if self.mix.floats { 12 } else { 9 }])
    }

    pub(super) fn assignment(&mut self, region: &Region) {
        let (class, depth) = (self.any_class(), self.below(3));
        let name = self.variable(class);
        match self.below(16) {
            0 | 1 => return self.rotate(class),
            2 if region.is_uniform => {
                let name = format!("%u{}", self.below(UNIFORMS));
                return self.uniformly(|g| {
                    let guard = g.guard();
                    g.compute(Class::Word, &name, depth, &guard);
                });
            }
            // Only control flow can make this value differ between threads.
            2 | 3 => {
                let guard = self.guard();
                self.uniformly(|g| g.compute(class, &name, depth, &guard));
            }
            _ => {
                let guard = self.guard();
                self.compute(class, &name, depth, &guard);
            }
        }
        if self.percent(50) {
            self.fold(class, &name);
        }
    }

    /// Passes values round a cycle of variables, which becomes a parallel copy in a loop.
    fn rotate(&mut self, class: Class) {
        let (saved, ty) = (self.temporary(class), class.ty());
        let mut previous = saved.clone();
        for _ in 0..2 + self.below(4) {
            let next = self.variable(class);
            self.line(format!("mov.{ty} {previous}, {next};"));
            previous = next;
        }
        self.line(format!("mov.{ty} {previous}, {saved};"));
    }
}
