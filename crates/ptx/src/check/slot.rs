//! What one operand of one mnemonic may be.

use crate::types::words;
use crate::{Matrix, Modifiers, Opcode, Type};

words! {
    /// The part that an operand plays, by its name in the table of forms.
    Role {
        /// A register that is written.
        Result = "d",
        /// The same, or `_`.
        ResultOrSink = "d_",
        /// A result, or a result and a predicate as `d|p`.
        ResultOrPair = "d|p",
        /// The same, and the result may be `_`.
        SinkOrPair = "d_|p",
        /// As the last, but the predicate must be there.
        Pair = "pair",
        /// A register or a constant that is read.
        Source = "s",
        Constant = "imm",
        /// A result that may be wider than its type, and is a vector under `.vN`.
        Loaded = "wide_d",
        /// The same for a source.
        Stored = "wide_s",
        /// A source, or the address of a variable.
        SourceOrSymbol = "symbol",
        Memory = "mem",
        MoveResult = "mov_d",
        MoveSource = "mov_s",
        /// A 32-bit result that may have a selector.
        VideoResult = "video_d",
        VideoSource = "video_s",
        /// A fixed number of registers that are written.
        ResultFragment = "frag_d",
        /// A fixed number of registers or constants.
        Fragment = "frag",
        /// The same, or else a 64-bit descriptor.
        FragmentOrDescriptor = "frag|desc",
        /// A tensor map and coordinates.
        Tensor = "tensor",
        /// A source, or a predicate.
        SourceOrPredicate = "s|p",
        /// An address in the instruction's second state space.
        SourceMemory = "from",
    }
}

impl Role {
    pub const fn is_result(self) -> bool {
        use Role::*;
        matches!(
            self,
            Result
                | ResultOrSink
                | ResultOrPair
                | SinkOrPair
                | Pair
                | Loaded
                | MoveResult
                | VideoResult
                | ResultFragment
        )
    }
}

const REGISTER_TYPES: [Type; 18] = {
    use Type::*;
    [Pred, B8, B16, B32, B64, B128, U8, U16, U32, U64, S8, S16, S32, S64, F16, F16x2, F32, F64]
};

/// For each type of operand, a bit for each type of register that it accepts.
const fn accepted(allow_wider: bool) -> [u32; Type::ALL.len()] {
    let mut sets = [0; Type::ALL.len()];
    let mut pair = 0;
    while pair < Type::ALL.len() * REGISTER_TYPES.len() {
        let operand = Type::ALL[pair / REGISTER_TYPES.len()];
        let register = REGISTER_TYPES[pair % REGISTER_TYPES.len()];
        let may_be_wider =
            allow_wider && !matches!(operand, Type::Bf16 | Type::Bf16x2 | Type::Tf32);
        let width_fits =
            register.bits() == operand.bits() || (may_be_wider && register.bits() > operand.bits());
        let holds_integers = register.is_integer() || matches!(register, Type::F16x2);
        let kind_fits = register as u8 == operand as u8
            || register.is_bits()
            || operand.is_bits()
            || (holds_integers && operand.is_integer());
        sets[operand as usize] |= ((width_fits && kind_fits) as u32) << register as u32;
        pair += 1;
    }
    sets
}

const FITTING: [u32; Type::ALL.len()] = accepted(false);
const FITTING_OR_WIDER: [u32; Type::ALL.len()] = accepted(true);
const ADDRESS_REGISTERS: u32 =
    (FITTING[Type::U32 as usize] | FITTING[Type::U64 as usize]) & !(1 << Type::F16x2 as u32);

#[derive(Clone, Copy)]
pub struct Slot {
    pub role: Role,
    pub ty: Type,
    pub optional: bool,
    /// The length of a fragment, or the number of coordinates.
    pub count: u8,
    /// The operand that `.L2::cache_hint` adds, which `.vN` does not make a vector.
    pub is_policy: bool,
    /// A bit for each type of register that is accepted.
    registers: u32,
}

impl Slot {
    pub const UNUSED: Self = Self {
        role: Role::Source,
        ty: Type::B32,
        optional: false,
        count: 0,
        is_policy: false,
        registers: 0,
    };

    #[inline]
    pub fn new(role: Role, ty: Type, optional: bool) -> Self {
        let registers = match role {
            Role::Memory | Role::SourceMemory => ADDRESS_REGISTERS,
            Role::Loaded | Role::Stored => FITTING_OR_WIDER[ty as usize],
            _ => FITTING[ty as usize],
        };
        Self { role, ty, optional, count: 0, is_policy: false, registers }
    }

    pub fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// `what` is a matrix, or says which other modifier gives the length.
    fn list(role: Role, what: &str, opcode: Opcode, modifiers: Modifiers) -> Self {
        let matrix = Matrix::from_name(what).or(modifiers.matrix());
        let (ty, count) = match (matrix, what) {
            (Some(matrix), _) => {
                let ty = match modifiers.element_type(matrix) {
                    ty @ (Type::F32 | Type::F64 | Type::S32) => ty,
                    Type::F16 => Type::F16x2,
                    _ => Type::B32,
                };
                (ty, modifiers.fragment_registers(opcode, matrix))
            }
            (_, "matrices") => (Type::B32, modifiers.matrices()),
            (_, "offsets") => (Type::U16, modifiers.dimensions().saturating_sub(2)),
            _ => (Type::S32, modifiers.dimensions()),
        };
        Self { count: count as u8, ..Self::new(role, ty, false) }
    }

    /// Reads `role`, `role:type` or either with a final `?`, as the table of forms explains.
    pub fn from_text(text: &str, opcode: Opcode, modifiers: Modifiers) -> Self {
        if text == "policy" {
            return Self { is_policy: true, ..Self::new(Role::Source, Type::U64, false) };
        }
        let (text, optional) = text.strip_suffix('?').map_or((text, false), |text| (text, true));
        let (role, ty) = text.split_once(':').unwrap_or((text, "0"));
        let role = Role::from_name(role).expect("the table names only real roles");
        if matches!(
            role,
            Role::ResultFragment | Role::Fragment | Role::FragmentOrDescriptor | Role::Tensor
        ) {
            return Self::list(role, ty, opcode, modifiers);
        }
        let ty = match (ty, modifiers.types()) {
            ("0", [first, ..]) => first.unwrap_or(Type::B32),
            ("1", _) => modifiers.source_type(),
            ("double", [Some(Type::U16), ..]) => Type::U32,
            ("double", [Some(Type::S16), ..]) => Type::S32,
            ("double", [Some(Type::U32), ..]) => Type::U64,
            ("double", _) => Type::S64,
            _ => Type::from_name(ty).expect("the table names only real types"),
        };
        Self::new(role, ty, optional)
    }

    #[inline]
    pub fn takes_register(self, ty: Type) -> bool {
        self.registers.checked_shr(ty as u32).unwrap_or(0) & 1 != 0
    }

    #[inline]
    pub fn takes_constants(self) -> bool {
        !self.role.is_result() && !self.is_memory()
    }

    #[inline]
    pub fn is_memory(self) -> bool {
        matches!(self.role, Role::Memory | Role::SourceMemory)
    }
}

/// Whether a register of type `register` can be an operand of type `operand`.
pub fn register_fits(register: Type, operand: Type) -> bool {
    Slot::new(Role::Source, operand, false).takes_register(register)
}
