//! Tracks what issuing an instruction early does to register pressure.
//!
//! It keeps the pressure that would follow each waiting instruction if the rest went in the given
//! order. An instruction may overtake others only if that stays within the limit, so the scheduler
//! can always go on with the oldest and never paints itself into a corner.

use ir::{BlockId, Function, Inst, Kind, Operand, Operands};

use crate::analysis::{LiveSet, Liveness};

/// General registers and predicates.
const FILES: usize = 2;
const NONE: u32 = u32::MAX;
/// The profile's entry for an instruction that has issued.
const ISSUED: i32 = i32::MIN / 2;
/// Growth beyond this many registers is not told apart.
const MAX_GROWTH: usize = 4;

pub struct Pressure {
    limits: [i32; FILES],
    profiles: [Vec<i32>; FILES],
    live: LiveSet,
    /// For each value that dies in the block, its last waiting use as an index into `uses`.
    last_use: Vec<u32>,
    /// A user, and the use before it.
    uses: Vec<(u32, u32)>,
    /// How many registers each instruction was last found to add.
    growth: Vec<[u8; FILES]>,
    /// For each growth, a waiting instruction that cannot be overtaken with it.
    walls: [[u32; MAX_GROWTH + 1]; FILES],
}

fn file_of(operand: &Operand) -> usize {
    (operand.kind == Kind::Pred) as usize
}

impl Pressure {
    pub fn new(function: &Function, limits: [u32; FILES]) -> Pressure {
        Pressure {
            limits: limits.map(|limit| limit as i32),
            profiles: Default::default(),
            live: LiveSet::new(function.value_count()),
            last_use: vec![NONE; function.value_count()],
            uses: Vec::new(),
            growth: Vec::new(),
            walls: [[NONE; MAX_GROWTH + 1]; FILES],
        }
    }

    pub fn limit_registers(&mut self, limit: u32) {
        self.limits[0] = limit as i32;
    }

    pub fn start_block(&mut self, function: &Function, id: BlockId, liveness: &Liveness) {
        let (insts, operands) = (&function[id].insts, &function.operands);
        let mut counts = [0; FILES];
        self.live.reset(std::iter::empty());
        for value in liveness.live_out(function, id) {
            counts[(function.files[value.index()] == ir::File::Pred) as usize] +=
                self.live.insert(value) as i32;
            self.last_use[value.index()] = NONE;
        }
        self.uses.clear();
        for (inst, node) in insts.iter().zip(0..) {
            for value in operands.uses(inst).iter().filter_map(|used| used.value()) {
                let before = self.last_use[value.index()];
                let is_repeat =
                    self.uses.get(before as usize).is_some_and(|&(user, _)| user == node);
                if !self.live.contains(value) && !is_repeat {
                    self.last_use[value.index()] = self.uses.len() as u32;
                    self.uses.push((node, before));
                }
            }
        }
        self.profiles.iter_mut().for_each(|profile| profile.resize(insts.len(), 0));
        self.growth.clear();
        self.growth.resize(insts.len(), [0; FILES]);
        for (node, inst) in insts.iter().enumerate().rev() {
            (0..FILES).for_each(|file| self.profiles[file][node] = counts[file]);
            for dst in operands.dsts(inst).iter().filter(|dst| dst.is_value()) {
                counts[file_of(dst)] -= self.live.contains(ir::Value(dst.data)) as i32;
            }
            for used in operands.uses(inst).iter().filter(|used| used.is_value()) {
                counts[file_of(used)] += self.live.insert(ir::Value(used.data)) as i32;
            }
        }
        // A terminator never issues here, so what it reads stays live to the end.
        if let Some(last) = insts.last().filter(|inst| inst.is_terminator()) {
            operands
                .uses(last)
                .iter()
                .filter_map(|used| used.value())
                .for_each(|value| self.last_use[value.index()] = NONE);
        }
    }

    /// Whether `node` is already known not to fit.
    pub fn is_walled_off(&self, node: usize) -> bool {
        let [registers, predicates] = self.growth[node];
        self.walls[0][registers as usize].min(self.walls[1][predicates as usize]) < node as u32
    }

    /// Issues `node` if there is room, which for `oldest` there always is.
    pub fn try_issue(
        &mut self,
        operands: &Operands,
        insts: &[Inst],
        oldest: usize,
        node: usize,
    ) -> bool {
        let inst = &insts[node];
        let mut defined = [0; FILES];
        operands
            .dsts(inst)
            .iter()
            .filter(|dst| dst.is_value())
            .for_each(|dst| defined[file_of(dst)] += 1);
        let mut growth = defined;
        let mut ending = arrayvec::ArrayVec::<(Operand, u32), { ir::MAX_OPERANDS }>::new();
        for used in operands.uses(inst).iter().filter(|used| used.is_value()) {
            let last = self.last_use[used.data as usize];
            let Some(&(_, mut before)) =
                self.uses.get(last as usize).filter(|&&(user, _)| user as usize == node)
            else {
                continue;
            };
            if ending.iter().any(|(other, _)| other.data == used.data) {
                continue;
            }
            while let Some(&(_, earlier)) = self
                .uses
                .get(before as usize)
                .filter(|&&(user, _)| self.profiles[0][user as usize] < ISSUED / 2)
            {
                before = earlier;
            }
            self.uses[last as usize].1 = before;
            growth[file_of(used)] -= (before == NONE) as i32;
            ending.push((*used, before));
        }
        for file in (0..FILES).filter(|&file| growth[file] > 0) {
            let room = self.limits[file] - growth[file];
            let overtaken = &self.profiles[file][oldest..node];
            if overtaken.iter().fold(ISSUED, |peak, &count| peak.max(count)) > room {
                let wall = oldest + overtaken.iter().position(|&count| count > room).unwrap_or(0);
                let class = (growth[file] as usize).min(MAX_GROWTH);
                self.growth[node][file] = class as u8;
                self.walls[file][class..]
                    .iter_mut()
                    .for_each(|known| *known = (*known).min(wall as u32));
                return false;
            }
        }

        for file in (0..FILES).filter(|&file| growth[file] != 0) {
            self.profiles[file][oldest..node].iter_mut().for_each(|count| *count += growth[file]);
        }
        for &(used, before) in &ending {
            self.last_use[used.data as usize] = before;
            if let Some(&(user, _)) = self.uses.get(before as usize) {
                self.profiles[file_of(&used)][user as usize..node]
                    .iter_mut()
                    .for_each(|count| *count -= 1);
                // That user now ends the value, so it may add less than it did.
                self.growth[user as usize] = [0; FILES];
            }
        }
        self.profiles.iter_mut().for_each(|profile| profile[node] = ISSUED);
        self.walls = [[NONE; MAX_GROWTH + 1]; FILES];
        true
    }
}
