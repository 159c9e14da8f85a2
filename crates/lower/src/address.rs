//! The addresses of variables, and the conversions between state spaces.

use ir::{Operand, address};
use ptx::{Address, Base, Flag, Opcode as Ptx, Space, Type, VarId};
use sass::mods::{self, Compare, Order, Width};
use sass::sm90::abi::{self, before_hopper};
use sass::{Mods, Opcode, SpecialReg};

use crate::calls::Home;
use crate::layout::{FAR_TABLE_ENTRY, Placement};
use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::words::{A, B, Pair, Words, ZERO, constant_pair, imm, single};

/// The memories that the machine has instructions for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Memory {
    Generic,
    Global,
    Shared,
    Local,
}

/// The bits of a generic address that lie within a window.
const WINDOW_MASK: u32 = 0xff_ffff;

/// The `[base, high, offset]` of an access.
pub(crate) type Parts = [Operand; address::DATA];

/// What an address operand names.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Memory(Memory, Parts),
    /// Byte `index + offset` of a constant bank.
    Constant {
        bank: u8,
        index: Operand,
        offset: i64,
    },
    /// A byte offset into a variable that is held in values.
    Values {
        first: Operand,
        offset: u32,
    },
}

impl Lowerer<'_> {
    /// Where the running kernel's parameters start in bank 0.
    pub fn param_base(&self) -> Lowered<u16> {
        let (module, target) = (self.context.module, self.context.options.target);
        if !self.b.function.is_callee || !target.is_before_hopper() {
            return Ok(target.param_base(self.context.info.param_bytes()));
        }
        match self.context.layout.has_large_params(module) {
            false => Ok(target.param_base(0)),
            true => Err(format!(
                "Before sm_90, a function that is not inlined cannot find a kernel's parameters if \
                 some kernel has more than {} bytes of them",
                cubin::MAX_SMALL_PARAM_BYTES
            )),
        }
    }

    /// The generic address at which `space` starts, where the driver supplies it.
    fn generic_window(&mut self, space: Option<Space>) -> Lowered<Option<Pair>> {
        let (chip, pair) = (self.b.chip(), |offset| constant_pair(abi::DRIVER_BANK, offset));
        Ok(Some(match space {
            Some(Space::Local) => pair(abi::LOCAL_BASE),
            Some(Space::Const) => pair(chip.platform().constant_base),
            Some(Space::Param) if chip.is_before_hopper() => {
                let base = self.param_base()?;
                self.displaced(pair(before_hopper::DRIVER_BANK_BASE), base.into())
            }
            Some(Space::Param) => pair(abi::PARAMETER_ADDRESS),
            Some(Space::Shared) if chip.is_before_hopper() => pair(before_hopper::SHARED_BASE),
            _ => return Ok(None),
        }))
    }

    /// The address of a variable in its own state space, or the content of a register, plus an offset.
    pub fn address_of(&mut self, address: Address) -> Lowered<Pair> {
        let offset = address.offset as u32;
        let low = match address.base {
            Base::Variable(id)
                if self.context.module[id].space == Space::Shared
                    && !self.b.function.is_relocatable =>
            {
                self.b.add(
                    self.b.function.shared_base(),
                    imm(self.context.shared_offset(id).wrapping_add(offset)),
                )
            }
            Base::Variable(id) => match self.context.layout.placement(id) {
                Placement::Global(entry) => {
                    return Ok(
                        self.displaced(constant_pair(abi::ADDRESS_BANK, entry), address.offset)
                    );
                }
                Placement::Far(entry) => {
                    let table = constant_pair(abi::ADDRESS_BANK, FAR_TABLE_ENTRY);
                    let [low, high] = self.displaced(table, entry as i64);
                    let mods = Mods::of(Width::B64).with(Order::Constant);
                    let base = self.b.wide(Opcode::Ldg, mods, &[low, high, Operand::ZERO]);
                    return Ok(self.displaced(base, address.offset));
                }
                Placement::Const(start) => imm(start.wrapping_add(offset)),
                Placement::Linked(symbol) => {
                    let space = self.context.module[id].space;
                    let base = self.linked_address(symbol, space);
                    if space == Space::Global {
                        return Ok(self.displaced(base, address.offset));
                    }
                    self.b.add(base[0], imm(offset))
                }
                Placement::None => return Err(self.unplaced(id)),
            },
            Base::Local(id) => match self.active.homes[id.index()] {
                Home::KernelParam(start) => imm(start.wrapping_add(offset)),
                Home::Frame { offset: start, align } => {
                    let start = self.frame_address(start, align);
                    if offset == 0 { start } else { self.b.add(start, imm(offset)) }
                }
                Home::At(start) => self.b.add(start, imm(offset)),
                Home::Values(_) => {
                    return Err("The address of this parameter cannot be taken".to_owned());
                }
            },
            Base::Reg(reg) => {
                let base = self.source(&ptx::Operand::Reg(reg));
                return Ok(self.displaced(base, address.offset));
            }
            Base::Absolute => return Ok(Operand::imm64(address.offset as u64)),
        };
        Ok([low, ZERO])
    }

    fn unplaced(&self, id: VarId) -> String {
        let variable = &self.context.module[id];
        if variable.ty.is_opaque() {
            format!(
                "Texture, sampler and surface references such as '{}' are not supported",
                variable.name
            )
        } else {
            format!("Unresolved extern variable '{}'", variable.name)
        }
    }

    fn displaced(&mut self, base: Pair, offset: i64) -> Pair {
        if offset == 0 { base } else { self.b.add64(base, Operand::imm64(offset as u64)) }
    }

    /// The space that `operand` lies in. Only a kernel's parameters are `Param`: a device
    /// function's have local addresses.
    fn space_of(&self, s: Statement, operand: &ptx::Operand) -> Option<Space> {
        match *operand {
            ptx::Operand::Address(Address { base: Base::Variable(id), .. }) => {
                Some(self.context.module[id].space)
            }
            ptx::Operand::Address(Address { base: Base::Local(id), .. }) => {
                match self.active.homes[id.index()] {
                    Home::KernelParam(_) => Some(Space::Param),
                    _ => Some(Space::Local),
                }
            }
            _ if s.modifiers.space() == Some(Space::Param) && s.opcode != Ptx::Cvta => {
                let of_kernel = self.active.function.is_kernel
                    && s.opcode != Ptx::St
                    && !s.modifiers.has(Flag::ParamFunc);
                Some(if of_kernel || s.modifiers.has(Flag::ParamEntry) {
                    Space::Param
                } else {
                    Space::Local
                })
            }
            _ => s.modifiers.space(),
        }
    }

    /// Resolves the address operand of an access.
    pub fn place(&mut self, s: Statement, operand: &ptx::Operand) -> Lowered<Place> {
        let ptx::Operand::Address(Address { base, offset }) = *operand else {
            return Err(self.unsupported(s));
        };
        if let Base::Local(id) = base
            && let Home::Values(first) = self.active.homes[id.index()]
        {
            return Ok(Place::Values { first, offset: offset as u32 });
        }
        let space = self.space_of(s, operand);
        let mut base = self.address_of(Address { base, offset: 0 })?;
        let memory = match space {
            Some(Space::Const) => {
                return Ok(Place::Constant { bank: abi::USER_BANK, index: base[0], offset });
            }
            Some(Space::Param) => {
                let offset = offset.wrapping_add(self.param_base()?.into());
                return Ok(Place::Constant { bank: abi::DRIVER_BANK, index: base[0], offset });
            }
            Some(Space::SharedCluster) => {
                base[1] = self.b.special(SpecialReg::SharedWindowHigh);
                Memory::Generic
            }
            Some(Space::Shared) => Memory::Shared,
            Some(Space::Local) => Memory::Local,
            Some(Space::Global) => Memory::Global,
            None => Memory::Generic,
        };
        // A 32-bit address wraps, so its offset may be written as a large unsigned number.
        let is_narrow = matches!(memory, Memory::Shared | Memory::Local);
        let offset = if is_narrow { i64::from(offset as i32) } else { offset };
        let parts = match (address::fits(offset), is_narrow) {
            (true, true) => [base[0], ZERO, imm(offset as u32)],
            (true, false) => [base[0], base[1], imm(offset as u32)],
            (false, true) => [self.b.add(base[0], imm(offset as u32)), ZERO, ZERO],
            (false, false) => {
                let [low, high] = self.displaced(base, offset);
                [low, high, ZERO]
            }
        };
        Ok(Place::Memory(memory, parts))
    }

    /// An address that is known to lie in shared memory. A generic one has it in its low bits.
    pub fn shared_address(&mut self, s: Statement, operand: &ptx::Operand) -> Lowered<Operand> {
        let [low, _] = self.any_source(operand)?;
        let has_more = self.b.chip().is_before_hopper() && self.space_of(s, operand).is_none();
        Ok(if has_more { self.b.and(low, imm(WINDOW_MASK)) } else { low })
    }

    pub fn shared_parts(&mut self, s: Statement, operand: &ptx::Operand) -> Lowered<Parts> {
        Ok([self.shared_address(s, operand)?, ZERO, ZERO])
    }

    /// The generic address of what lies in global or constant memory, or among the parameters.
    pub fn generic_address(&mut self, s: Statement, operand: &ptx::Operand) -> Lowered<Pair> {
        let address = self.any_source(operand)?;
        // The statement's space may be that of another of its operands.
        let space = self.space_of(s, operand).filter(|&space| space != Space::Shared);
        Ok(self.generic_window(space)?.map_or(address, |window| self.b.add64(address, window)))
    }

    pub fn cvta(&mut self, s: Statement) -> Lowered {
        let source = &s.operands[1];
        let address = self.any_source(source)?;
        let to_space = s.modifiers.has(Flag::To);
        let space = self.space_of(s, source);
        let result = match self.generic_window(space)? {
            Some(window) if to_space => [self.b.sub(address[0], window[0]), ZERO],
            Some(window) if space == Some(Space::Shared) => {
                self.b.add64([address[0], ZERO], window)
            }
            Some(window) => self.b.add64(address, window),
            None if s.modifiers.space() == Some(Space::Global) => address,
            None if to_space => [address[0], ZERO],
            None => [address[0], self.b.special(SpecialReg::SharedWindowHigh)],
        };
        self.write(&s.operands[0], result);
        Ok(())
    }

    pub fn isspacep(&mut self, s: Statement) -> Lowered {
        let [low, high] = self.any_source(&s.operands[1])?;
        let parts = [low, high, ZERO];
        let constant_bytes = self.constant_bytes();
        let result = match s.modifiers.space() {
            Some(Space::Shared) => self.lies_in(mods::Space::Shared, parts),
            Some(Space::SharedCluster) => self.lies_in(mods::Space::Cluster, parts),
            Some(Space::Local) => self.lies_in(mods::Space::Local, parts),
            Some(Space::Const) => self.lies_within([low, high], Space::Const, constant_bytes)?,
            Some(Space::Param) => {
                let bytes = self.param_bytes()?;
                self.lies_within([low, high], Space::Param, bytes)?
            }
            _ if constant_bytes == ZERO => self.lies_in(mods::Space::Global, parts),
            _ => {
                // To the hardware, the generic window on constants is global memory.
                let is_global = self.lies_in(mods::Space::Global, parts);
                let is_constant = self.lies_within([low, high], Space::Const, constant_bytes)?;
                self.b.pred_logic(A & !B, is_global, is_constant)
            }
        };
        self.write(&s.operands[0], single(result));
        Ok(())
    }

    pub fn lies_in(&mut self, space: mods::Space, parts: Parts) -> Operand {
        self.b.test(Opcode::Qspc, Mods::of(space), &parts)
    }

    /// Whether `address` is among the first `bytes` of the window on `space`.
    fn lies_within(&mut self, address: Pair, space: Space, bytes: Operand) -> Lowered<Operand> {
        let window = self.generic_window(Some(space))?.unwrap_or([ZERO; 2]);
        let distance = self.b.sub64(address, window);
        Ok(self.b.compare64(Compare::Lt, false, distance, [bytes, ZERO]))
    }

    /// `mapa` and `getctarank`: the top byte of a shared address is its block's rank.
    pub fn cluster_address(&mut self, s: Statement) -> Lowered {
        let [low, high] = self.any_source(&s.operands[1])?;
        let result = if s.opcode == Ptx::Mapa {
            let rank = self.word(&s.operands[2]);
            let high = if s.modifiers.ty() == Type::U64 { high } else { ZERO };
            [self.b.insert(low, rank, abi::SHARED_RANK_SHIFT / 8, 1), high]
        } else {
            [self.b.shr(false, low, imm(abi::SHARED_RANK_SHIFT)), ZERO]
        };
        self.write(&s.operands[0], result);
        Ok(())
    }
}
