//! Decides, once for a module, which calls are inlined and which functions get code of their own.
//!
//! A function is inlined at all of its direct calls or at none. It is not if it closes a cycle, if
//! it is variadic, or if its copies would add too much; so lowered code stays linear in the module.
//! A function whose address is taken has its own code as well, and so has one that
//! other objects may call. Linear in the code that is reached.

use std::collections::BTreeMap;

use cubin::{Graph, Symbol};
use ir::call::Conduct;
use ptx::{Flag, FuncId, Function, Instruction, Linkage, Module, Opcode, Operand, Space};
use sass::sm90::abi;

use crate::atomic::may_retry;
use crate::convention::{is_variadic, linked_prototype, prototype};
use crate::layout::linkage;

/// How readily calls are inlined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inlining {
    /// Wherever the code does not grow much.
    #[default]
    Eager,
    /// Only where it hardly grows.
    Sparing,
    Never,
}

impl Inlining {
    /// Whether a function of `size` instructions is worth this many copies beyond the first.
    fn allows(self, size: u64, extra_copies: u64) -> bool {
        let (small, growth) = match self {
            Inlining::Eager => (256, 4096),
            Inlining::Sparing => (32, 0),
            Inlining::Never => return false,
        };
        size <= small || size.saturating_mul(extra_copies) <= growth
    }
}

/// Up to this size, code that keeps state in a warp group's registers is always inlined.
const MAX_PINNED_SIZE: u64 = 1 << 14;

/// What a function does itself. Its conduct later covers all that it may call.
#[derive(Clone, Copy, Default)]
struct Traits {
    conduct: Conduct,
    uses_warp_group: bool,
    /// It loops or sleeps.
    may_yield: bool,
}

/// A function; or, after those, all that a call through a pointer of some prototype may reach.
#[derive(Clone, Default)]
struct Node {
    is_reached: bool,
    is_pointer_target: bool,
    is_exported: bool,
    /// Its direct calls, with repeats.
    callees: Vec<usize>,
    call_count: u64,
    is_inlined: bool,
    symbol: Option<Symbol>,
    traits: Traits,
    /// The fewest registers that a `setmaxnreg` in it leaves.
    least_registers: Option<u32>,
}

/// The fate of each function of a module.
#[derive(Default)]
pub struct Plan {
    is_relocatable: bool,
    /// Empty for a whole program that has only kernels.
    nodes: Vec<Node>,
    /// What each node may call.
    graph: Graph,
    /// The node for the sizes of each prototype.
    classes: BTreeMap<Vec<u64>, usize>,
    kernels: Vec<FuncId>,
    functions: Vec<FuncId>,
    externs: Vec<FuncId>,
}

/// The function whose signature an indirect call has.
pub(crate) fn model_of(caller: &Function, operands: &[Operand]) -> Option<FuncId> {
    let named = match *operands {
        [_, _, _, Operand::List(targets)] => *caller.elements(targets).first()?,
        [_, _, _, prototype] => prototype,
        _ => *operands.get(1)?,
    };
    if let Operand::Function(id) = named { Some(id) } else { None }
}

fn is_exported(function: &Function) -> bool {
    !function.is_kernel && function.linkage != Linkage::Internal
}

/// Whether linking may put code that is not here behind this name.
fn may_be_foreign(function: &Function) -> bool {
    function.linkage == Linkage::Weak || !function.is_defined && !is_driver_function(function)
}

pub(crate) fn is_driver_function(function: &Function) -> bool {
    !function.is_defined && abi::is_driver_function(function.name)
}

impl Traits {
    fn note(&mut self, function: &Function, inst: &Instruction) {
        use Opcode::*;
        self.may_yield |= match (inst.opcode, function.operands(inst)) {
            (Bra, &[Operand::Label(label)]) => {
                let target = function.instructions.get(function[label].position as usize);
                target.is_some_and(|target| target.offset <= inst.offset)
            }
            (opcode, _) => matches!(opcode, BrxIdx | Nanosleep),
        };
        let modifiers = &inst.modifiers;
        match inst.opcode {
            BarrierSync | BarrierArrive | BarrierRed | BarWarpSync | BarrierClusterArrive
            | BarrierClusterWait | Shfl | Vote | Match | Redux | Elect => self.conduct.syncs = true,
            Atom | Red if may_retry(modifiers) => {
                (self.conduct.polls, self.may_yield) = (true, true)
            }
            Atom | Membar | Fence | Nanosleep | MbarrierTestWait | MbarrierTryWait => {
                self.conduct.polls = true
            }
            Ld => {
                self.conduct.polls |= modifiers.semantics().is_some() || modifiers.cache().is_some()
            }
            WgmmaMma | WgmmaFence | WgmmaCommitGroup | WgmmaWaitGroup | Setmaxnreg => {
                (self.uses_warp_group, self.conduct.syncs) = (true, true)
            }
            _ => self.conduct.syncs |= modifiers.has(Flag::Sync),
        }
    }
}

impl Plan {
    pub fn new(
        module: &Module,
        kernels: &[FuncId],
        inlining: Inlining,
        is_relocatable: bool,
    ) -> Plan {
        let mut plan = Plan { is_relocatable, kernels: kernels.to_vec(), ..Plan::default() };
        if !is_relocatable && module.functions.iter().all(|function| function.is_kernel) {
            return plan;
        }
        plan.nodes.resize(module.functions.len(), Node::default());
        plan.graph.0.resize(module.functions.len(), Vec::new());
        plan.explore(module);
        let callers = plan.graph.reversed();
        plan.choose_inlined(module, &callers, inlining);
        plan.find_conduct(module, &callers);
        for (node, (function, id)) in plan.nodes.iter_mut().zip(module.functions.iter().zip(0..)) {
            if !node.is_pointer_target
                && !node.is_exported
                && (node.is_inlined || node.call_count == 0)
            {
                continue;
            } else if function.is_defined {
                node.symbol = Some(Symbol::Function(plan.functions.len()));
                plan.functions.push(FuncId(id));
            } else if abi::is_driver_function(function.name) || is_relocatable {
                node.symbol = Some(Symbol::Extern(plan.externs.len()));
                plan.externs.push(FuncId(id));
            }
        }
        plan
    }

    /// Finds all that the kernels and the initial values of variables lead to.
    fn explore(&mut self, module: &Module) {
        let mut pending: Vec<_> = self.kernels.clone();
        for (function, id) in module.functions.iter().zip((0..).map(FuncId)) {
            let id = function.alias_of.unwrap_or(id);
            if self.is_relocatable && is_exported(function) && module[id].is_defined {
                self.nodes[id.index()].is_exported = true;
                pending.push(id);
            }
        }
        for initializer in module.variables.iter().filter_map(|v| v.initializer.as_ref()) {
            for relocation in &initializer.relocations {
                if let ptx::Symbol::Function(id) = relocation.symbol {
                    self.take_address(module, id, &mut pending);
                }
            }
        }
        while let Some(id) = pending.pop() {
            let (function, at) = (&module[id], id.index());
            if std::mem::replace(&mut self.nodes[at].is_reached, true) {
                continue;
            }
            for inst in &function.instructions {
                match (inst.opcode, function.operands(inst)) {
                    (Opcode::Call, &[_, Operand::Function(callee), _]) => {
                        self.nodes[at].callees.push(callee.index());
                        self.graph.0[at].push(callee.index());
                        self.nodes[callee.index()].call_count += 1;
                        pending.push(callee);
                    }
                    (Opcode::Call, operands) => {
                        let class = model_of(function, operands).map(|m| self.class(&module[m]));
                        self.graph.0[at].extend(class);
                    }
                    (Opcode::Mov, &[_, Operand::Function(target)]) => {
                        self.take_address(module, target, &mut pending)
                    }
                    (Opcode::Setmaxnreg, &[Operand::Imm(count)]) => {
                        let node = &mut self.nodes[at];
                        let count = u32::try_from(count).ok();
                        node.least_registers = count.into_iter().chain(node.least_registers).min();
                        node.traits.note(function, inst)
                    }
                    _ => self.nodes[at].traits.note(function, inst),
                }
            }
        }
    }

    fn take_address(&mut self, module: &Module, id: FuncId, pending: &mut Vec<FuncId>) {
        let is_known = &mut self.nodes[id.index()].is_pointer_target;
        if module[id].is_kernel {
            *is_known = self.is_relocatable && !module[id].is_defined;
        } else if !std::mem::replace(is_known, true) {
            let class = self.class(&module[id]);
            self.graph.0[class].push(id.index());
            pending.push(id);
        }
    }

    fn class(&mut self, function: &Function) -> usize {
        *self.classes.entry(cubin::prototype_sizes(&prototype(function))).or_insert_with(|| {
            self.nodes.push(Node::default());
            self.graph.0.push(Vec::new());
            self.nodes.len() - 1
        })
    }

    /// Which nodes lead to one for which `has` holds.
    fn leading_to(&self, callers: &Graph, has: impl Fn(usize, &Node) -> bool) -> Vec<bool> {
        let seeds = self.nodes.iter().enumerate().filter(|&(at, node)| has(at, node));
        callers.spread(seeds.map(|(at, _)| (at, ()))).iter().map(Option::is_some).collect()
    }

    /// Needs to know what is inlined.
    fn find_conduct(&mut self, module: &Module, callers: &Graph) {
        let polls = self.leading_to(callers, |_, node| node.traits.conduct.polls);
        let syncs = self.leading_to(callers, |_, node| node.traits.conduct.syncs);
        let yields = self.leading_to(callers, |at, node| node.traits.may_yield && polls[at]);
        // Only a function that makes calls uses, and so saves, the preserved barriers.
        let saves = self.leading_to(callers, |at, _| {
            at < module.functions.len()
                && self.graph.0[at].iter().any(|&to| !self.nodes[to].is_inlined)
        });
        let is_open = self.leading_to(callers, |at, _| {
            self.is_relocatable && module.functions.get(at).is_none_or(may_be_foreign)
        });
        for (at, node) in self.nodes.iter_mut().enumerate() {
            node.traits.conduct = Conduct {
                syncs: syncs[at] || is_open[at],
                polls: polls[at] || is_open[at],
                outdates_barriers: (syncs[at] || yields[at]) && saves[at],
            };
        }
    }

    fn choose_inlined(&mut self, module: &Module, callers: &Graph, inlining: Inlining) {
        let is_pinned = self.leading_to(callers, |_, node| node.traits.uses_warp_group);
        let direct = Graph(self.nodes.iter_mut().map(|n| std::mem::take(&mut n.callees)).collect());
        let reached = (0..module.functions.len()).filter(|&at| self.nodes[at].is_reached);
        // The size of each function with its inlined callees, once those are settled.
        let mut sizes: Vec<Option<u64>> = vec![None; module.functions.len()];
        let mut closes_cycle = vec![false; module.functions.len()];
        for at in direct.postorder(reached) {
            let function = &module.functions[at];
            let params = function.locals.iter().filter(|local| local.space == Space::Param);
            let own =
                function.instructions.len() + function.element_count() + function.locals.len() + 1;
            let mut size = params.map(|param| param.size / 4).fold(own as u64, u64::saturating_add);
            for &callee in &direct.0[at] {
                match sizes[callee] {
                    Some(added) if self.nodes[callee].is_inlined => {
                        size = size.saturating_add(added)
                    }
                    Some(_) => {}
                    None => closes_cycle[callee] = true,
                }
            }
            sizes[at] = Some(size);
            let node = &mut self.nodes[at];
            let extra_copies = (node.call_count
                + u64::from(node.is_pointer_target || node.is_exported))
            .saturating_sub(1);
            let is_replaceable = self.is_relocatable && may_be_foreign(function);
            node.is_inlined = function.is_defined
                && !is_replaceable
                && !closes_cycle[at]
                && !is_variadic(function)
                && (inlining.allows(size, extra_copies)
                    || is_pinned[at] && size <= MAX_PINNED_SIZE);
        }
    }

    /// The functions that get code of their own, in the order of [`Symbol::Function`].
    pub fn functions(&self) -> &[FuncId] {
        &self.functions
    }

    /// For each of those, the least register limit among the kernels that may reach it, counting
    /// any that those set with `setmaxnreg`.
    pub fn least_of_callers(
        &self,
        limits: impl Iterator<Item = (FuncId, u32)>,
    ) -> Vec<Option<u32>> {
        if self.functions.is_empty() {
            return Vec::new();
        }
        let spread_least = |graph: &Graph, mut seeds: Vec<(usize, u32)>| {
            seeds.sort_by_key(|&(_, limit)| limit);
            graph.spread(seeds)
        };
        let trades =
            self.nodes.iter().zip(0..).filter_map(|(n, at)| Some((at, n.least_registers?)));
        let traded = spread_least(&self.graph.reversed(), trades.collect());
        let seeds = limits
            .map(|(id, limit)| (id.index(), traded[id.index()].map_or(limit, |t| t.min(limit))));
        let least = spread_least(&self.graph, seeds.collect());
        self.functions.iter().map(|id| least[id.index()]).collect()
    }

    pub(crate) fn is_inlined(&self, id: FuncId) -> bool {
        self.nodes[id.index()].is_inlined
    }

    /// # Errors
    /// Why the function has no address.
    pub(crate) fn symbol(&self, module: &Module, id: FuncId) -> Result<Symbol, String> {
        let name = module[id].name;
        if module[id].is_kernel && module[id].is_defined {
            let left_out =
                |_| format!("The address of kernel '{name}' is taken, but --entry leaves it out");
            return self.kernels.binary_search(&id).map(Symbol::Kernel).map_err(left_out);
        }
        let symbol = self.nodes.get(id.index()).and_then(|node| node.symbol);
        symbol.ok_or_else(|| format!("Unresolved extern function '{name}'"))
    }

    /// What a call may do that names `callee`, or that goes through a pointer of its prototype.
    pub(crate) fn conduct(&self, module: &Module, callee: FuncId, is_direct: bool) -> Conduct {
        let class = || self.classes[&cubin::prototype_sizes(&prototype(&module[callee]))];
        self.nodes[if is_direct { callee.index() } else { class() }].traits.conduct
    }

    pub(crate) fn is_relocatable(&self) -> bool {
        self.is_relocatable
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    pub(crate) fn kernels(&self) -> &[FuncId] {
        &self.kernels
    }

    /// What the cubin says of externs and of function pointers.
    pub(crate) fn describe(&self, module: &Module) -> cubin::Module {
        let nodes = self.nodes.iter().zip(&module.functions);
        let targets = nodes.filter(|(node, it)| node.is_pointer_target && !it.is_kernel);
        cubin::Module {
            object: self.is_relocatable.then(|| self.describe_object(module)),
            externs: self.externs.iter().map(|&id| module[id].name.to_owned()).collect(),
            pointer_targets: targets
                .filter_map(|(node, function)| Some((node.symbol?, prototype(function))))
                .collect(),
            ..cubin::Module::default()
        }
    }

    fn describe_object(&self, module: &Module) -> cubin::Object {
        let mut object = cubin::Object::default();
        for (node, function) in self.nodes.iter().zip(&module.functions) {
            let target = function.alias_of.and_then(|id| self.nodes[id.index()].symbol);
            match (node.symbol, target) {
                (_, Some(Symbol::Function(index))) if is_exported(function) => object
                    .aliases
                    .push((function.name.to_owned(), linkage(function.linkage), index)),
                (Some(Symbol::Extern(index)), _) if function.is_kernel => {
                    object.extern_kernels.push(index)
                }
                (Some(symbol), _) if is_exported(function) || !function.is_defined => {
                    object.prototypes.extend(linked_prototype(function).map(|text| (symbol, text)))
                }
                _ => {}
            }
        }
        object
    }
}
