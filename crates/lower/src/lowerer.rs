//! Walks a kernel's instructions, follows its control flow, and hands each to its lowering.

use std::collections::{BTreeMap, BTreeSet};

use ir::{BlockId, Builder, Operand};
use ptx::{Diagnostic, FuncId, Instruction, Modifiers, Opcode, Span};
use sass::Mods;

use crate::calls::{Activation, Home, MAX_FRAME_BYTES};
use crate::kernel::Context;
use crate::linkage::Incoming;
use crate::words::{Pair, Words, single};
use crate::{divide, float, sync};

/// A refusal is a message, which the walk places at the instruction.
pub(crate) type Lowered<T = ()> = Result<T, String>;

/// A PTX instruction with its operands at hand.
#[derive(Clone, Copy)]
pub(crate) struct Statement<'a> {
    pub inst: &'a Instruction,
    pub opcode: Opcode,
    pub modifiers: &'a Modifiers,
    pub operands: &'a [ptx::Operand],
}

pub(crate) struct Lowerer<'a> {
    pub context: &'a Context<'a>,
    pub b: Builder,
    /// The function being lowered, and those that wait for it to return.
    pub active: Activation<'a>,
    pub callers: Vec<Activation<'a>>,
    /// The guard that the current instruction has still to honour.
    pub guard: Operand,
    /// Values from this one up are the current instruction's own, and no register's.
    pub first_unclaimed: u32,
    /// The highest block barrier used, plus 1.
    pub barriers: u32,
    /// Whether a `griddepcontrol.wait` has been met.
    pub awaits_grid: bool,
    pub incoming: Incoming,
    /// The lowest address in use, where `alloca` can take that below the frame.
    pub stack_top: Option<Operand>,
    /// The prototypes of the calls through pointers.
    pub indirect_calls: BTreeSet<String>,
    /// The index of each of the function's references.
    pub references: BTreeMap<(cubin::Symbol, cubin::CodeField), u32>,
}

impl<'a> Lowerer<'a> {
    /// Gives the kernel's code, its count of barriers, and the prototypes of its indirect calls.
    pub fn run(
        context: &'a Context<'a>,
        kernel: FuncId,
    ) -> Result<(ir::Function, u32, Vec<String>), Diagnostic> {
        let mut b = Builder::new(context.module[kernel].name);
        b.origin = context.module[kernel].span.start;
        b.function.chip = crate::chip_of(context.options.target);
        let size = context.graph.written_size as usize;
        b.function.operands.reserve(5 * size);
        b.function.files.reserve(size + size / 2);
        b.function.is_callee = !context.module[kernel].is_kernel;
        b.function.is_relocatable = context.layout.plan().is_relocatable();
        let mut incoming = Incoming::default();
        if b.function.is_callee {
            incoming = Incoming::receive(&mut b, &context.module[kernel]);
        }
        let params = context.info.params.iter();
        incoming.homes.extend(params.map(|param| Some(Home::KernelParam(param.offset))));
        // A call that needs more than there is gets its error when it is reached.
        let outgoing = context.graph.outgoing_bytes.min(MAX_FRAME_BYTES) as u32;
        let active = Activation::new(context, &mut b, kernel, outgoing, &incoming.homes)?;
        let stack_top = context.graph.grows_stack().then(|| b.gpr());
        b.function.grows_stack = stack_top.is_some();
        stack_top.inspect(|&top| b.copy(top, Operand::FRAME));
        let guard = Operand::TRUE;
        let mut lowerer = Lowerer {
            context,
            b,
            active,
            callers: Vec::new(),
            guard,
            first_unclaimed: 0,
            barriers: 0,
            awaits_grid: false,
            incoming,
            stack_top,
            indirect_calls: BTreeSet::new(),
            references: BTreeMap::new(),
        };
        let refuse = |message| Diagnostic::error(context.module[kernel].span, message);
        if lowerer.b.function.is_callee {
            lowerer.bind_parameters().map_err(refuse)?;
        }
        lowerer.reserve_block();
        lowerer.walk()?;
        if lowerer.b.function.is_callee {
            lowerer.return_from_routine().map_err(refuse)?;
        }
        if lowerer.awaits_grid {
            sync::order_read_only_loads(&mut lowerer.b.function);
        }
        Ok((lowerer.b.finish(), lowerer.barriers, Vec::from_iter(lowerer.indirect_calls)))
    }

    fn walk(&mut self) -> Result<(), Diagnostic> {
        loop {
            let Activation { function, summary, position, next_target, .. } = self.active;
            if summary
                .targets
                .get(next_target)
                .is_some_and(|target| target.position as usize == position)
            {
                let block = BlockId(self.active.first_target.0 + next_target as u32);
                self.active.next_target += 1;
                self.fall_into(block);
            }
            let Some(inst) = function.instructions.get(position) else {
                let Some(caller) = self.callers.pop() else { return Ok(()) };
                self.return_to(caller)
                    .map_err(|message| Diagnostic::error(Span::at(self.b.origin), message))?;
                continue;
            };
            self.active.position += 1;
            self.b.origin = inst.offset;
            self.guard = match inst.guard() {
                Some(guard) => self.register(guard.reg, 0).negated_if(guard.negated),
                None => Operand::TRUE,
            };
            if self.guard == Operand::FALSE {
                continue;
            }
            self.first_unclaimed = self.b.function.value_count() as u32;
            let s = Statement {
                inst,
                opcode: inst.opcode,
                modifiers: &inst.modifiers,
                operands: function.operands(inst),
            };
            if inst.opcode == Opcode::Call {
                self.call(s)?;
            } else {
                self.statement(s).map_err(|message| Diagnostic::error(inst.span(), message))?;
            }
        }
    }

    fn statement(&mut self, s: Statement<'a>) -> Lowered {
        use Opcode::*;
        let [first_type, second_type, ..] = s.modifiers.types();
        let has_float = first_type.is_some_and(ptx::Type::is_float)
            || second_type.is_some_and(ptx::Type::is_float);
        match s.opcode {
            And | Or | Xor | Not | Cnot => self.logic(s),
            Mov => self.mov(s)?,
            Ld | Ldu => self.load(s)?,
            St | MultimemSt => self.store(s)?,
            Slct if s.modifiers.source_type().is_float() => self.float(s)?,
            Selp | Slct => self.choose(s),
            Set if !s.modifiers.source_type().is_float() => self.set(s),
            Div | Rem | Rcp | Sqrt | Rsqrt if self.guard != Operand::TRUE => {
                self.branching_around(|this| this.statement(s))?
            }
            Add | Sub | Mul | Mad | Div | Abs | Neg | Min | Max | Set | Setp | Cvt if has_float => {
                self.float(s)?
            }
            Fma | Rcp | Sqrt | Rsqrt | Sin | Cos | Lg2 | Ex2 | Tanh | Testp | Copysign => {
                self.float(s)?
            }
            Add | Sub | Addc | Subc | Mul | Mad | Madc | Mul24 | Mad24 | Sad | Abs | Neg | Min
            | Max | Dp4a | Dp2a => self.arithmetic(s),
            Div | Rem => self.divide(s),
            Popc | Clz | Bfind | Fns | Brev | Bfe | Bfi | Szext | Bmsk | Prmt | Shf | Shl | Shr => {
                self.bits(s)
            }
            Lop3 => self.lop3(s),
            Setp => self.setp(s),
            Cvt => self.cvt(s)?,
            CvtPack => self.cvt_pack(s),
            Cvta => self.cvta(s)?,
            Isspacep => self.isspacep(s)?,
            Mapa | Getctarank => self.cluster_address(s)?,
            Atom | Red | MultimemRed => self.atomic(s)?,
            Prefetch if s.modifiers.has(ptx::Flag::Tensormap) => self.asynchronous(s)?,
            FenceProxy if !s.operands.is_empty() => self.asynchronous(s)?,
            Prefetch | Prefetchu | Applypriority | Discard | Createpolicy => self.cache_hint(s)?,
            Membar | Fence | FenceProxy => self.fence(s),
            BarrierSync | BarrierArrive | BarrierRed => {
                self.branching_around(|this| this.barrier(s))?
            }
            BarWarpSync | Shfl | Vote | Match | Redux | Elect | Activemask => {
                self.branching_around(|this| this.warp(s))?
            }
            BarrierClusterArrive | BarrierClusterWait => {
                self.branching_around(|this| this.cluster_barrier(s))?
            }
            Griddepcontrol => self.branching_around(|this| this.grid_dependency(s))?,
            Setmaxnreg if self.b.function.is_callee => {
                return Err(
                    "Instruction 'setmaxnreg' needs a function that can be inlined".to_owned()
                );
            }
            Mma | WmmaLoad | WmmaStore | WmmaMma | Ldmatrix | Stmatrix | Movmatrix | WgmmaMma
            | WgmmaFence | WgmmaCommitGroup | WgmmaWaitGroup | Setmaxnreg => {
                self.branching_around(|this| this.tensor(s))?
            }
            CpAsync
            | CpAsyncCommitGroup
            | CpAsyncWaitGroup
            | CpAsyncWaitAll
            | CpAsyncMbarrierArrive
            | CpAsyncBulk
            | CpReduceAsyncBulk
            | CpAsyncBulkPrefetch
            | CpAsyncBulkTensor
            | CpReduceAsyncBulkTensor
            | CpAsyncBulkPrefetchTensor
            | CpAsyncBulkCommitGroup
            | CpAsyncBulkWaitGroup
            | StAsync
            | RedAsync
            | MbarrierInit
            | MbarrierInval
            | MbarrierExpectTx
            | MbarrierCompleteTx
            | MbarrierArrive
            | MbarrierArriveDrop
            | MbarrierTestWait
            | MbarrierTryWait
            | MbarrierPendingCount
            | TensormapReplace
            | TensormapCpFenceproxy => self.asynchronous(s)?,
            MultimemLdReduce => self.load_reduced(s)?,
            Pmevent => {
                let event = self.word(&s.operands[0]).data;
                let events =
                    if s.modifiers.has(ptx::Flag::Mask) { event } else { 1 << (event % 16) };
                self.effect(sass::Opcode::Pmtrig, Mods::NONE, &[Operand::imm(events)]);
            }
            Alloca | Stacksave | Stackrestore => self.stack_operation(s)?,
            Tex | Tld4 | Txq | Suq | Suld | Sust | Sured | Istypep => {
                self.branching_around(|this| this.texture(s))?
            }
            Vmad => self.vmad(s),
            Nanosleep => self.branching_around(|this| this.sleep(s))?,
            Bra | BrxIdx | Ret | Exit | Trap | Brkpt => self.control(s)?,
            Vadd | Vsub | Vabsdiff | Vmin | Vmax | Vshl | Vshr | Vset => self.scalar_video(s),
            Vadd2 | Vsub2 | Vavrg2 | Vabsdiff2 | Vmin2 | Vmax2 | Vset2 => self.simd_video(s, 2),
            Vadd4 | Vsub4 | Vavrg4 | Vabsdiff4 | Vmin4 | Vmax4 | Vset4 => self.simd_video(s, 4),
            _ => return Err(self.unsupported(s)),
        }
        Ok(())
    }

    pub fn unsupported(&self, s: Statement) -> String {
        format!("Instruction '{}' is not supported", self.context.module.mnemonic(s.inst))
    }

    fn float(&mut self, s: Statement) -> Lowered {
        let mut sources = [single(Operand::UNDEF); 4];
        let count = s.operands.len() - 1;
        for (source, operand) in sources.iter_mut().zip(&s.operands[1..]) {
            *source = self.any_source(operand)?;
        }
        if let (Opcode::Set | Opcode::Setp, Some(operand)) = (s.opcode, s.operands.get(3)) {
            sources[2] = single(self.predicate(operand));
        }
        let result = float::lower(&mut self.b, s.inst, &sources[..count], *self.context.options)?;
        match s.opcode {
            Opcode::Setp => self.write_both(&s.operands[0], result),
            Opcode::Cvt => self.write_extended(&s.operands[0], result, s.modifiers.ty()),
            _ => self.write(&s.operands[0], result),
        }
        Ok(())
    }

    fn divide(&mut self, s: Statement) {
        let ty = s.modifiers.ty();
        let [a, d] = [1, 2].map(|i| self.extended(&s.operands[i], ty));
        let result = divide::div_rem(
            &mut self.b,
            ty.is_signed(),
            ty.bits().max(32),
            s.opcode == Opcode::Rem,
            a,
            d,
        );
        self.write(&s.operands[0], result);
    }

    fn control(&mut self, s: Statement) -> Lowered {
        match (s.opcode, s.operands) {
            (Opcode::Bra, [target]) => {
                let target = self.target(target)?;
                self.leave_for(target);
            }
            (Opcode::BrxIdx, [index, table]) => self.branching_around(|this| {
                let targets = this
                    .elements(table)
                    .iter()
                    .map(|label| this.target(label))
                    .collect::<Lowered<Vec<_>>>()?;
                let index = this.word(index);
                this.b.switch(index, &targets);
                this.end_block();
                Ok(())
            })?,
            (Opcode::Ret, _) if !self.active.function.is_kernel => {
                if self.active.position < self.active.function.instructions.len() {
                    let block = *self.active.return_block.get_or_insert_with(|| self.b.new_block());
                    self.leave_for(block);
                }
            }
            (Opcode::Trap | Opcode::Brkpt, _) => {
                self.effect(sass::Opcode::Bpt, Mods::NONE, &[]);
                if s.opcode == Opcode::Trap && self.guard == Operand::TRUE {
                    self.end_block();
                }
            }
            _ if self.guard == Operand::TRUE => {
                self.b.function.last_exit = self.b.origin;
                self.end_block()
            }
            _ => self.effect(sass::Opcode::Exit, Mods::NONE, &[]),
        }
        Ok(())
    }

    fn target(&self, operand: &ptx::Operand) -> Lowered<BlockId> {
        let ptx::Operand::Label(label) = operand else {
            return Err("A branch target must be a label".to_owned());
        };
        Ok(BlockId(self.active.first_target.0 + self.active.summary.label_targets[label.index()]))
    }

    /// Branches to `target` where the guard holds.
    fn leave_for(&mut self, target: BlockId) {
        let next = self.b.new_block();
        self.b.branch(self.guard, target, next);
        self.b.continue_in(next);
        self.reserve_block();
    }

    /// Leaves the current block with the successors that it has.
    pub fn end_block(&mut self) {
        let unreachable = self.b.new_block();
        self.b.continue_in(unreachable);
    }

    pub fn fall_into(&mut self, block: BlockId) {
        self.b.jump(block);
        self.b.continue_in(block);
        self.reserve_block();
    }

    /// Makes room in the current block for the instructions that run on from here.
    fn reserve_block(&mut self) {
        let Activation { function, summary, position, next_target, .. } = self.active;
        let end = summary
            .targets
            .get(next_target)
            .map_or(function.instructions.len(), |target| target.position as usize);
        // Looking only as far as the next change of flow keeps the total work linear.
        let continues = |inst: &&Instruction| {
            inst.guard().is_none()
                && !matches!(inst.opcode, Opcode::Bra | Opcode::Call | Opcode::Ret)
        };
        let length = function.instructions[position..end].iter().take_while(continues).count();
        let block = self.b.current_block();
        self.b.function[block].insts.reserve(length + length / 4);
    }

    /// Runs `lower` with no guard, in code that is skipped where the guard fails.
    pub fn branching_around(&mut self, lower: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        let join = self.skip_unless_guard();
        lower(self)?;
        if let Some(join) = join {
            self.fall_into(join);
        }
        Ok(())
    }

    /// Turns the guard into a branch, and gives the block that it skips to.
    pub fn skip_unless_guard(&mut self) -> Option<BlockId> {
        let guard = std::mem::replace(&mut self.guard, Operand::TRUE);
        (guard != Operand::TRUE).then(|| {
            let (body, join) = (self.b.new_block(), self.b.new_block());
            self.b.branch(guard, body, join);
            self.b.continue_in(body);
            join
        })
    }

    /// Emits an instruction with no result under the guard.
    pub fn effect(&mut self, opcode: sass::Opcode, mods: Mods, sources: &[Operand]) {
        self.b.emit_if(self.guard, opcode, mods, &[], sources);
    }

    /// Reads an integer source, extended to a whole word if it is narrower.
    pub fn extended(&mut self, operand: &ptx::Operand, ty: ptx::Type) -> Pair {
        let [low, high] = self.source(operand);
        [self.b.extend(low, ty.bits(), ty.is_signed()), high]
    }
}
