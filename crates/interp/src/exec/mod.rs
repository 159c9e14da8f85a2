//! Executing one instruction for one thread: reading operands, and choosing who computes.

mod bits;
mod compare;
mod control;
mod convert;
mod copy;
mod float;
mod integer;
pub mod matrix;
mod mbarrier;
mod memory;
mod service;
mod special;
mod tensor;
mod video;

use ptx::{Address, Base, Modifiers, Opcode, Operand, Space, Type};

use crate::block::{Grid, Memory};
use crate::device::function_address;
use crate::error::{Result, fail};
use crate::memory::in_block;
use crate::thread::{Thread, low};

/// An instruction under way.
struct Step<'x, 'a, 'm> {
    grid: &'x Grid<'a>,
    memory: &'x mut Memory<'m>,
    thread: &'x mut Thread<'a>,
    opcode: Opcode,
    modifiers: Modifiers,
    operands: &'a [Operand],
}

/// The low `bits` bits as a number.
fn extend(value: u128, bits: u32, signed: bool) -> i128 {
    if signed { (value << (128 - bits)) as i128 >> (128 - bits) } else { low(value, bits) as i128 }
}

fn number(value: u128, ty: Type) -> i128 {
    extend(value, ty.bits(), ty.is_signed())
}

fn saturate(value: i128, bits: u32, signed: bool) -> i128 {
    let end = 1 << (bits - u32::from(signed));
    value.clamp(if signed { -end } else { 0 }, end - 1)
}

pub fn step<'a>(grid: &Grid<'a>, memory: &mut Memory<'_>, thread: &mut Thread<'a>) -> Result {
    let function = thread.frame.function;
    let Some(instruction) = function.instructions.get(thread.frame.next) else {
        let (opcode, modifiers) = (Opcode::Ret, Modifiers::default());
        return Step { grid, memory, thread, opcode, modifiers, operands: &[] }.execute();
    };
    thread.frame.next += 1;
    thread.clock += 1;
    if let Some(guard) = instruction.guard()
        && (thread.frame.get(guard.reg)? != 0) == guard.negated
    {
        return Ok(());
    }
    let ptx::Instruction { opcode, modifiers, .. } = *instruction;
    Step { grid, memory, thread, opcode, modifiers, operands: function.operands(instruction) }
        .execute()
}

impl<'a> Step<'_, 'a, '_> {
    fn execute(&mut self) -> Result {
        use Opcode::*;
        let is_float = self.modifiers.types()[0].is_some_and(Type::is_float);
        let value = match self.opcode {
            Add | Sub | Mul | Mad | Div | Abs | Neg | Min | Max if is_float => self.float()?,
            Fma | Rcp | Sqrt | Rsqrt | Sin | Cos | Lg2 | Ex2 | Tanh | Testp | Copysign => {
                self.float()?
            }
            Add | Addc | Sub | Subc | Mul | Mad | Madc | Mul24 | Mad24 | Sad | Div | Rem | Abs
            | Neg | Min | Max => self.integer()?,
            Dp4a | Dp2a => self.dot_product()?,
            Popc | Clz | Bfind | Fns | Brev | Bfe | Bfi | Szext | Bmsk | Prmt | And | Or | Xor
            | Not | Cnot | Shf | Shl | Shr => self.bits()?,
            Lop3 => return self.lop3(),
            Set => self.set()?,
            Setp => return self.setp(),
            Selp | Slct => self.select()?,
            Mov => return self.mov(),
            Cvt => self.convert()?,
            CvtPack => self.pack()?,
            Cvta | Isspacep | Mapa | Getctarank | Stacksave | Alloca => self.pointer()?,
            // With one device, a multimem address is a plain one.
            Ld | Ldu | MultimemLdReduce => return self.load(),
            St | MultimemSt => return self.store(),
            Atom | Red | MultimemRed => return self.atomic(),
            Stackrestore => return self.restore_stack(),
            // A cache policy is opaque, and the rest are hints or order what is already in order.
            Createpolicy => 0,
            Prefetch
            | Prefetchu
            | Applypriority
            | Discard
            | Membar
            | Fence
            | FenceProxy
            | Griddepcontrol
            | Nanosleep
            | Pmevent
            | Setmaxnreg
            | CpAsyncCommitGroup
            | CpAsyncWaitGroup
            | CpAsyncWaitAll
            | CpAsyncBulkCommitGroup
            | CpAsyncBulkWaitGroup
            | CpAsyncBulkPrefetch
            | CpAsyncBulkPrefetchTensor
            | WgmmaFence
            | WgmmaCommitGroup
            | WgmmaWaitGroup => {
                return Ok(());
            }
            CpAsync => return self.copy_async(),
            CpAsyncBulk | CpReduceAsyncBulk | TensormapCpFenceproxy => return self.copy_bulk(),
            CpAsyncBulkTensor | CpReduceAsyncBulkTensor => return self.copy_tensor(),
            TensormapReplace => return self.replace_in_map(),
            StAsync | RedAsync => return self.store_async(),
            MbarrierInit
            | MbarrierInval
            | MbarrierExpectTx
            | MbarrierCompleteTx
            | CpAsyncMbarrierArrive => return self.update_mbarrier(),
            MbarrierArrive | MbarrierArriveDrop => self.arrive()?,
            MbarrierTestWait | MbarrierTryWait => self.test_phase()?,
            MbarrierPendingCount => self.pending_count()?,
            Mma | WmmaLoad | WmmaStore | WmmaMma | WgmmaMma | Ldmatrix | Stmatrix | Movmatrix => {
                return self.join_warp();
            }
            BarrierClusterArrive | BarrierClusterWait => return self.cluster_barrier(),
            BarrierSync | BarrierArrive | BarrierRed => return self.barrier(),
            BarWarpSync | Shfl | Vote | Match | Redux | Elect | Activemask => {
                return self.collective();
            }
            Bra | BrxIdx | Call | Ret | Exit | Trap | Brkpt => return self.control(),
            Vadd | Vsub | Vabsdiff | Vmin | Vmax | Vshl | Vshr | Vset => self.video()?,
            Vmad => self.video_multiply()?,
            Vadd2 | Vsub2 | Vavrg2 | Vabsdiff2 | Vmin2 | Vmax2 | Vset2 => self.video_lanes(2)?,
            Vadd4 | Vsub4 | Vavrg4 | Vabsdiff4 | Vmin4 | Vmax4 | Vset4 => self.video_lanes(4)?,
            other => fail!(Unsupported, "the interpreter does not run `{}`", other.name()),
        };
        self.thread.frame.assign(self.operands[0], value, false);
        Ok(())
    }

    fn read(&self, operand: Operand) -> Result<u128> {
        Ok(match operand {
            Operand::Reg(reg) | Operand::Selected { reg, .. } => self.thread.frame.get(reg)?,
            Operand::Not(reg) => self.thread.frame.get(reg)? ^ 1,
            Operand::Imm(bits) => bits.into(),
            Operand::Special(special) => self.special(special)?.into(),
            Operand::Address(address) => self.address(address)?.into(),
            Operand::Function(id) => function_address(id).into(),
            _ => fail!(Unsupported, "the interpreter cannot read this kind of operand"),
        })
    }

    /// The operands after the first, with zeros for those that are absent.
    fn sources<const N: usize>(&self) -> Result<[u128; N]> {
        let mut values = [0; N];
        for (value, &operand) in values.iter_mut().zip(self.operands.iter().skip(1)) {
            *value = self.read(operand)?;
        }
        Ok(values)
    }

    /// The elements of a vector or a list; a scalar is its own only element.
    fn elements(&self, index: usize) -> &'a [Operand] {
        match self.operands[index] {
            Operand::Vector(list) | Operand::List(list) => {
                self.thread.frame.function.elements(list)
            }
            _ => &self.operands[index..=index],
        }
    }

    fn address(&self, address: Address) -> Result<u64> {
        let frame = &self.thread.frame;
        let (base, bits) = match address.base {
            Base::Absolute => (0, 64),
            Base::Reg(reg) => (frame.get(reg)?, frame.function[reg].bits()),
            Base::Variable(id) if self.grid.module[id].space == Space::Shared => {
                (in_block(self.grid.variables[id.index()], self.thread.cluster_rank).into(), 64)
            }
            Base::Variable(id) => (self.grid.variables[id.index()].into(), 64),
            Base::Local(id) => (frame.locals[id.index()].into(), 64),
        };
        Ok(low(base.wrapping_add_signed(address.offset.into()), bits) as u64)
    }

    fn mov(&mut self) -> Result {
        let (destinations, sources) = (self.elements(0), self.elements(1));
        let total = self.modifiers.ty().bits() * self.modifiers.vector();
        let [to_bits, from_bits] = [destinations, sources].map(|parts| total / parts.len() as u32);
        // A vector is read whole before it is written, and may have more than 128 bits.
        let mut parts = [0; 16];
        for (part, &source) in parts.iter_mut().zip(sources) {
            *part = low(self.read(source)?, from_bits);
        }
        let packed = || parts[..sources.len()].iter().rev().fold(0, |all, p| all << from_bits | p);
        for (index, &destination) in destinations.iter().enumerate() {
            let value = match to_bits.cmp(&from_bits) {
                std::cmp::Ordering::Equal => parts[index],
                std::cmp::Ordering::Less => low(parts[0] >> (index as u32 * to_bits), to_bits),
                std::cmp::Ordering::Greater => packed(),
            };
            self.thread.frame.assign(destination, value, false);
        }
        Ok(())
    }
}
