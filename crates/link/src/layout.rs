//! Places the variables, the branch tables and the debug sections.
//!
//! A function has one code for all kernels, so a shared variable or a table has one offset in every
//! kernel that may reach it. Each goes to the lowest offset that is free in all of those.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use cubin::{Arch, Features, Graph};
use rustc_hash::FxHashMap;
use sass::sm90::abi;

use crate::objects::{Area, Id, Program, Role, Table, is_common, is_shared};
use crate::reach::{Ascent, Reach};
use crate::resolve::Names;
use crate::{Result, refuse};

const BANK_BYTES: u64 = abi::BANK_BYTES as u64;
const MOST_ZEROED_BYTES: u64 = 1 << 48;
const DYNAMIC_ALIGN: u64 = 16;
/// From this architecture on, the system has the start of shared memory.
const FIRST_WITH_RESERVED_SHARED: u32 = 90;

#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub size: u64,
    /// 0 if nothing is there.
    pub align: u64,
}

/// What a kernel has for itself.
#[derive(Clone, Default)]
pub struct KernelMemory {
    /// With the part that the system reserves, and up to where dynamic memory starts.
    pub shared: Extent,
    pub tables: Extent,
    /// The sections in those.
    pub table_parts: Vec<Id>,
}

pub struct Layout<'a> {
    areas: [Extent; 3],
    pub debug_sizes: FxHashMap<&'a str, u64>,
    /// For each section, where it starts in the output's.
    pub starts: Table<u64>,
    /// The offsets of common and shared variables.
    places: FxHashMap<Id, u64>,
    /// Where dynamic shared memory starts, for the routines that name it.
    pub dynamic: FxHashMap<usize, u64>,
    /// In the order of [`Reach::kernels`].
    pub kernels: Vec<KernelMemory>,
}

/// The bytes at the start of shared memory that belong to the system.
pub fn reserved_shared(arch: Arch) -> u64 {
    if arch.number >= FIRST_WITH_RESERVED_SHARED { abi::RESERVED_SHARED_BYTES.into() } else { 0 }
}

impl Extent {
    /// Adds a part at the end, and gives its offset.
    fn append(&mut self, size: u64, align: u64) -> u64 {
        let offset = aligned(self.size, align);
        self.cover(offset.saturating_add(size), align);
        offset
    }

    fn cover(&mut self, end: u64, align: u64) {
        *self = Extent { size: self.size.max(end), align: self.align.max(align).max(1) };
    }
}

fn aligned(offset: u64, align: u64) -> u64 {
    offset.checked_next_multiple_of(align.max(1)).unwrap_or(u64::MAX)
}

impl KernelMemory {
    pub fn static_shared_bytes(&self, arch: Arch) -> u64 {
        self.shared.size.saturating_sub(reserved_shared(arch))
    }
}

/// The ranges that are taken in one memory of each kernel.
struct Occupancy(Vec<Vec<Range<u64>>>);

impl Occupancy {
    /// Takes the lowest range from `start` on that is free in all of `kernels`.
    fn take(&mut self, kernels: &[usize], start: u64, size: u64, align: u64) -> Range<u64> {
        let mut taken = Vec::from_iter(kernels.iter().flat_map(|&kernel| &self.0[kernel]));
        taken.sort_unstable_by_key(|range| range.start);
        let mut offset = aligned(start, align);
        for range in taken {
            if offset.saturating_add(size) <= range.start {
                break;
            }
            offset = offset.max(aligned(range.end, align));
        }
        let range = offset..offset.saturating_add(size);
        for &kernel in kernels {
            // Joining neighbours keeps the lists short.
            match self.0[kernel].last_mut() {
                Some(last) if aligned(last.end, align) == offset => last.end = range.end,
                _ => self.0[kernel].push(range.clone()),
            }
        }
        range
    }
}

pub fn place<'a>(program: &Program<'a>, names: &Names, reach: &Reach) -> Result<Layout<'a>> {
    let mut layout = Layout {
        areas: Default::default(),
        debug_sizes: FxHashMap::default(),
        starts: program.for_sections(0),
        places: FxHashMap::default(),
        dynamic: FxHashMap::default(),
        kernels: vec![KernelMemory::default(); reach.kernels.len()],
    };
    layout.place_data(program, names)?;
    layout.place_tables(program, reach)?;
    layout.place_shared(program, names, reach)?;
    Ok(layout)
}

impl<'a> Layout<'a> {
    pub fn area(&self, area: Area) -> Extent {
        self.areas[area as usize]
    }

    /// A symbol's offset in its section of the output, or in shared memory.
    pub fn offset(&self, program: &Program, id: Id) -> u64 {
        match program.role(id) {
            Role::None | Role::Shared => self.places.get(&id).copied().unwrap_or(0),
            _ => self.starts[program.home(id)] + program.symbol(id).value,
        }
    }

    fn place_data(&mut self, program: &Program<'a>, names: &Names) -> Result {
        for (id, role) in program.sections() {
            let section = program.section(id);
            if let Role::Data(area) = role {
                self.starts[id] = self.areas[area as usize].append(section.size, section.align);
            } else if role == Role::Debug {
                let size = self.debug_sizes.entry(section.name).or_default();
                self.starts[id] = std::mem::replace(size, *size + section.size);
            }
        }
        for (id, _) in
            program.symbols().filter(|&(id, it)| is_common(it) && names.meanings[id] == id)
        {
            let (size, align) = names.room[&id];
            self.places.insert(id, self.areas[Area::Zeroed as usize].append(size, align));
        }
        for (area, limit, what) in [
            (Area::Constant, BANK_BYTES, "constant"),
            (Area::Initialised, cubin::MAX_INITIALISED_BYTES, "initialised global"),
            (Area::Zeroed, MOST_ZEROED_BYTES, "global"),
        ] {
            let size = self.area(area).size;
            if size > limit {
                let parts = program.sections().filter(|&(_, role)| role == Role::Data(area));
                let largest =
                    parts.map(|(id, _)| (program.section(id).size, program.input(id).name)).max();
                let most = largest.map(|(size, name)| format!("; '{name}' has most, with {size}"));
                let most = most.unwrap_or_default();
                refuse!(
                    "The program uses too much {what} data: {size} bytes exceed the limit of {limit}{most}"
                );
            }
        }
        Ok(())
    }

    fn place_tables(&mut self, program: &Program, reach: &Reach) -> Result {
        let (mut bank, mut ascent) =
            (Occupancy(vec![Vec::new(); self.kernels.len()]), Ascent::new(reach));
        // A kernel's code may count on its own tables coming first.
        let is_function = |&at: &usize| reach.is_live[at] && !program.routines[at].is_kernel;
        let functions = (0..program.routines.len()).filter(is_function);
        for routine in reach.kernels.iter().copied().chain(functions) {
            let Some(id) = program.routines[routine].tables else { continue };
            let (section, kernels) = (program.section(id), ascent.kernels(&[routine]));
            let range = bank.take(&kernels, 0, section.size, section.align);
            if range.end > BANK_BYTES {
                let name = program.describe(program.routines[routine].symbol);
                refuse!(
                    "The tables of {name} do not fit in the {BANK_BYTES} bytes that a kernel has"
                );
            }
            self.starts[id] = range.start;
            for kernel in kernels {
                self.kernels[kernel].tables.cover(range.end, section.align);
                self.kernels[kernel].table_parts.push(id);
            }
        }
        Ok(())
    }

    fn place_shared(&mut self, program: &Program, names: &Names, reach: &Reach) -> Result {
        let mut users = BTreeMap::<Id, Vec<usize>>::new();
        // For each routine that names dynamic memory, the alignment that it expects.
        let mut dynamic = BTreeMap::<usize, u64>::new();
        for (at, routine) in
            program.routines.iter().enumerate().filter(|&(at, _)| reach.is_live[at])
        {
            for relocation in program.relocations(routine.code) {
                let id = names.meanings[Id { index: relocation.symbol, ..routine.code }];
                if program.role(id) == Role::Shared {
                    users.entry(id).or_default().push(at);
                } else if program.role(id) == Role::None && is_shared(program.symbol(id)) {
                    let align = dynamic.entry(at).or_insert(DYNAMIC_ALIGN);
                    *align = names.room.get(&id).map_or(0, |room| room.1).max(*align);
                }
            }
        }
        let (mut memory, mut ascent) =
            (Occupancy(vec![Vec::new(); self.kernels.len()]), Ascent::new(reach));
        let mut variables =
            Vec::from_iter(users.iter().map(|(&id, users)| (id, ascent.kernels(users))));
        // What one kernel has for itself fills the gaps that the rest leaves.
        variables
            .sort_by_key(|(id, kernels)| (kernels.len() == 1, Reverse(program.symbol(*id).value)));
        let reserved = reserved_shared(program.arch);
        for (id, kernels) in variables {
            let (size, align) = (program.symbol(id).size, program.symbol(id).value);
            let range = memory.take(&kernels, reserved, size, align);
            self.places.insert(id, range.start - reserved);
            kernels
                .into_iter()
                .for_each(|kernel| self.kernels[kernel].shared.cover(range.end, align));
        }
        self.place_dynamic(program, reach, &dynamic);

        let limit = match program.arch.features {
            Features::Exact => sass::Chip::Sm90.platform().most_shared_bytes(),
            _ => abi::MAX_STATIC_SHARED_BYTES,
        };
        for (memory, &kernel) in self.kernels.iter().zip(&reach.kernels) {
            let bytes = memory.static_shared_bytes(program.arch);
            if bytes > limit.into() {
                let name = program.describe(program.routines[kernel].symbol);
                refuse!(
                    "Entry function {name} uses too much shared data: {bytes} bytes exceed the limit of {limit}"
                );
            }
        }
        Ok(())
    }

    /// Kernels that share a routine which names dynamic memory must all start it at one offset.
    fn place_dynamic(&mut self, program: &Program, reach: &Reach, users: &BTreeMap<usize, u64>) {
        let (count, reserved) = (self.kernels.len(), reserved_shared(program.arch));
        let (mut ties, mut ascent) = (vec![Vec::new(); count + users.len()], Ascent::new(reach));
        for (node, &routine) in (count..).zip(users.keys()) {
            for kernel in ascent.kernels(&[routine]) {
                ties[kernel].push(node);
                ties[node].push(kernel);
            }
        }
        let groups = Graph(ties).spread((0..users.len()).map(|user| (count + user, user)));
        let (of_kernels, of_users) = groups.split_at(count);
        let mut extents = vec![Extent { size: reserved, align: 1 }; users.len()];
        for (&group, &align) in of_users.iter().flatten().zip(users.values()) {
            extents[group].cover(0, align);
        }
        for (memory, group) in self.kernels.iter().zip(of_kernels) {
            group.iter().for_each(|&group| extents[group].cover(memory.shared.size, 1));
        }
        let start = |group: usize| aligned(extents[group].size, extents[group].align);
        for (memory, group) in self.kernels.iter_mut().zip(of_kernels) {
            group.iter().for_each(|&group| memory.shared.cover(start(group), extents[group].align));
        }
        let starts = of_users.iter().flatten().map(|&group| start(group) - reserved);
        self.dynamic.extend(users.keys().copied().zip(starts));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_kernels_reuses_its_offsets() {
        let mut memory = Occupancy(vec![Vec::new(); 6]);
        let starts =
            [0, 1, 2, 3, 4].map(|kernel| memory.take(&[kernel, kernel + 1], 8, 100, 8).start);
        assert_eq!(starts, [8, 112, 8, 112, 8]);
        assert_eq!(memory.take(&[1, 2], 8, 4, 4).start, 212);
    }
}
