//! Matches a mnemonic against the table of forms, and remembers the result.

use std::ops::Index;

use rustc_hash::FxHashMap;

use super::forms::{self, Form};
use super::slot::{Role, Slot};
use crate::cursor::text;
use crate::diagnostic::{Fallible, error, noted};
use crate::isa::Since;
use crate::{
    ArchSuffix, Flag, Layout, Matrix, Mode, Modifiers, Module, Opcode, Operation, Semantics, Shape,
    Space, Span, Type, Version, limits,
};

const MOST_SLOTS: usize = 11;

/// A legal opcode with modifiers, and the operands that they call for.
pub struct Mnemonic {
    pub opcode: Opcode,
    pub modifiers: Modifiers,
    slots: [Slot; MOST_SLOTS],
    slot_count: u8,
    /// A register, constant or register address that suits its slot needs no further check.
    is_plain: bool,
}

impl Mnemonic {
    #[inline]
    pub fn slots(&self) -> &[Slot] {
        &self.slots[..self.slot_count.into()]
    }

    #[inline]
    pub fn plain_slots(&self) -> Option<&[Slot]> {
        self.is_plain.then(|| self.slots())
    }
}

#[derive(Default)]
pub struct Mnemonics {
    by_spelling: FxHashMap<Box<[u8]>, u32>,
    all: Vec<Mnemonic>,
}

impl Index<usize> for Mnemonics {
    type Output = Mnemonic;

    #[inline]
    fn index(&self, index: usize) -> &Mnemonic {
        &self.all[index]
    }
}

impl Mnemonics {
    #[inline]
    pub fn find(&mut self, spelling: &[u8], span: Span, module: &Module) -> Fallible<usize> {
        match self.by_spelling.get(spelling) {
            Some(&index) => Ok(index as usize),
            None => self.add(spelling, span, module),
        }
    }

    #[cold]
    fn add(&mut self, spelling: &[u8], span: Span, module: &Module) -> Fallible<usize> {
        let index = self.all.len();
        self.all.push(check(text(spelling), span, module)?);
        self.by_spelling.insert(spelling.into(), index as u32);
        Ok(index)
    }
}

fn check(spelling: &str, span: Span, module: &Module) -> Fallible<Mnemonic> {
    let mut words: Vec<&str> = spelling.split('.').take(limits::MODIFIERS + 1).collect();
    if words.len() > limits::MODIFIERS {
        return Err(error(span, "The instruction has too many modifiers"));
    }
    let is_bar = words[0] == "bar";
    let opcode = take_opcode(&mut words).ok_or_else(|| {
        error(span, format!("Not a name of any known instruction: '{}'", words[0]))
    })?;
    let form = match forms::of(opcode) {
        [form] if !opcode.is_checked() => form,
        forms => choose(forms, &words, opcode, span)?,
    };
    let mut modifiers = Modifiers::default();
    for word in &words {
        modifiers.add(word, opcode);
    }
    if is_bar && opcode != Opcode::BarWarpSync {
        modifiers.set(Flag::Aligned);
    }
    form.since.check(module, span, || format!("Instruction '{spelling}'"))?;
    for choice in form.modifiers.split_whitespace().flat_map(choices) {
        if choice.since.0 != 0 && words.contains(&choice.word) {
            choice.since.check(module, span, || format!("Modifier '.{}'", choice.word))?;
        }
    }
    check_special_targets(opcode, modifiers, span, module)?;
    if let Some(reason) = conflict(opcode, modifiers) {
        return Err(noted(span, format!("Illegal instruction '{spelling}'"), reason));
    }

    let mut mnemonic = Mnemonic {
        opcode,
        modifiers,
        slots: [Slot::UNUSED; MOST_SLOTS],
        slot_count: 0,
        is_plain: false,
    };
    let implied = [
        (matches!(opcode, Opcode::Set | Opcode::Setp) && modifiers.operation().is_some(), "s:pred"),
        (modifiers.mode() == Some(Mode::Im2col), "frag:offsets"),
        (modifiers.has(Flag::Multicast), "s:b16"),
        (modifiers.has(Flag::CacheHint), "policy"),
    ];
    let implied = implied.into_iter().filter(|it| it.0 && opcode.is_checked()).map(|it| it.1);
    for (slot, text) in mnemonic.slots.iter_mut().zip(form.operands().chain(implied)) {
        *slot = Slot::from_text(text, opcode, modifiers);
        mnemonic.slot_count += 1;
    }
    let is_plain = |slot: &Slot| {
        use Role::*;
        !slot.optional && !matches!(slot.role, Pair | Constant | VideoResult | VideoSource)
    };
    mnemonic.is_plain = mnemonic.slot_count > 0
        && modifiers.vector() == 1
        && !super::operands::has_value_rules(opcode)
        && mnemonic.slots().iter().all(is_plain);
    Ok(mnemonic)
}

/// Removes the words that name the opcode, leaving the modifiers.
fn take_opcode(words: &mut Vec<&str>) -> Option<Opcode> {
    use Opcode::*;
    /// The opcodes of several words. The later words may come in any order.
    const COMPOUND: [(&str, &[&str], Opcode); 16] = [
        ("bar", &["warp", "sync"], BarWarpSync),
        ("bar", &["sync"], BarrierSync),
        ("bar", &["arrive"], BarrierArrive),
        ("bar", &["red"], BarrierRed),
        ("barrier", &["cluster", "arrive"], BarrierClusterArrive),
        ("barrier", &["cluster", "wait"], BarrierClusterWait),
        ("barrier", &["sync"], BarrierSync),
        ("barrier", &["arrive"], BarrierArrive),
        ("barrier", &["red"], BarrierRed),
        ("brx", &["idx"], BrxIdx),
        ("cvt", &["pack"], CvtPack),
        ("fence", &["proxy"], FenceProxy),
        ("membar", &["proxy"], FenceProxy),
        ("st", &["async"], StAsync),
        ("st", &["bulk"], StBulk),
        ("red", &["async"], RedAsync),
    ];
    // The later opcodes are spelled in order, and the longest match counts.
    let in_order = Opcode::ALL[Mma as usize..StBulk as usize].iter().filter(|opcode| {
        opcode.name().split(['.']).enumerate().all(|(index, word)| words.get(index) == Some(&word))
    });
    if let Some(&opcode) = in_order.max_by_key(|opcode| opcode.name().len()) {
        words.drain(..opcode.name().split('.').count());
        return Some(opcode);
    }
    let compound = COMPOUND.iter().find(|(first, rest, _)| {
        *first == words[0] && rest.iter().all(|word| words.contains(word))
    });
    let (opcode, rest) = match compound {
        Some(&(_, rest, opcode)) => (opcode, rest),
        None => (Opcode::from_name(words[0])?, &[][..]),
    };
    words.remove(0);
    words.retain(|word| !rest.contains(word));
    Some(opcode)
}

/// One alternative in a pattern.
struct Choice {
    word: &'static str,
    since: Since,
}

impl Choice {
    fn allows(&self, word: &str) -> bool {
        match self.word.strip_prefix("m64nNk") {
            Some(depth) => Shape::from_name(word)
                .is_some_and(|Shape { m, n, k }| m == 64 && n <= 256 && depth.parse() == Ok(k)),
            None => self.word == word,
        }
    }
}

/// The kinds of word, besides types, whose order matters.
const ORDERED: [fn(&str) -> bool; 2] = [
    |word| Layout::from_name(word).is_some(),
    |word| word == "shared::cta" || Space::from_name(word).is_some(),
];

fn choices(pattern: &'static str) -> impl Iterator<Item = Choice> {
    // On words this short, a search for an array is quicker than one for a character.
    let alternatives = pattern.trim_end_matches('?').split(['|']);
    alternatives.flat_map(|choice| forms::expand(choice).split(['|'])).map(|choice| {
        let (word, gate) = choice.split_once(['@']).unwrap_or((choice, ""));
        let number = |text: &str| text.parse::<u8>().expect("the table's gates are numbers");
        let since = gate.split_once('/').map(|(arch, isa)| Since(number(arch).into(), number(isa)));
        Choice { word, since: since.unwrap_or_default() }
    })
}

/// How far some words are from a form.
#[derive(Default)]
struct Mismatch<'w> {
    wrong_types: bool,
    missing: Vec<&'static str>,
    left_over: Vec<&'w str>,
}

impl Mismatch<'_> {
    fn size(&self) -> usize {
        usize::from(self.wrong_types) * limits::MODIFIERS
            + self.missing.len()
            + 2 * self.left_over.len()
    }
}

fn compare<'w>(form: &Form, types: &[&str], others: &[&'w str]) -> Mismatch<'w> {
    let mut mismatch = Mismatch { left_over: others.to_vec(), ..Mismatch::default() };
    let mut types = types.iter();
    for pattern in form.modifiers.split_whitespace() {
        let allows = |word: &&str| choices(pattern).any(|choice| choice.allows(word));
        let first = choices(pattern).next().map_or("", |first| first.word);
        let is_in_turn = |&index: &usize| {
            let earlier = &mismatch.left_over[..index];
            ORDERED.iter().all(|is_kind| !is_kind(first) || !earlier.iter().any(|it| is_kind(it)))
        };
        if Type::from_name(first).is_some() {
            mismatch.wrong_types |= !types.next().is_some_and(allows);
        } else if let Some(index) = mismatch.left_over.iter().position(allows).filter(is_in_turn) {
            mismatch.left_over.remove(index);
        } else if !pattern.ends_with('?') {
            mismatch.missing.push(pattern);
        }
    }
    mismatch.wrong_types |= types.next().is_some();
    mismatch
}

/// The form that `words` spell, or what keeps them from the nearest one.
fn choose(
    forms: &'static [Form],
    words: &[&str],
    opcode: Opcode,
    span: Span,
) -> Fallible<&'static Form> {
    let (types, others): (Vec<&str>, Vec<&str>) =
        words.iter().partition(|word| Type::from_name(word).is_some());
    let mut nearest: Option<Mismatch> = None;
    for form in forms {
        let mismatch = compare(form, &types, &others);
        if mismatch.size() == 0 {
            return Ok(form);
        } else if nearest.as_ref().is_none_or(|nearest| mismatch.size() < nearest.size()) {
            nearest = Some(mismatch);
        }
    }
    let (name, nearest) = (opcode.name(), nearest.unwrap_or_default());
    let is_unknown = |word: &&&str| !Modifiers::default().add(word, opcode);
    Err(match (others.iter().find(is_unknown), &nearest.left_over[..], &nearest.missing[..]) {
        (Some(word), ..) => error(span, format!("Unknown modifier '.{word}'")),
        (_, [word, ..], _) if !nearest.wrong_types => noted(
            span,
            format!("Illegal modifier '.{word}' for instruction '{name}'"),
            "it does not go with this instruction, its types or its other modifiers",
        ),
        (_, _, [pattern, ..]) if !nearest.wrong_types => {
            let wanted: Vec<_> =
                choices(pattern).map(|choice| format!(".{}", choice.word)).collect();
            error(span, format!("Instruction '{name}' requires {} here", wanted.join(" or ")))
        }
        _ => error(span, format!("Unexpected instruction types specified for '{name}'")),
    })
}

/// The few rules that would take many rows of the table.
fn conflict(opcode: Opcode, modifiers: Modifiers) -> Option<&'static str> {
    let is_im2col = matches!(modifiers.mode(), Some(Mode::Im2col | Mode::Im2colNoOffs));
    if is_im2col && modifiers.dimensions() < 3 {
        return Some("im2col needs three dimensions or more");
    }
    let ty = modifiers.types()[0].filter(|_| opcode.is_checked())?;
    let is_shared = matches!(modifiers.space(), Some(Space::Shared | Space::SharedCluster));
    Some(match opcode {
        _ if modifiers.vector() * ty.bits() > 128 => "a vector may have 128 bits at most",
        _ if modifiers.has(Flag::CacheHint) && is_shared => "a cache hint needs global memory",
        Opcode::WgmmaMma
            if !modifiers.element_type(Matrix::A).is_float()
                && modifiers.shape().n > 32
                && !modifiers.shape().n.is_multiple_of(16) =>
        {
            "above 32, the N of an integer product is a multiple of 16"
        }
        Opcode::MbarrierExpectTx
        | Opcode::MbarrierCompleteTx
        | Opcode::MbarrierArrive
        | Opcode::MbarrierArriveDrop
        | Opcode::MbarrierTestWait
        | Opcode::MbarrierTryWait
        | Opcode::MultimemLdReduce
        | Opcode::MultimemSt
        | Opcode::MultimemRed
            if modifiers.scope().is_some()
                != modifiers.semantics().is_some_and(|it| it != Semantics::Weak) =>
        {
            "an ordering and a scope go together"
        }
        _ if modifiers.has(Flag::AccF32) && modifiers.operation() != Some(Operation::Add) => {
            "only a sum has a precision"
        }
        Opcode::Mov if ty == Type::Pred && modifiers.vector() > 1 => "predicates form no vectors",
        Opcode::Sub if matches!(ty, Type::U16x2 | Type::S16x2) => "only add takes packed integers",
        Opcode::Cvt if modifiers.has(Flag::Sat) && holds_all_of(ty, modifiers.source_type()) => {
            "the result type holds every source value, so .sat has no meaning"
        }
        _ => return None,
    })
}

fn holds_all_of(wide: Type, narrow: Type) -> bool {
    let sign_bit = u32::from(wide.is_signed() && narrow.is_unsigned());
    let holds_sign = wide.is_signed() || narrow.is_unsigned();
    wide.is_integer()
        && narrow.is_integer()
        && holds_sign
        && wide.bits() >= narrow.bits() + sign_bit
}

/// The instructions that some later targets lack.
fn check_special_targets(
    opcode: Opcode,
    modifiers: Modifiers,
    span: Span,
    module: &Module,
) -> Fallible<()> {
    let (arch, name) = (module.target.arch, opcode.name());
    let note = match opcode {
        Opcode::WgmmaMma
        | Opcode::WgmmaFence
        | Opcode::WgmmaCommitGroup
        | Opcode::WgmmaWaitGroup
            if (arch.number, arch.suffix) != (90, ArchSuffix::Specific) =>
        {
            "it needs .target sm_90a"
        }
        Opcode::Setmaxnreg | Opcode::Tcgen05 | Opcode::TensormapReplace
            if arch.suffix == ArchSuffix::None =>
        {
            "it needs a target with a suffix, such as sm_90a"
        }
        Opcode::WmmaLoad | Opcode::WmmaStore | Opcode::WmmaMma
            if !modifiers.has(Flag::Aligned) && module.version >= Version::from_tenths(63) =>
        {
            "from PTX ISA 6.3 on, it needs .aligned"
        }
        Opcode::Shfl | Opcode::Vote
            if !modifiers.has(Flag::Sync)
                && arch.number >= 70
                && module.version >= Version::from_tenths(64) =>
        {
            "from sm_70 on, it needs .sync and a member mask"
        }
        _ => return Ok(()),
    };
    Err(noted(span, format!("Instruction '{name}' not supported on .target '{arch}'"), note))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The table is text, so the compiler cannot see a misspelt word in it.
    #[test]
    fn every_word_of_the_table_has_a_meaning() {
        let forms = |&opcode| forms::of(opcode).iter().map(move |form| (opcode, form));
        let sample = |choice: Choice| choice.word.replace("nNk", "n8k");
        for (opcode, form) in Opcode::ALL.iter().flat_map(forms) {
            let mut modifiers = Modifiers::default();
            for pattern in form.modifiers.split_whitespace() {
                for word in choices(pattern).map(sample) {
                    assert!(Modifiers::default().add(&word, opcode), "{word}");
                }
                modifiers.add(&sample(choices(pattern).next().unwrap()), opcode);
            }
            let slots = form.operands().map(|text| Slot::from_text(text, opcode, modifiers));
            assert!(slots.collect::<Vec<_>>().len() < MOST_SLOTS, "{}", form.modifiers);
        }
    }

    #[test]
    fn every_flag_has_a_bit() {
        assert!(Flag::ALL.len() <= 8 * crate::modifiers::FLAG_BYTES);
    }
}
