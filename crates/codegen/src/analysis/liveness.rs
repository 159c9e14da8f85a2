//! Which values are live into each block.
//!
//! Walks backwards from each use that its block does not satisfy, so the cost is the size of the
//! answer. Works before SSA form as well as in it.

use std::ops::Range;

use ir::{BlockId, File, Function, Operand, Value};

use super::Lists;

pub struct Liveness {
    live_in: Lists<Value>,
    /// The blocks that define each value which crosses an edge, in order.
    defined_in: Lists<BlockId>,
    /// Each value's key in `defined_in`.
    key: Vec<u32>,
    /// For each block with one successor, its position among that one's predecessors.
    edge_position: Vec<u32>,
    file: Option<File>,
}

const LOCAL: u32 = u32::MAX;
/// Lists of this many entries may be built in vain.
const AFFORDABLE: usize = 1 << 20;

impl Liveness {
    /// Liveness of the values in `file`, or of all values.
    pub fn new(function: &Function, file: Option<File>) -> Liveness {
        Liveness::within(function, file, usize::MAX, |_| 0).expect("there is room for all")
    }

    /// Takes the values by `rank`, lowest first, until the lists hold more than `room` entries.
    /// If some are left then, it gives those instead.
    pub fn within(
        function: &Function,
        file: Option<File>,
        room: usize,
        rank: impl Fn(Value) -> u32,
    ) -> Result<Liveness, Vec<Value>> {
        let tracked = |operand: &Operand| select(file, *operand);
        let mut edge_position = vec![0; function.blocks.len()];
        for block in &function.blocks {
            block
                .preds
                .iter()
                .zip(0..)
                .for_each(|(pred, position)| edge_position[pred.index()] = position);
        }

        // Nothing crosses an edge if there is none, which spares a walk of the very largest kernels.
        let has_edges = !function[BlockId::ENTRY].succs.is_empty() || function.blocks.len() > 1;
        let values = if has_edges { function.value_count() } else { 0 };
        let (mut last_defined, mut key) = (vec![BlockId::NONE; values], vec![LOCAL; values]);
        let (mut exposed, mut earlier_defs) = (Vec::new(), Vec::new());
        for id in function.block_ids().filter(|_| has_edges) {
            let mut step = |uses: &[Operand], defs: &[Operand]| {
                for value in uses
                    .iter()
                    .filter_map(tracked)
                    .filter(|value| last_defined[value.index()] != id)
                {
                    key[value.index()] = 0;
                    exposed.push((value.0, id));
                }
                for value in defs.iter().filter_map(tracked) {
                    let before = std::mem::replace(&mut last_defined[value.index()], id);
                    if before != id && before != BlockId::NONE {
                        earlier_defs.push((value.0, before));
                    }
                }
            };
            function[id].phis.iter().for_each(|phi| step(&[], &[phi.dst]));
            function[id]
                .insts
                .iter()
                .for_each(|inst| step(function.operands.uses(inst), function.operands.dsts(inst)));
            if let [succ] = function[id].succs[..] {
                function[succ]
                    .phis
                    .iter()
                    .for_each(|phi| step(&[phi.args[edge_position[id.index()] as usize]], &[]));
            }
        }

        let mut crossing: Vec<Value> =
            (0..key.len() as u32).map(Value).filter(|value| key[value.index()] != LOCAL).collect();
        crossing.sort_by_key(|&value| rank(value));
        crossing.iter().zip(0..).for_each(|(value, number)| key[value.index()] = number);
        let last_defs = crossing.iter().map(|value| (value.0, last_defined[value.index()]));
        let defs = earlier_defs
            .into_iter()
            .chain(last_defs)
            .map(|(value, block)| (key[value as usize], block));
        let defs: Vec<_> =
            defs.filter(|&(key, block)| key != LOCAL && block != BlockId::NONE).collect();
        let defined_in = Lists::group(crossing.len(), &defs);
        exposed.iter_mut().for_each(|(value, _)| *value = key[*value as usize]);
        let used_in = Lists::group(crossing.len(), &exposed);

        // Counting first keeps huge lists that will not fit from ever being built.
        if room > AFFORDABLE && crossing.len().saturating_mul(function.blocks.len()) > room {
            let (mut walk, mut total) = (Walk::new(function, &defined_in, &used_in), 0);
            for number in 0..crossing.len() {
                if total > room {
                    return Err(crossing[number..].to_vec());
                }
                walk.visit(number, |_| total += 1);
            }
        }
        let (mut walk, mut pairs) = (Walk::new(function, &defined_in, &used_in), Vec::new());
        for (number, &value) in crossing.iter().enumerate() {
            if pairs.len() > room {
                return Err(crossing[number..].to_vec());
            }
            walk.visit(number, |block| pairs.push((block.0, value)));
        }
        Ok(Liveness {
            live_in: Lists::group(function.blocks.len(), &pairs),
            defined_in,
            key,
            edge_position,
            file,
        })
    }

    /// The values live at the top of `block`, apart from its phis, in increasing order.
    pub fn live_in(&self, block: BlockId) -> &[Value] {
        self.live_in.get(block.index())
    }

    /// Where the live-in values of `block` lie among those of all blocks.
    pub fn span(&self, block: BlockId) -> Range<usize> {
        self.live_in.span(block.index())
    }

    pub fn total_len(&self) -> usize {
        self.live_in.total_len()
    }

    /// The position of `pred`, which has one successor, among that block's predecessors.
    pub fn edge_position(&self, pred: BlockId) -> usize {
        self.edge_position[pred.index()] as usize
    }

    /// The values that `block` passes to its successor's phis.
    pub fn phi_args<'a>(
        &'a self,
        function: &'a Function,
        block: BlockId,
    ) -> impl Iterator<Item = Value> + 'a {
        let phis = function[block].succs.first().map_or(&[][..], |&succ| &function[succ].phis);
        phis.iter().filter_map(move |phi| select(self.file, phi.args[self.edge_position(block)]))
    }

    /// The values live at the end of `block`, some perhaps more than once.
    pub fn live_out<'a>(
        &'a self,
        function: &'a Function,
        block: BlockId,
    ) -> impl Iterator<Item = Value> + 'a {
        let through = function[block].succs.iter().flat_map(|&succ| self.live_in(succ));
        through.copied().chain(self.phi_args(function, block))
    }

    /// Whether one of `blocks` defines `value`, which is live into some block.
    pub fn is_defined_within(&self, value: Value, blocks: Range<usize>) -> bool {
        let defs = self.defined_in.get(self.key[value.index()] as usize);
        let first = defs.partition_point(|block| block.index() < blocks.start);
        defs.get(first).is_some_and(|block| block.index() < blocks.end)
    }
}

/// Finds the blocks that one value after another is live into. Values go by their keys.
struct Walk<'a> {
    function: &'a Function,
    defined_in: &'a Lists<BlockId>,
    used_in: &'a Lists<BlockId>,
    /// For each block, the last value that it defines, and the last that is live into it.
    defines: Vec<u32>,
    reached: Vec<u32>,
    work: Vec<BlockId>,
}

impl<'a> Walk<'a> {
    fn new(
        function: &'a Function,
        defined_in: &'a Lists<BlockId>,
        used_in: &'a Lists<BlockId>,
    ) -> Self {
        let [defines, reached] = [(); 2].map(|()| vec![LOCAL; function.blocks.len()]);
        Walk { function, defined_in, used_in, defines, reached, work: Vec::new() }
    }

    fn visit(&mut self, key: usize, mut found: impl FnMut(BlockId)) {
        let Walk { function, defined_in, used_in, defines, reached, work } = self;
        let mark = key as u32;
        defined_in.get(key).iter().for_each(|block| defines[block.index()] = mark);
        let mut reach = |block: BlockId, work: &mut Vec<BlockId>| {
            if std::mem::replace(&mut reached[block.index()], mark) != mark {
                found(block);
                work.push(block);
            }
        };
        used_in.get(key).iter().for_each(|&block| reach(block, work));
        while let Some(block) = work.pop() {
            for &pred in &function[block].preds {
                if defines[pred.index()] != mark {
                    reach(pred, work);
                }
            }
        }
    }
}

fn select(file: Option<File>, operand: Operand) -> Option<Value> {
    file.map_or(operand.value(), |file| operand.value_in(file))
}
