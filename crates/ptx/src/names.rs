//! What each name means in the current scope.
//!
//! A declaration such as `%r<100>` is one entry, a family, whatever its count. Its members are found
//! by prefix and number, and become registers when they are first used.

use rustc_hash::FxHashMap;

use crate::cursor::Numbered;
use crate::{FuncId, List, LocalId, RegId, Type, VarId};

/// A register of one or more lanes, which are consecutive scalars.
#[derive(Clone, Copy)]
pub struct Register {
    pub first: RegId,
    pub ty: Type,
    pub lanes: u8,
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Register(Register),
    Variable(VarId),
    Local(LocalId),
    Function(FuncId),
    Prototype(FuncId),
    BranchTargets(List),
    CallTargets(List),
}

/// Stands for a register that has not been used yet.
pub const UNUSED: RegId = RegId(u32::MAX);

struct Binding<'s> {
    name: &'s str,
    meaning: Meaning,
    depth: u32,
    hides: Option<u32>,
}

struct Family<'s> {
    prefix: &'s str,
    count: u32,
    depth: u32,
    hides: Option<u32>,
    /// An inner declaration may hide a member, so the prefix alone does not settle a name.
    has_hidden_member: bool,
    members: Members,
}

/// The members of a family that have been used, or all of them if they are variables.
pub enum Members {
    Registers { ty: Type, lanes: u8, dense: Vec<RegId>, sparse: FxHashMap<u32, RegId> },
    Variables(Vec<Meaning>),
}

impl Members {
    pub fn registers(ty: Type, lanes: u8) -> Self {
        Self::Registers { ty, lanes, dense: Vec::new(), sparse: FxHashMap::default() }
    }
}

const RECENT: usize = 64;
/// A family's dense slots grow by this many, but never past its count.
const DENSE_STEP: usize = 1024;

pub struct Names<'s> {
    bindings: Vec<Binding<'s>>,
    by_name: FxHashMap<&'s str, u32>,
    families: Vec<Family<'s>>,
    by_prefix: FxHashMap<&'s str, u32>,
    /// For each depth and prefix, the lowest number in a name declared singly.
    lowest: FxHashMap<(u32, &'s str), u32>,
    /// Packed prefixes and their families. A prefix is never 0.
    recent: [(u64, u32); RECENT],
    depth: u32,
    /// How many more dense slots may be made. It keeps memory in proportion to the source.
    dense_budget: usize,
}

impl<'s> Names<'s> {
    pub fn new(source_bytes: usize) -> Self {
        Self {
            bindings: Vec::new(),
            by_name: FxHashMap::default(),
            families: Vec::new(),
            by_prefix: FxHashMap::default(),
            lowest: FxHashMap::default(),
            recent: [(0, 0); RECENT],
            depth: 0,
            dense_budget: source_bytes + (1 << 20),
        }
    }

    pub fn open_scope(&mut self) {
        self.depth += 1;
    }

    pub fn close_scope(&mut self) {
        while let Some(binding) = self.bindings.pop_if(|binding| binding.depth == self.depth) {
            restore(&mut self.by_name, binding.name, binding.hides);
            if let Some((prefix, _)) = split(binding.name) {
                self.lowest.remove(&(self.depth, prefix));
            }
        }
        while let Some(family) = self.families.pop_if(|family| family.depth == self.depth) {
            restore(&mut self.by_prefix, family.prefix, family.hides);
            self.forget(family.prefix);
        }
        self.depth -= 1;
    }

    /// Declares a name; or, if this scope has it already, gives what it means.
    pub fn declare(&mut self, name: &'s str, meaning: Meaning) -> Result<(), Meaning> {
        if let Some((index, number)) = self.family_of(name) {
            let family = &mut self.families[index];
            if family.depth == self.depth {
                return Err(match &family.members {
                    &Members::Registers { ty, lanes, .. } => {
                        Meaning::Register(Register { first: UNUSED, ty, lanes })
                    }
                    Members::Variables(all) => all[number as usize],
                });
            }
            family.has_hidden_member = true;
            let prefix = family.prefix;
            self.forget(prefix);
        }
        let hides = self.by_name.get(name).copied();
        if let Some(old) = hides.map(|index| &self.bindings[index as usize])
            && old.depth == self.depth
        {
            return Err(old.meaning);
        }
        if let Some((prefix, number)) = split(name) {
            let lowest = self.lowest.entry((self.depth, prefix)).or_insert(number);
            *lowest = number.min(*lowest);
        }
        self.by_name.insert(name, self.bindings.len() as u32);
        self.bindings.push(Binding { name, meaning, depth: self.depth, hides });
        Ok(())
    }

    /// Declares `prefix<count>`. False if this scope has that prefix, or a member's name, already.
    pub fn declare_family(&mut self, prefix: &'s str, count: u32, members: Members) -> bool {
        let (hides, depth) = (self.by_prefix.get(prefix).copied(), self.depth);
        if hides.is_some_and(|index| self.families[index as usize].depth == depth)
            || self.lowest.get(&(depth, prefix)).is_some_and(|&number| number < count)
        {
            return false;
        }
        self.by_prefix.insert(prefix, self.families.len() as u32);
        self.families.push(Family {
            prefix,
            count,
            depth,
            hides,
            has_hidden_member: false,
            members,
        });
        self.forget(prefix);
        true
    }

    /// The quick way to a register of a family that was used lately. `None` settles nothing.
    #[inline(always)]
    pub fn recent(&mut self, name: Numbered, registers: &mut Vec<Type>) -> Option<Register> {
        let (prefix, index) = self.recent[slot(name.prefix)];
        let family = self.families.get_mut(index as usize).filter(|_| prefix == name.prefix)?;
        let &mut Members::Registers { ty, lanes, ref mut dense, .. } = &mut family.members else {
            return None;
        };
        let first = dense.get_mut(name.number as usize)?;
        if *first == UNUSED {
            *first = allocate(registers, ty, lanes);
        }
        Some(Register { first: *first, ty, lanes })
    }

    /// What `name` means. A register used for the first time is added to `registers`.
    pub fn lookup(&mut self, name: &str, registers: &mut Vec<Type>) -> Option<Meaning> {
        let binding = self.by_name.get(name).map(|&index| index as usize);
        if let Some((index, number)) = self.family_of(name)
            && let family = &self.families[index]
            && binding.is_none_or(|binding| self.bindings[binding].depth < family.depth)
        {
            let is_innermost = self.by_prefix[family.prefix] as usize == index;
            if is_innermost && !family.has_hidden_member && family.prefix.len() <= 8 {
                let prefix = pack(family.prefix);
                self.recent[slot(prefix)] = (prefix, index as u32);
            }
            return Some(self.member(index, number, registers));
        }
        let meaning = &mut self.bindings[binding?].meaning;
        if let Meaning::Register(register) = meaning
            && register.first == UNUSED
        {
            register.first = allocate(registers, register.ty, register.lanes);
        }
        Some(*meaning)
    }

    /// The prefix and count of the family that `name` would be in, were its number lower.
    pub fn near_miss(&self, name: &str) -> Option<(&'s str, u32)> {
        let family = &self.families[*self.by_prefix.get(split(name)?.0)? as usize];
        Some((family.prefix, family.count))
    }

    fn family_of(&self, name: &str) -> Option<(usize, u32)> {
        let (prefix, number) = split(name)?;
        let mut index = *self.by_prefix.get(prefix)? as usize;
        while number >= self.families[index].count {
            index = self.families[index].hides? as usize;
        }
        Some((index, number))
    }

    fn member(&mut self, family: usize, number: u32, registers: &mut Vec<Type>) -> Meaning {
        let (index, count) = (number as usize, self.families[family].count as usize);
        let (ty, lanes, dense, sparse) = match &mut self.families[family].members {
            Members::Registers { ty, lanes, dense, sparse } => (*ty, *lanes, dense, sparse),
            Members::Variables(all) => return all[index],
        };
        if index >= dense.len() && sparse.is_empty() {
            let growth = (index + 1).next_multiple_of(DENSE_STEP).min(count) - dense.len();
            if growth <= self.dense_budget {
                self.dense_budget -= growth;
                dense.resize(dense.len() + growth, UNUSED);
            }
        }
        let first = match dense.get_mut(index) {
            Some(first) => first,
            None => sparse.entry(number).or_insert(UNUSED),
        };
        if *first == UNUSED {
            *first = allocate(registers, ty, lanes);
        }
        Meaning::Register(Register { first: *first, ty, lanes })
    }

    fn forget(&mut self, prefix: &str) {
        self.recent[slot(pack(prefix))] = (0, 0);
    }
}

#[inline]
pub fn allocate(registers: &mut Vec<Type>, ty: Type, lanes: u8) -> RegId {
    let first = RegId(registers.len() as u32);
    for _ in 0..lanes {
        registers.push(ty);
    }
    first
}

fn restore<'s>(map: &mut FxHashMap<&'s str, u32>, name: &'s str, hidden: Option<u32>) {
    match hidden {
        Some(index) => map.insert(name, index),
        None => map.remove(name),
    };
}

fn split(name: &str) -> Option<(&str, u32)> {
    let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((prefix, name[prefix.len()..].parse().ok()?))
}

fn pack(prefix: &str) -> u64 {
    prefix.bytes().fold(0, |packed, byte| packed << 8 | u64::from(byte))
}

#[inline]
fn slot(prefix: u64) -> usize {
    (prefix.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT.ilog2())) as usize
}
