//! A stand-in for textures and surfaces, of which there is no model.
//!
//! A read gives a hash of all that the instruction tells the hardware, and a write adds such a hash
//! to the first eight bytes of the kernel's first buffer. So two compilations of a kernel agree if
//! they ask for the same things.

use std::array::from_fn;
use std::hash::{DefaultHasher, Hash, Hasher};

use sass::mods::{Bindless, Components, DstType, Geometry, Round, Scattered, Width};
use sass::{Instruction, Opcode, Operand, sm90};

use super::Step;
use crate::error::{Result, fail};
use crate::float::Format;
use crate::registers::{Lanes, lanes_of};

/// One or two floats of each lane, rounded and put in one word.
fn packed_halves(floats: &[Lanes]) -> Lanes {
    let half = |word: u32| Format::F16.round(Format::F32.value(word.into()), Round::Rn) as u32;
    from_fn(|lane| floats.iter().rfold(0, |high, words| high << 16 | half(words[lane])))
}

impl Step<'_> {
    fn add_to_log(&mut self, amount: u64) -> Result {
        let number = |bytes: &[u8]| bytes.first_chunk().map_or(0, |&word| u64::from_le_bytes(word));
        let log =
            self.global.bytes(self.grid.launch.args.first().map_or(0, |arg| number(arg)), 8)?;
        log.copy_from_slice(&number(log).wrapping_add(amount).to_le_bytes());
        Ok(())
    }

    fn request(&mut self, is_surface: bool) -> Vec<Lanes> {
        let Instruction { opcode, mods, ref srcs, .. } = *self.instruction;
        let mut words = Vec::new();
        for index in 0..srcs.len() {
            // A texture's handle is followed by the number of a sampler.
            let has_sampler = !is_surface && index + 2 == srcs.len();
            let width = sm90::src_width(opcode, mods, index).max(1 + u8::from(has_sampler));
            words.extend((0..width).map(|word| self.word(index, word)));
        }
        words
    }

    /// The words of the sources, and last the handle, wherever the instruction has it.
    fn earlier_request(&mut self) -> Vec<Lanes> {
        let Instruction { opcode, mods, ref srcs, .. } = *self.instruction;
        let registers = srcs.len() - if mods.has(Bindless) { 0 } else { 2 };
        let is_sampled = matches!(opcode, Opcode::Tex | Opcode::Tld | Opcode::Tld4);
        let mut words = Vec::new();
        for index in (0..registers).filter(|&index| !is_sampled || srcs[index] != Operand::RZ) {
            words.extend(
                (0..sm90::src_width(opcode, mods, index)).map(|word| self.word(index, word)),
            );
        }
        let handle = match opcode {
            _ if !mods.has(Bindless) => {
                let [bank, place] = [0, 1].map(|at| self.raw(registers + at)[0]);
                [self.constant(bank as u8, 4 * place as usize); 32]
            }
            Opcode::Txd | Opcode::Txq => words.remove(0),
            _ if is_sampled => words.remove(mods.get::<Geometry>().coordinates().into()),
            _ => return words,
        };
        words.push(handle);
        words
    }

    pub(super) fn texture(&mut self) -> Result {
        let (opcode, mods) = (self.instruction.opcode, self.instruction.mods);
        if !self.grid.options.hashes_textures {
            fail!(Unsupported, "only a GPU has textures and surfaces");
        }
        let is_surface = matches!(opcode, Opcode::Suld | Opcode::Sust | Opcode::Sured);
        let words = match self.grid.program.chip.is_before_hopper() {
            true => self.earlier_request(),
            false => self.request(is_surface),
        };
        let request = mods.without(Bindless).without(Scattered).with(DstType::default());
        let request = request.with_if(!is_surface, Components(15));
        let hashes = |component: u8| -> Lanes {
            from_fn(|lane| {
                let mut hasher = DefaultHasher::new();
                (opcode, request, component).hash(&mut hasher);
                words.iter().for_each(|word| word[lane].hash(&mut hasher));
                // With bit 30 clear it is no NaN, whose bits would be open.
                hasher.finish() as u32 & !(1 << 30)
            })
        };
        if matches!(opcode, Opcode::Sust | Opcode::Sured) {
            let hashes = hashes(0);
            return self
                .add_to_log(lanes_of(self.lanes()).map(|lane| u64::from(hashes[lane])).sum());
        }
        // A surface's words go to one destination, and a texture's components to two.
        let (components, in_each) = match is_surface {
            true => ((1 << sm90::dst_width(opcode, mods, 0)) - 1, 4),
            false => (mods.get::<Components>().0, 2),
        };
        let narrow = match mods.get() {
            Width::U8 if is_surface => 0xff,
            Width::U16 if is_surface => 0xffff,
            _ => u32::MAX,
        };
        let chosen = (0..4).filter(|bit| components >> bit & 1 != 0);
        let (mut values, mut in_each) = (Vec::from_iter(chosen.map(hashes)), in_each);
        if mods.has(DstType::F16) {
            (values, in_each) = (values.chunks(2).map(packed_halves).collect(), 1);
        }
        for (at, values) in (0..).zip(values) {
            self.set_word(usize::from(at / in_each), at % in_each, |lane| values[lane] & narrow);
        }
        let is_missing = hashes(4);
        self.set_predicate(if is_surface { 1 } else { 2 }, |lane| is_missing[lane] & 1 != 0);
        Ok(())
    }
}
