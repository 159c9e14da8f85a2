//! How many registers each block needs.

use ir::{File, Function, Value};

use super::Liveness;

/// A set of values that empties in constant time.
pub struct LiveSet {
    stamps: Vec<u32>,
    current: u32,
    len: u32,
}

impl LiveSet {
    pub fn new(value_count: usize) -> LiveSet {
        LiveSet { stamps: vec![0; value_count], current: 1, len: 0 }
    }

    /// Makes the set hold just `values`.
    pub fn reset(&mut self, values: impl Iterator<Item = Value>) {
        self.current += 1;
        self.len = 0;
        values.for_each(|value| _ = self.insert(value));
    }

    /// Returns whether the value is new to the set.
    pub fn insert(&mut self, value: Value) -> bool {
        let is_new =
            std::mem::replace(&mut self.stamps[value.index()], self.current) != self.current;
        self.len += is_new as u32;
        is_new
    }

    pub fn remove(&mut self, value: Value) {
        self.len -= (std::mem::take(&mut self.stamps[value.index()]) == self.current) as u32;
    }

    pub fn contains(&self, value: Value) -> bool {
        self.stamps[value.index()] == self.current
    }

    pub fn len(&self) -> u32 {
        self.len
    }
}

/// The most values of `file` that are live at once in each block of an SSA function.
pub fn block_pressures(function: &Function, liveness: &Liveness, file: File) -> Vec<u32> {
    // The spare entry is always live, and not counted.
    let spare = Value(function.value_count() as u32);
    let mut live = LiveSet::new(spare.index() + 1);
    let operands = &function.operands;
    let pressure = |id| {
        let outliving = liveness.live_out(function, id);
        live.reset(outliving.filter(|value| function.files[value.index()] == file).chain([spare]));
        let mut peak = live.len();
        for inst in function[id].insts.iter().rev() {
            operands
                .dsts(inst)
                .iter()
                .filter_map(|dst| dst.value_in(file))
                .for_each(|value| live.remove(value));
            for used in operands.uses(inst) {
                live.insert(Value(used.index_in_or(file, spare.index()) as u32));
            }
            peak = peak.max(live.len());
        }
        peak - 1
    };
    function.block_ids().map(pressure).collect()
}

/// The liveness of all values, and each block's need of general registers. Passes hand it on for as
/// long as they keep it true.
pub struct Demand {
    pub liveness: Liveness,
    pub pressures: Vec<u32>,
}

impl Demand {
    pub fn new(function: &Function) -> Demand {
        let liveness = Liveness::new(function, None);
        Demand { pressures: block_pressures(function, &liveness, File::Gpr), liveness }
    }

    pub fn peak(&self) -> u32 {
        self.pressures.iter().copied().max().unwrap_or(0)
    }
}
