//! Finds what fills a kernel's registers where the most are in use, and where it spills.
//!
//! Needs the SSA form that allocation is about to get. Changes nothing, and costs one liveness
//! analysis.

use ir::{File, Function, Op, Operand, Value};

use crate::analysis::{LiveSet, Liveness, block_pressures};

/// Why a kernel needs its registers. Places are the origins of instructions.
#[derive(Clone, Debug, Default)]
pub struct RegisterUse {
    /// The instruction at which the most words are live.
    pub peak: u32,
    /// Where each of those words is computed.
    pub live: Vec<u32>,
    pub spill_stores: Vec<u32>,
    pub spill_loads: Vec<u32>,
}

impl RegisterUse {
    pub(crate) fn before_allocation(function: &Function) -> RegisterUse {
        let liveness = Liveness::new(function, Some(File::Gpr));
        let pressures = block_pressures(function, &liveness, File::Gpr);
        let blocks = function.block_ids().rev().filter(|&id| !function[id].insts.is_empty());
        let Some(id) = blocks.max_by_key(|id| pressures[id.index()]) else {
            return RegisterUse::default();
        };
        let (most, mut live) = (pressures[id.index()], LiveSet::new(function.value_count()));
        live.reset(liveness.live_out(function, id));
        let word = |operand: &Operand| operand.value_in(File::Gpr);
        let peak = function[id].insts.iter().rev().find(|inst| {
            if live.len() < most {
                function.operands.dsts(inst).iter().filter_map(word).for_each(|v| live.remove(v));
                let uses = function.operands.uses(inst).iter().filter_map(word);
                uses.for_each(|value| _ = live.insert(value));
            }
            live.len() == most
        });
        let peak = peak.map_or(0, |inst| inst.origin);
        let origins = (0..).map(Value).zip(origins_of_values(function));
        let live = origins.filter(|&(value, _)| live.contains(value)).map(|(_, origin)| origin);
        RegisterUse { peak, live: live.collect(), ..RegisterUse::default() }
    }

    pub(crate) fn with_spills(self, function: &Function) -> RegisterUse {
        let origins = |op| {
            let insts = function.blocks.iter().flat_map(|block| &block.insts);
            insts.filter(|inst| inst.op == op).map(|inst| inst.origin).collect()
        };
        RegisterUse { spill_stores: origins(Op::Spill), spill_loads: origins(Op::Reload), ..self }
    }
}

/// A value that paths merge counts as the last of them in the source, which in a loop is its update.
fn origins_of_values(function: &Function) -> Vec<u32> {
    let mut origins = vec![0; function.value_count()];
    for inst in function.blocks.iter().flat_map(|block| &block.insts) {
        for value in function.operands.dsts(inst).iter().filter_map(|dst| dst.value()) {
            origins[value.index()] = inst.origin;
        }
    }
    // Backwards for what comes round a loop from an inner merge, and forwards for the rest.
    let phis = || function.blocks.iter().flat_map(|block| &block.phis);
    for phi in phis().rev().chain(phis()) {
        let sources = phi.args.iter().filter_map(|arg| arg.value());
        origins[phi.dst.data as usize] = sources.map(|v| origins[v.index()]).max().unwrap_or(0);
    }
    origins
}
