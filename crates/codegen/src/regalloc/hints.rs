//! What would save copies: values that should share a register, and those that should be neighbours.
//!
//! These are wishes. The allocator is right whichever of them it grants.

use ir::{BlockId, File, Function, Operand, Value};

use crate::analysis::{Liveness, find_accumulated};

const NONE: u32 = u32::MAX;

/// A value's place in a tuple.
#[derive(Clone, Copy)]
pub struct Membership {
    first: u32,
    width: u8,
    pub index: u8,
}

#[derive(Clone, Copy)]
pub struct ValueHints {
    /// The first-defined value of its web: of those that phis and guards tie together.
    pub web: Value,
    /// The position of its definition, counting instructions through all blocks.
    pub start: u32,
    /// The last position at which it is live.
    pub end: u32,
    /// The position of the web's next definition after this one, or zero.
    pub next_start: u32,
    /// For the first value of a web, the widest tuple that any of the web is in.
    tuple: Membership,
}

pub struct Hints {
    values: Vec<ValueHints>,
    members: Vec<Value>,
    /// The position of each block's phis; its instructions follow.
    pub block_starts: Vec<u32>,
}

impl Hints {
    pub fn new(function: &Function, liveness: &Liveness, file: File) -> Hints {
        let no_tuple = Membership { first: NONE, width: 1, index: 0 };
        let blank = |number| ValueHints {
            web: Value(number),
            start: 0,
            end: 0,
            next_start: 0,
            tuple: no_tuple,
        };
        let values = (0..function.value_count() as u32).map(blank).collect();
        let mut hints = Hints { values, members: Vec::new(), block_starts: Vec::new() };
        let order = hints.measure(function, liveness, file);
        let mut tied_in = vec![BlockId::NONE; function.value_count()];
        let is_accumulated =
            find_accumulated(function, |inst| inst.is_warp_product() || inst.accumulates());
        for id in function.block_ids() {
            for phi in function[id].phis.iter().filter(|phi| phi.dst.kind == file.into()) {
                for arg in phi.args.iter().filter_map(|arg| arg.value()) {
                    let is_sibling = hints[arg].start == hints.block_starts[id.index()];
                    let outlives = liveness.live_in(id).binary_search(&arg).is_ok();
                    // An accumulator is too wide to move, even where its loop is left.
                    let earlier = tied_in[arg.index()];
                    let is_taken =
                        earlier == id || earlier != BlockId::NONE && !is_accumulated[arg.index()];
                    if !is_sibling && !outlives && !is_taken {
                        tied_in[arg.index()] = id;
                        hints.tie(arg, Value(phi.dst.data));
                    }
                }
            }
            for inst in &function[id].insts {
                let olds = match inst.is_warp_product() {
                    true => addend(function, inst),
                    false => function.operands.olds(inst),
                };
                for (dst, old) in function.operands.dsts(inst).iter().zip(olds) {
                    if let (Some(dst), Some(old)) = (dst.value_in(file), old.value_in(file))
                        && (!inst.is_warp_product() || hints[old].end == hints[dst].start)
                    {
                        hints.tie(old, dst);
                    }
                }
            }
        }
        // A web's root is its earliest value, so a parent is settled before its children.
        order
            .iter()
            .for_each(|&value| hints.values[value.index()].web = hints[hints[value].web].web);
        for &value in order.iter().rev() {
            let web = hints[value].web;
            if web != value {
                hints.values[value.index()].next_start = hints[web].next_start;
                hints.values[web.index()].next_start = hints[value].start;
            }
        }
        if file == File::Gpr {
            hints.find_tuples(function);
        }
        hints
    }

    /// Finds where each value starts and ends. Returns the values in order of definition.
    fn measure(&mut self, function: &Function, liveness: &Liveness, file: File) -> Vec<Value> {
        let mut order = Vec::new();
        let mut position = 0;
        for id in function.block_ids() {
            self.block_starts.push(position + 1);
            let mut step = |uses: &[Operand], dsts: &[Operand], position: u32| {
                uses.iter()
                    .filter_map(|used| used.value_in(file))
                    .for_each(|value| self.values[value.index()].end = position);
                for value in dsts.iter().filter_map(|dst| dst.value_in(file)) {
                    (self.values[value.index()].start, self.values[value.index()].end) =
                        (position, position);
                    order.push(value);
                }
            };
            position += 1;
            function[id].phis.iter().for_each(|phi| step(&[], &[phi.dst], position));
            for inst in &function[id].insts {
                position += 1;
                step(function.operands.uses(inst), function.operands.dsts(inst), position);
            }
            liveness
                .live_out(function, id)
                .for_each(|value| self.values[value.index()].end = position + 1);
        }
        order
    }

    fn root(&mut self, mut value: Value) -> Value {
        while self[value].web != value {
            self.values[value.index()].web = self[self[value].web].web;
            value = self[value].web;
        }
        value
    }

    fn tie(&mut self, a: Value, b: Value) {
        let (a, b) = (self.root(a), self.root(b));
        // Values defined together are live together.
        match self[a].start.cmp(&self[b].start) {
            std::cmp::Ordering::Less => self.values[b.index()].web = a,
            std::cmp::Ordering::Greater => self.values[a.index()].web = b,
            std::cmp::Ordering::Equal => {}
        }
    }

    fn find_tuples(&mut self, function: &Function) {
        for inst in
            function.blocks.iter().flat_map(|block| &block.insts).filter(|inst| inst.joined != 0)
        {
            for words in inst
                .groups()
                .filter(|group| group.len() > 1)
                .map(|group| &function.operands.all(inst)[group])
            {
                let is_wider = |word: &Operand| {
                    word.value().is_some_and(|value| {
                        words.len() > self[self[value].web].tuple.width as usize
                    })
                };
                if !words.iter().all(|word| word.is_value()) || !words.iter().any(is_wider) {
                    continue;
                }
                let (first, width) = (self.members.len() as u32, words.len() as u8);
                for (word, index) in words.iter().zip(0..) {
                    let web = self[Value(word.data)].web;
                    self.members.push(web);
                    if width > self[web].tuple.width {
                        self.values[web.index()].tuple = Membership { first, width, index };
                    }
                }
            }
        }
    }

    /// The webs of the tuple that `value` should be in, and its index there.
    pub fn tuple(&self, value: Value) -> Option<(&[Value], u8)> {
        let tuple = self[self[value].web].tuple;
        (tuple.first != NONE)
            .then(|| (&self.members[tuple.first as usize..][..tuple.width as usize], tuple.index))
    }
}

/// The C of a warp's product, whose registers its result does best to take.
fn addend<'a>(function: &'a Function, inst: &ir::Inst) -> &'a [Operand] {
    let end = inst.src_count() - if inst.mods.has(sass::mods::Sparse) { 2 } else { 0 };
    &function.operands.srcs(inst)[end - inst.dst_count()..end]
}

impl std::ops::Index<Value> for Hints {
    type Output = ValueHints;

    fn index(&self, value: Value) -> &ValueHints {
        &self.values[value.index()]
    }
}
