//! From a statement's offset in the PTX to its line there, and to the place that `.loc` gives it.

use std::collections::HashMap;
use std::ops::Index;

use ptx::{Function, Module, SourceFile, SourcePoint};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PlaceId(u32);

/// A line of the source, as reached through one chain of inlined calls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    /// A position in [`SourceMap::files`].
    pub file: u32,
    pub line: u32,
    pub caller: Option<PlaceId>,
    /// Where the name of the inlined function starts in [`SourceMap::names`].
    pub name: u32,
    /// Whether it is the caller of another place.
    pub is_call: bool,
}

/// What the tables need of a module. It outlives the bodies of the module's functions.
pub struct SourceMap<'s> {
    source: &'s [u8],
    line_starts: Vec<u32>,
    pub(crate) files: Vec<SourceFile<'s>>,
    /// The contents of `.debug_str`.
    pub(crate) names: Vec<u8>,
    places: Vec<Place>,
    /// Each origin at which the place changes, in order.
    changes: Vec<(u32, Option<PlaceId>)>,
}

impl Index<PlaceId> for SourceMap<'_> {
    type Output = Place;

    fn index(&self, id: PlaceId) -> &Place {
        &self.places[id.0 as usize]
    }
}

/// What is needed only while a map is made.
struct Builder<'m, 's> {
    map: SourceMap<'s>,
    module: &'m Module<'s>,
    file_positions: HashMap<u32, u32>,
    known: HashMap<(u32, u32, Option<PlaceId>, u32), PlaceId>,
}

impl Builder<'_, '_> {
    /// None for line 0, which marks code that belongs to no line, and for an undeclared file.
    fn place(&mut self, point: SourcePoint, caller: Option<PlaceId>, name: u32) -> Option<PlaceId> {
        let (&file, line) = (self.file_positions.get(&point.file)?, point.line);
        let places = &mut self.map.places;
        if let Some(PlaceId(caller)) = caller {
            places[caller as usize].is_call = true;
        }
        let add = || {
            places.push(Place { file, line, caller, name, is_call: false });
            PlaceId(places.len() as u32 - 1)
        };
        (line > 0).then(|| *self.known.entry((file, line, caller, name)).or_insert_with(add))
    }

    fn add(&mut self, function: &Function) {
        let Some(first) = function.instructions.first() else { return };
        // `inlined_at` means the latest `.loc` with that file, line and column.
        let mut latest: HashMap<SourcePoint, Option<PlaceId>> = HashMap::new();
        let has_inlining = function.locations.iter().any(|location| location.inlined.is_some());
        let mut changes = Vec::new();
        for location in &function.locations {
            let (caller, name) = match location.inlined {
                Some(ptx::Inlined { label, offset, at }) => {
                    let caller =
                        latest.get(&at).copied().unwrap_or_else(|| self.place(at, None, 0));
                    (caller, self.name_at(label, offset))
                }
                None => (None, 0),
            };
            let place = self.place(location.point, caller, name).or(caller);
            if has_inlining {
                latest.insert(location.point, place);
            }
            let next = function.instructions.get(location.position as usize);
            changes.extend(next.map(|instruction| (instruction.offset, place)));
        }
        // The first `.loc` is that of the declaration, and holds for what comes before it.
        let opening = changes.first().and_then(|&(_, place)| place);
        self.map.changes.extend([(function.span.start, opening), (first.offset, opening)]);
        self.map.changes.extend(changes);
    }

    /// A name that is not in the section is the empty string at its end.
    fn name_at(&mut self, label: &str, offset: u64) -> u32 {
        let strings = &self.module.debug_strings;
        let start = strings.labels.get(label).or((label == "debug_str").then_some(&0));
        let end = strings.bytes.len() as u64;
        if self.map.names.is_empty() {
            self.map.names = [&strings.bytes[..], &[0]].concat();
        }
        start.map_or(end, |&start| offset.saturating_add(start.into()).min(end)) as u32
    }
}

impl<'s> SourceMap<'s> {
    pub fn new(module: &Module<'s>) -> Self {
        let ends = memchr::memchr_iter(b'\n', module.source);
        let map = SourceMap {
            source: module.source,
            line_starts: [0].into_iter().chain(ends.map(|end| end as u32 + 1)).collect(),
            files: module.files.clone(),
            names: Vec::new(),
            places: Vec::new(),
            changes: Vec::new(),
        };
        let file_positions = module.files.iter().map(|file| file.index).zip(0..).collect();
        let mut builder = Builder { map, module, file_positions, known: HashMap::new() };
        module.functions.iter().for_each(|function| builder.add(function));
        builder.map.changes.sort_by_key(|&(origin, _)| origin);
        builder.map
    }

    pub(crate) fn place_at(&self, origin: u32) -> Option<PlaceId> {
        self.changes[..self.changes.partition_point(|&(start, _)| start <= origin)].last()?.1
    }

    /// The path and the line that `.loc` gives a statement.
    pub fn source_line(&self, origin: u32) -> Option<(&'s [u8], u32)> {
        let place = &self[self.place_at(origin)?];
        Some((self.files[place.file as usize].path, place.line))
    }

    /// From 1.
    pub fn ptx_line(&self, origin: u32) -> u32 {
        self.line_starts.partition_point(|&start| start <= origin) as u32
    }

    pub(crate) fn ptx_lines(&self) -> impl Iterator<Item = &'s [u8]> {
        let ends = self.line_starts[1..].iter().map(|&end| end as usize).chain([self.source.len()]);
        self.line_starts.iter().zip(ends).map(|(&start, end)| &self.source[start as usize..end])
    }
}
