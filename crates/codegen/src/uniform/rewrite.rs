//! Puts the chosen values in their uniform registers, and moves whatever is then in the wrong file.

use ir::{BlockId, File, Function, Inst, Kind, Op, Operand, product};
use sass::mods::{Lut, VoteMode};
use sass::{Mods, Opcode, sm90};

use super::{Home, descriptors, is_steady, twin_of};
use crate::cfg::Structure;
use crate::machine::{UNIFORM_DESCRIPTORS, UNIFORM_PREDICATES, UNIFORM_VALUES, copy_to_uniform};
use crate::select::{Sources, commute};
use crate::truth_table::INPUTS;

const ZERO: Operand = Operand::new(Kind::Uniform, sass::URZ as u32);
const TRUE: Operand = Operand::new(Kind::UniformPred, sass::PT as u32);
/// Each file has this many registers after those for values, for the sources of one instruction.
const SCRATCH: u8 = 3;

pub fn rewrite(
    function: &mut Function,
    structure: &Structure,
    homes: &[Home],
    registers: &[Operand],
) {
    let fixed = fixed_words(function);
    let mut rewriter = Rewriter {
        function,
        homes,
        registers,
        fixed,
        output: Vec::new(),
        origin: 0,
        scratches: 0,
        quads: 0,
    };
    for register in UNIFORM_DESCRIPTORS {
        if let Some(word) = fixed[usize::from(register % 4)] {
            rewriter.copy(Operand::new(Kind::Uniform, register.into()), word);
        }
    }
    rewriter.function.block_ids().for_each(|id| rewriter.visit_block(id));
    rewriter.function.block_ids().for_each(|id| rewriter.visit_phis(structure, id));
}

/// For each word of the descriptors, the constant that it is in every product, if there is one.
fn fixed_words(function: &Function) -> [Option<Operand>; 4] {
    let insts = function.blocks.iter().filter(|it| it.is_converged).flat_map(|block| &block.insts);
    let all: Vec<_> =
        insts.filter(|it| it.accumulates()).map(|it| descriptors(function, it)).collect();
    [0, 1, 2, 3].map(|at| {
        let mut words = all.iter().map(|words| words[at]).filter(|&word| word != Operand::UNDEF);
        words.next().filter(|&first| first.kind == Kind::Imm && words.all(|word| word == first))
    })
}

/// The form of `inst` with its sources in such an order that source `at` may be a uniform register,
/// and where that source then is.
pub fn place_for_uniform(
    inst: &Inst,
    srcs: &[Operand],
    at: usize,
) -> Option<(Mods, Sources, usize)> {
    let Op::Hw(opcode) = inst.op else { return None };
    let fills_slot = |(index, src): (usize, &Operand)| {
        let is_count = opcode == Opcode::Lea && index == 3;
        !is_count
            && src.bare() != Operand::ZERO
            && !matches!(src.kind, Kind::Gpr | Kind::Pred | Kind::True)
    };
    let is_arithmetic = {
        use Opcode::*;
        matches!(
            opcode,
            Iadd3
                | Imad
                | ImadWide
                | Lea
                | Lop3
                | Shf
                | Sel
                | Mov
                | Isetp
                | Vimnmx
                | Fadd
                | Fmul
                | Ffma
                | Fsetp
                | Fmnmx
        )
    };
    if !is_arithmetic
        || srcs.get(at)?.kind != Kind::Gpr
        || inst.is_in_tuple(inst.dst_count() + at)
        || srcs.iter().enumerate().any(fills_slot)
    {
        return None;
    }
    let mut srcs: Sources = srcs.iter().copied().collect();
    srcs[at].kind = Kind::Uniform;
    let mods = commute(opcode, inst.mods, &mut srcs);
    let index = srcs.iter().position(|src| src.kind == Kind::Uniform)?;
    srcs[index].kind = Kind::Gpr;
    // The zero register takes the place of a constant zero, but as a pair it is two sources here.
    let is_word = (0..=index).all(|index| sm90::src_width(opcode, mods, index) == 1);
    let accepts = sm90::accepts(opcode, mods, index);
    (is_word && accepts.uniform && accepts.shared_slot).then_some((mods, srcs, index))
}

struct Rewriter<'a> {
    function: &'a mut Function,
    homes: &'a [Home],
    registers: &'a [Operand],
    fixed: [Option<Operand>; 4],
    output: Vec<Inst>,
    origin: u32,
    /// How many scratch registers, and quads for descriptors, have been handed out in rotation.
    scratches: u8,
    quads: usize,
}

impl Rewriter<'_> {
    fn home(&self, operand: Operand) -> Home {
        operand.value().and_then(|it| self.homes.get(it.index()).copied()).unwrap_or(Home::Vector)
    }

    /// The uniform register that holds `operand`, with its modifiers.
    fn resident(&self, operand: Operand) -> Option<Operand> {
        let register = *self.registers.get(operand.value()?.index())?;
        (register != Operand::UNDEF).then(|| operand.replaced_by(register))
    }

    fn emit(&mut self, opcode: Opcode, mods: Mods, dsts: &[Operand], srcs: &[Operand]) {
        self.output.push(self.function.operands.make(opcode, mods, dsts, srcs, self.origin));
    }

    /// Copies any source that the warp agrees on into a uniform register or predicate.
    fn copy(&mut self, register: Operand, source: Operand) {
        if register.kind == Kind::UniformPred {
            self.emit(Opcode::Voteu, Mods::of(VoteMode::Any), &[ZERO, register], &[source]);
        } else if let Some((opcode, source)) = copy_to_uniform(source) {
            self.emit(opcode, Mods::NONE, &[register], &[source]);
        }
    }

    fn import(&mut self, value: Operand) {
        if let (Home::Imported, Some(register)) = (self.home(value), self.resident(value)) {
            self.copy(register, value);
        }
    }

    /// `source` as a uniform instruction can read it.
    fn as_uniform(&mut self, source: Operand) -> Operand {
        match (source.kind, self.resident(source)) {
            (_, Some(register)) => register,
            (Kind::True, _) => source.replaced_by(TRUE),
            (Kind::Imm, _) if source.data != 0 => source,
            (Kind::Imm | Kind::Undef, _) => source.replaced_by(ZERO),
            (Kind::SharedBase, _) => source,
            (kind, _) => {
                self.scratches = (self.scratches + 1) % SCRATCH;
                let scratch = match kind {
                    Kind::Pred => Operand::new(
                        Kind::UniformPred,
                        (UNIFORM_PREDICATES.end + self.scratches).into(),
                    ),
                    _ => Operand::new(Kind::Uniform, (UNIFORM_VALUES.end + self.scratches).into()),
                };
                self.copy(scratch, source.bare());
                source.replaced_by(scratch)
            }
        }
    }

    /// `source` as any vector instruction can read it.
    fn as_vector(&mut self, source: Operand) -> Operand {
        let (Home::Computed, Some(register)) = (self.home(source), self.resident(source.bare()))
        else {
            return source;
        };
        let copy = self.function.new_value(self.function.files[source.data as usize]);
        match self.function.files[source.data as usize] {
            File::Pred => {
                let srcs = [Operand::TRUE, Operand::TRUE, register];
                self.emit(Opcode::Plop3, Mods::of(Lut(INPUTS[2])), &[copy], &srcs)
            }
            _ => self.emit(Opcode::Mov, Mods::NONE, &[copy], &[register]),
        }
        source.replaced_by(copy)
    }

    fn visit_block(&mut self, id: BlockId) {
        let is_steady = is_steady(&self.function[id]);
        for at in 0..self.function[id].phis.len() {
            self.import(self.function[id].phis[at].dst);
        }
        let mut insts = std::mem::take(&mut self.function[id].insts);
        for mut inst in insts.drain(..) {
            self.origin = inst.origin;
            let first =
                self.function.operands.dsts(&inst).first().copied().unwrap_or(Operand::UNDEF);
            match (self.home(first), twin_of(&inst), self.resident(first)) {
                (Home::Sum(..), ..) => continue,
                (Home::Computed, Some(twin), Some(result)) => self.compute(&inst, twin, result),
                _ => {
                    if is_steady && inst.accumulates() {
                        self.place_descriptors(&inst);
                    }
                    self.read_uniforms(&mut inst);
                    self.output.push(inst);
                    (0..inst.dst_count())
                        .for_each(|at| self.import(self.function.operands.dsts(&inst)[at]));
                }
            }
        }
        self.function[id].insts = std::mem::replace(&mut self.output, insts);
    }

    fn compute(&mut self, inst: &Inst, twin: Opcode, result: Operand) {
        let mut srcs: Sources = self.function.operands.srcs(inst).iter().copied().collect();
        if twin == Opcode::Umov {
            return self.copy(result, self.resident(srcs[0]).unwrap_or(srcs[0]));
        }
        for (at, src) in srcs.iter_mut().enumerate() {
            let is_count = twin == Opcode::Ulea && at == 3;
            *src = if is_count { *src } else { self.as_uniform(*src) };
        }
        self.emit(twin, inst.mods, &[result], &srcs);
    }

    fn place_descriptors(&mut self, inst: &Inst) {
        self.quads = (self.quads + 4) % UNIFORM_DESCRIPTORS.len();
        for at in product::DESCRIPTORS {
            let number = usize::from(UNIFORM_DESCRIPTORS.start) + self.quads + at;
            let register = Operand::new(Kind::Uniform, number as u32);
            let word = std::mem::replace(&mut self.function.operands.srcs_mut(inst)[at], register);
            if let Home::Sum(base, addend) = self.home(word) {
                let srcs =
                    [base, Operand::imm(addend), Operand::ZERO].map(|it| self.as_uniform(it));
                self.emit(Opcode::Uiadd3, Mods::NONE, &[register], &srcs);
            } else if self.fixed[at].is_none() {
                self.copy(register, self.resident(word).unwrap_or(word));
            }
        }
    }

    /// Has a vector instruction read one source from a uniform register, if it can.
    fn read_uniforms(&mut self, inst: &mut Inst) {
        let uses = self.function.operands.uses(inst);
        if uses.iter().all(|&used| self.resident(used).is_none()) {
            return;
        }
        let srcs = self.function.operands.srcs(inst);
        let mut resident = (0..srcs.len()).filter(|&at| self.resident(srcs[at]).is_some());
        if let Some((mods, mut srcs, at)) =
            resident.find_map(|at| place_for_uniform(inst, srcs, at))
        {
            srcs[at] = self.resident(srcs[at]).unwrap_or(srcs[at]);
            inst.mods = mods;
            self.function.operands.srcs_mut(inst).copy_from_slice(&srcs);
        }
        for at in 0..self.function.operands.uses(inst).len() {
            self.function.operands.uses_mut(inst)[at] =
                self.as_vector(self.function.operands.uses(inst)[at]);
        }
    }

    fn visit_phis(&mut self, structure: &Structure, id: BlockId) {
        let mut phis = std::mem::take(&mut self.function[id].phis);
        self.origin = 0;
        phis.retain_mut(|phi| {
            let register = self.resident(phi.dst).filter(|_| self.home(phi.dst) == Home::Computed);
            for (edge, arg) in phi.args.iter_mut().enumerate() {
                let pred = self.function[id].preds[edge];
                match register {
                    None => *arg = self.as_vector(*arg),
                    Some(_) if pred == structure.latch(id) => {}
                    Some(register) => self.copy(register, self.resident(*arg).unwrap_or(*arg)),
                }
                self.function[pred].insts.append(&mut self.output);
            }
            register.is_none()
        });
        self.function[id].phis = phis;
    }
}
