//! The defining instruction and the use count of each value of an SSA function.

use ir::{BlockId, Function, Inst, Operand, Operands};

/// Definitions recorded as a pass walks forwards. Phis are not among them.
pub struct Definitions {
    seen: Vec<(Inst, BlockId)>,
    number: Vec<u32>,
}

impl Definitions {
    pub fn new(function: &Function) -> Definitions {
        Definitions {
            seen: Vec::with_capacity(function.inst_count()),
            number: vec![u32::MAX; function.value_count()],
        }
    }

    /// Records `inst`, and returns its number.
    pub fn record(&mut self, operands: &Operands, inst: Inst, block: BlockId) -> u32 {
        let number = self.seen.len() as u32;
        for value in operands.dsts(&inst).iter().filter_map(|dst| dst.value()) {
            if value.index() >= self.number.len() {
                self.number.resize(value.index() + 1, u32::MAX);
            }
            self.number[value.index()] = number;
        }
        self.seen.push((inst, block));
        number
    }

    /// How many instructions have been recorded.
    pub fn count(&self) -> u32 {
        self.seen.len() as u32
    }

    /// How many have been recorded since the one that defines `value`, which is among them.
    pub fn age(&self, value: Operand) -> u32 {
        self.count() - 1 - self.number[value.data as usize]
    }

    pub fn numbered(&self, number: u32) -> Option<&(Inst, BlockId)> {
        self.seen.get(number as usize)
    }

    /// The unguarded instruction that defines the value which `operand` names, with its block.
    pub fn located(&self, operand: Operand) -> Option<(Inst, BlockId)> {
        let number = *self.number.get(operand.value()?.index())?;
        self.numbered(number).copied().filter(|(inst, _)| !inst.is_guarded())
    }

    pub fn of(&self, operand: Operand) -> Option<Inst> {
        self.located(operand).map(|(inst, _)| inst)
    }

    /// The instruction whose results are exactly these two words.
    pub fn of_pair(&self, operands: &Operands, pair: [Operand; 2]) -> Option<Inst> {
        self.of(pair[0]).filter(|inst| operands.dsts(inst) == [pair[0].bare(), pair[1].bare()])
    }
}

/// How many operands read each value.
pub fn use_counts(function: &Function) -> Vec<u32> {
    let spare = function.value_count();
    let mut counts = vec![0; spare + 1];
    let mut count = |uses: &[Operand]| uses.iter().for_each(|it| counts[it.index_or(spare)] += 1);
    for block in &function.blocks {
        block.phis.iter().for_each(|phi| count(&phi.args));
        block.insts.iter().for_each(|inst| count(function.operands.uses(inst)));
    }
    counts.pop();
    counts
}

/// The results of matrix products, and the phis that pass them on.
pub fn find_accumulated(function: &Function, is_product: fn(&Inst) -> bool) -> Vec<bool> {
    let mut is_accumulated = vec![false; function.value_count()];
    let insts = function.blocks.iter().flat_map(|block| &block.insts);
    let products = insts.filter(|inst| is_product(inst));
    let mut results = products
        .flat_map(|inst| function.operands.dsts(inst))
        .filter_map(|dst| dst.value())
        .peekable();
    if results.peek().is_some() {
        results.for_each(|value| is_accumulated[value.index()] = true);
        for phi in function.blocks.iter().flat_map(|block| &block.phis) {
            is_accumulated[phi.dst.data as usize] = phi
                .args
                .iter()
                .filter_map(|arg| arg.value())
                .any(|arg| is_accumulated[arg.index()]);
        }
    }
    is_accumulated
}
