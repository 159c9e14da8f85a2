//! Places a module's `.global` and `.const` variables.

use std::cmp::Reverse;
use std::fmt::Write;
use std::sync::OnceLock;

use ptx::{Base, Diagnostic, Linkage, Module, Operand, Space, Symbol, VarId, Variable};
use sass::sm90::abi;

use crate::plan::Plan;
use crate::shared::Common;

const ADDRESS_BYTES: usize = 8;
/// The address bank keeps its last entry for a table, in global memory, of the addresses after these.
const MAX_ADDRESSES: usize = abi::BANK_BYTES as usize / ADDRESS_BYTES - 1;
pub(crate) const FAR_TABLE_ENTRY: u16 = (MAX_ADDRESSES * ADDRESS_BYTES) as u16;

/// How code finds a variable.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Placement {
    /// Through the address at this offset of the address bank.
    Global(u16),
    /// Through the address at this offset of the table that [`FAR_TABLE_ENTRY`] points to.
    Far(u64),
    /// At this offset of the user's constant bank.
    Const(u32),
    /// Where the linker puts it.
    Linked(cubin::Symbol),
    /// Shared, undefined or opaque: it has no place in the module.
    None,
}

/// Where the variables of a module lie.
pub struct Layout {
    plan: Plan,
    common: Common,
    placements: Vec<Placement>,
    constant_bytes: u32,
    has_large_params: OnceLock<bool>,
    variables: Vec<cubin::Variable>,
    address_table: Vec<cubin::Symbol>,
}

impl Layout {
    /// # Errors
    /// If a constant bank overflows, or an initialiser holds an address that we cannot give.
    pub fn new(module: &Module, plan: Plan) -> Result<Layout, Diagnostic> {
        // An object also lists the shared and external variables that it names.
        let is_relocatable = plan.is_relocatable();
        let linked = is_relocatable.then(|| linked_variables(module));
        let is_listed = |&(index, variable): &(usize, &Variable)| {
            is_stored(variable) || linked.as_ref().is_some_and(|linked| linked[index])
        };
        let stored = || module.variables.iter().enumerate().filter(is_listed);
        let mut positions = vec![None; module.variables.len()];
        for (position, (index, _)) in stored().enumerate() {
            positions[index] = Some(position);
        }
        let constants: Vec<_> =
            stored().map(|(_, v)| v).filter(|v| v.space == Space::Const && is_stored(v)).collect();
        let (offsets, constant_bytes) = pack(&constants);
        if constant_bytes > abi::BANK_BYTES.into() {
            let message = format!(
                "File uses too much constant data: {constant_bytes} bytes of .const exceed the limit of {}",
                abi::BANK_BYTES
            );
            let advice = "Large tables can go in .global memory and be read with ld.global.nc.";
            return Err(overflow(module, &constants, message, advice));
        }

        check_initialised_size(module, stored().map(|(_, variable)| variable))?;

        // Finding which variables are named takes a pass over all code, so it waits for the need.
        let named =
            (!is_relocatable && stored().count() > MAX_ADDRESSES).then(|| named_variables(module));
        let mut offsets = offsets.into_iter();
        let mut layout = Layout {
            common: Common::new(module, &plan),
            plan,
            placements: vec![Placement::None; module.variables.len()],
            constant_bytes: constant_bytes as u32,
            has_large_params: OnceLock::new(),
            variables: Vec::new(),
            address_table: Vec::new(),
        };
        let mut far = Vec::new();
        for (index, variable) in stored() {
            let space = if variable.space == Space::Const {
                let offset =
                    is_stored(variable).then(|| offsets.next()).flatten().unwrap_or(0) as u32;
                layout.placements[index] = Placement::Const(offset);
                cubin::Space::Const { offset }
            } else if variable.space == Space::Shared {
                cubin::Space::Shared
            } else {
                if !is_relocatable && named.as_ref().is_none_or(|named| named[index]) {
                    layout.placements[index] = layout.add_address(&mut far);
                }
                cubin::Space::Global
            };
            if is_relocatable {
                let symbol = cubin::Symbol::Variable(layout.variables.len());
                layout.placements[index] = Placement::Linked(symbol);
            }
            layout.variables.push(cubin::Variable {
                name: match variable.owner {
                    Some(owner) => format!("${}${}${index}", module[owner].name, variable.name),
                    None => match variable.number {
                        Some(number) => format!("{}{number}", variable.name),
                        None => variable.name.to_owned(),
                    },
                },
                linkage: match variable.linkage {
                    Linkage::Extern => cubin::Linkage::Extern,
                    Linkage::Common if is_relocatable && variable.initializer.is_none() => {
                        cubin::Linkage::Common
                    }
                    other => linkage(other),
                },
                space,
                size: variable.size,
                align: variable.align,
                init: variable
                    .initializer
                    .as_ref()
                    .map(|init| init.bytes.clone())
                    .unwrap_or_default(),
                managed: variable.managed,
                relocations: relocations(module, &layout.plan, variable, &positions)?,
            });
        }
        if !far.is_empty() {
            let size = far.len() * ADDRESS_BYTES;
            layout.address_table.push(cubin::Symbol::Variable(layout.variables.len()));
            layout.variables.push(cubin::Variable {
                name: "$far.addresses".to_owned(),
                linkage: cubin::Linkage::Local,
                space: cubin::Space::Global,
                size: size as u64,
                align: ADDRESS_BYTES as u32,
                init: vec![0; size],
                managed: false,
                relocations: far,
            });
        }
        Ok(layout)
    }

    /// The cubin's variables and symbols. The target and the code are left to fill in.
    pub fn into_cubin(self, module: &Module) -> cubin::Module {
        cubin::Module {
            variables: self.variables,
            address_table: self.address_table,
            ..self.plan.describe(module)
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(crate) fn common(&self) -> &Common {
        &self.common
    }

    pub(crate) fn placement(&self, variable: VarId) -> Placement {
        self.placements[variable.index()]
    }

    pub(crate) fn constant_bytes(&self) -> u32 {
        self.constant_bytes
    }

    /// Whether some kernel has its parameters in the second of the places that they have before Hopper.
    pub(crate) fn has_large_params(&self, module: &Module) -> bool {
        let is_large = |id: ptx::FuncId| {
            let params = crate::kernel::place_params(&module[id], cubin::Target::Sm75);
            let ends = params.iter().flatten().map(|param| param.offset + param.size);
            ends.max() > Some(cubin::MAX_SMALL_PARAM_BYTES)
        };
        *self.has_large_params.get_or_init(|| module.kernels().any(is_large))
    }

    /// Gives the variable about to be added an entry in the address table, or else in `far`.
    fn add_address(&mut self, far: &mut Vec<cubin::Relocation>) -> Placement {
        let entry = self.address_table.len();
        let target = cubin::Symbol::Variable(self.variables.len());
        if entry == MAX_ADDRESSES {
            let offset = (far.len() * ADDRESS_BYTES) as u64;
            far.push(cubin::Relocation { offset, target, addend: 0, generic: false });
            return Placement::Far(offset);
        }
        self.address_table.push(target);
        Placement::Global((entry * ADDRESS_BYTES) as u16)
    }
}

pub(crate) fn linkage(linkage: Linkage) -> cubin::Linkage {
    match linkage {
        Linkage::Internal => cubin::Linkage::Local,
        Linkage::Weak => cubin::Linkage::Weak,
        Linkage::Visible | Linkage::Common | Linkage::Extern => cubin::Linkage::Global,
    }
}

/// Lays variables end to end, and gives their offsets and the total size.
fn pack(variables: &[&Variable]) -> (Vec<u64>, u64) {
    let mut end = 0u64;
    let offsets = variables.iter().map(|variable| {
        let offset = end.checked_next_multiple_of(variable.align.max(1).into()).unwrap_or(u64::MAX);
        end = offset.saturating_add(variable.size);
        offset
    });
    (offsets.collect(), end)
}

/// An error at the largest of some variables that do not fit, with a list of the largest.
pub(crate) fn overflow(
    module: &Module,
    variables: &[&Variable],
    message: String,
    advice: &str,
) -> Diagnostic {
    const LISTED: usize = 10;
    let mut variables = variables.to_vec();
    variables.sort_by_key(|variable| Reverse(variable.size));
    let mut note = String::new();
    for variable in variables.iter().take(LISTED) {
        let before = &module.source[..variable.span.start as usize];
        let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
        let _ = writeln!(note, "'{}' (line {line}): {} bytes", variable.name, variable.size);
    }
    if variables.len() > LISTED {
        let _ = writeln!(note, "and {} more", variables.len() - LISTED);
    }
    let span = variables.first().map(|variable| variable.span);
    Diagnostic::new(ptx::Severity::Error, span, message).with_note(note + advice)
}

fn is_stored(variable: &Variable) -> bool {
    matches!(variable.space, Space::Global | Space::Const)
        && variable.linkage != Linkage::Extern
        && !variable.ty.is_opaque()
}

/// The variables that code or initial values name, and the shared ones that other objects may.
fn linked_variables(module: &Module) -> Vec<bool> {
    let mut linked = named_variables(module);
    for initializer in module.variables.iter().filter_map(|variable| variable.initializer.as_ref())
    {
        for relocation in &initializer.relocations {
            if let Symbol::Variable(id) = relocation.symbol {
                linked[id.index()] = true;
            }
        }
    }
    for (linked, variable) in linked.iter_mut().zip(&module.variables) {
        *linked |= matches!(variable.linkage, Linkage::Visible | Linkage::Weak);
        *linked &= !variable.ty.is_opaque();
    }
    linked
}

fn named_variables(module: &Module) -> Vec<bool> {
    let mut named = vec![false; module.variables.len()];
    for function in &module.functions {
        for operand in function.instructions.iter().flat_map(|inst| function.operands(inst)) {
            if let Operand::Address(ptx::Address { base: Base::Variable(id), .. }) = operand {
                named[id.index()] = true;
            }
        }
    }
    named
}

fn relocations(
    module: &Module,
    plan: &Plan,
    variable: &Variable,
    positions: &[Option<usize>],
) -> Result<Vec<cubin::Relocation>, Diagnostic> {
    let refuse = |what: String| {
        Diagnostic::error(
            variable.span,
            format!("The initial value of '{}' holds {what}", variable.name),
        )
    };
    let mut rest = variable.initializer.as_ref().map_or(&[][..], |init| &init.relocations);
    let mut relocations = Vec::new();
    while let Some(first) = rest.first() {
        let target = match first.symbol {
            Symbol::Variable(id) => positions[id.index()]
                .filter(|_| module[id].space != Space::Shared)
                .map(cubin::Symbol::Variable)
                .ok_or_else(|| {
                    refuse(format!(
                        "the address of '{}', which is not defined in .global or .const",
                        module[id].name
                    ))
                })?,
            Symbol::Function(id) => {
                plan.symbol(module, id).map_err(|why| Diagnostic::error(variable.span, why))?
            }
        };
        // A pointer in a packed structure is written as its eight bytes, one by one.
        let byte = |i: usize| ptx::Relocation {
            offset: first.offset + i as u64,
            byte: Some(i as u8),
            ..*first
        };
        let used = if usize::from(first.size) == ADDRESS_BYTES {
            1
        } else if (0..ADDRESS_BYTES).all(|i| rest.get(i) == Some(&byte(i))) {
            ADDRESS_BYTES
        } else {
            return Err(refuse("only part of an address, which is not supported".to_owned()));
        };
        let ptx::Relocation { offset, addend, generic, .. } = *first;
        relocations.push(cubin::Relocation { offset, target, addend, generic });
        rest = &rest[used..];
    }
    Ok(relocations)
}

/// A cubin holds every byte of a variable that has any initial value but zero.
fn check_initialised_size<'a>(
    module: &Module,
    variables: impl Iterator<Item = &'a Variable<'a>>,
) -> Result<(), Diagnostic> {
    let has_values = |init: &ptx::Initializer| {
        !init.relocations.is_empty() || init.bytes.iter().any(|&byte| byte != 0)
    };
    let is_held = |variable: &&Variable| {
        variable.space == Space::Global && variable.initializer.as_ref().is_some_and(has_values)
    };
    let held: Vec<_> = variables.filter(is_held).collect();
    let (bytes, limit) = (pack(&held).1, cubin::MAX_INITIALISED_BYTES);
    if bytes <= limit {
        return Ok(());
    }
    let message = format!(
        "File has too much initialised global data: {bytes} bytes exceed the limit of {limit}"
    );
    Err(overflow(
        module,
        &held,
        message,
        "A variable with no initial value takes no room in the cubin.",
    ))
}
