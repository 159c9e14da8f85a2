//! What one pass over a function finds, which holds for every inlined copy of it.

use ptx::{
    Address, Base, Function, Instruction, Module, Opcode, Operand, Param, RegId, Space, VarId,
};

/// A run of instructions that a branch can enter.
pub(crate) struct Target {
    pub position: u32,
    pub keep_rolled: bool,
}

pub(crate) struct Summary {
    /// Where the words of each register start, when all are laid end to end; then their total.
    pub first_words: Vec<u32>,
    /// How many instructions write each register; never too few.
    writes: Vec<u8>,
    /// Which registers are read. Only atomics ask, so it is empty in a function without any.
    reads: Vec<bool>,
    /// Which local variables need an address, and so cannot be held in values.
    pub in_memory: Vec<bool>,
    /// In order of position, one for each position.
    pub targets: Vec<Target>,
    /// For each label that is branched to, its index among the targets.
    pub label_targets: Vec<u32>,
    /// The positions of the calls.
    pub calls: Vec<u32>,
    pub shared: Vec<VarId>,
    /// Whether it has `alloca`, `stacksave` or `stackrestore`.
    pub grows_stack: bool,
}

impl Summary {
    pub fn new(module: &Module, function: &Function) -> Summary {
        let mut first_words = Vec::with_capacity(function.registers.len() + 1);
        let mut words = 0;
        for ty in &function.registers {
            first_words.push(words);
            words += ty.bits().div_ceil(32);
        }
        first_words.push(words);
        let mut summary = Summary {
            first_words,
            writes: vec![0; function.registers.len()],
            reads: Vec::new(),
            in_memory: function.locals.iter().map(|local| local.space != Space::Param).collect(),
            targets: Vec::new(),
            label_targets: Vec::new(),
            calls: Vec::new(),
            shared: Vec::new(),
            grows_stack: false,
        };
        for &param in &function.params {
            if let Param::Reg(reg) = param {
                summary.note_write(reg);
            }
        }
        let mut has_atomics = false;
        for (position, inst) in function.instructions.iter().enumerate() {
            summary.note_operands(module, function, inst);
            has_atomics |= inst.opcode == Opcode::Atom;
            match inst.opcode {
                Opcode::Call => summary.calls.push(position as u32),
                Opcode::Alloca | Opcode::Stacksave | Opcode::Stackrestore => {
                    summary.grows_stack = true
                }
                _ => {}
            }
        }
        if has_atomics {
            summary.find_reads(function);
        }
        summary.find_targets(module, function);
        summary
    }

    pub fn is_written_once(&self, reg: RegId) -> bool {
        self.writes[reg.index()] == 1
    }

    pub fn is_read(&self, reg: RegId) -> bool {
        self.reads.get(reg.index()).is_none_or(|&read| read)
    }

    fn note_write(&mut self, reg: RegId) {
        self.writes[reg.index()] = self.writes[reg.index()].saturating_add(1);
    }

    fn note_operands(&mut self, module: &Module, function: &Function, inst: &Instruction) {
        let operands = function.operands(inst);
        // Only a first operand is ever written; counting one that is read does no harm.
        match operands.first() {
            Some(&(Operand::Reg(reg) | Operand::Selected { reg, .. })) => self.note_write(reg),
            Some(first) => for_each_register(function, first, &mut |reg| self.note_write(reg)),
            None => {}
        }
        for operand in operands {
            match *operand {
                Operand::Address(Address { base: Base::Variable(id), .. })
                    if module[id].space == Space::Shared =>
                {
                    self.shared.push(id);
                }
                Operand::Address(Address { base: Base::Local(id), offset }) => {
                    self.in_memory[id.index()] |=
                        !is_access_within(inst, offset, function[id].size);
                }
                _ => {}
            }
        }
    }

    fn find_reads(&mut self, function: &Function) {
        self.reads = vec![false; function.registers.len()];
        let mut note = |reg: RegId| self.reads[reg.index()] = true;
        for inst in &function.instructions {
            for operand in
                function.operands(inst).iter().skip(usize::from(inst.opcode == Opcode::Atom))
            {
                for_each_register(function, operand, &mut note);
            }
        }
        for &result in &function.returns {
            if let Param::Reg(reg) = result {
                note(reg);
            }
        }
    }

    fn find_targets(&mut self, module: &Module, function: &Function) {
        const NO_UNROLL: &str = "nounroll";
        let pragmas = || function.pragmas.iter().filter(|pragma| pragma.text == NO_UNROLL);
        let keep_rolled = module.pragmas.contains(&NO_UNROLL)
            || pragmas().any(|pragma| pragma.position.is_none());
        let mut positions: Vec<_> =
            function.labels.iter().filter(|l| l.is_target).map(|l| l.position).collect();
        positions.sort_unstable();
        positions.dedup();
        let index_of =
            |label: &ptx::Label| positions.partition_point(|&p| p < label.position) as u32;
        self.label_targets = function.labels.iter().map(index_of).collect();
        self.targets = positions.iter().map(|&position| Target { position, keep_rolled }).collect();
        for position in pragmas().filter_map(|pragma| pragma.position) {
            if let Some(header) = positions.partition_point(|&p| p <= position).checked_sub(1) {
                self.targets[header].keep_rolled = true;
            }
        }
    }
}

/// Whether `inst` is a load or store of aligned elements that lie within `size` bytes.
fn is_access_within(inst: &Instruction, offset: i64, size: u64) -> bool {
    if !matches!(inst.opcode, Opcode::Ld | Opcode::St) {
        return false;
    }
    let bytes = u64::from(inst.modifiers.ty().bytes() * inst.modifiers.vector());
    u64::try_from(offset)
        .is_ok_and(|offset| offset.is_multiple_of(bytes.min(4)) && offset + bytes <= size)
}

fn for_each_register(function: &Function, operand: &Operand, visit: &mut impl FnMut(RegId)) {
    let parts = match operand {
        Operand::Vector(list) | Operand::Pair(list) | Operand::List(list) => {
            function.elements(*list)
        }
        _ => std::slice::from_ref(operand),
    };
    for part in parts {
        if let Operand::Reg(reg)
        | Operand::Not(reg)
        | Operand::Selected { reg, .. }
        | Operand::Address(Address { base: Base::Reg(reg), .. }) = *part
        {
            visit(reg);
        }
    }
}
