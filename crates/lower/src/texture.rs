//! Textures and surfaces, reached through the handles of CUDA's texture and surface objects.

use ir::{Kind, Operand};
use ptx::texture::{Border, Geometry, Query, Variant};
use ptx::{CacheOp, Opcode as Ptx, Operation, Type};
use sass::mods::{
    self, AtomOp, AtomType, Bindless, ByFormat, ByteAddress, Channel, ClampCoordinates, Components,
    DepthCompare, Eviction, Formatted, Level, MufuOp, Multisample, Scattered, TexelOffset,
};
use sass::{Mods, Opcode};

use crate::lowerer::{Lowered, Lowerer, Statement};
use crate::memory::{strong, width};
use crate::words::{A, B, Words, ZERO, imm, low_mask, single};

/// A level of detail that stays below the first level whatever bias the texture adds.
const BASE_LEVEL: Operand = imm((-32f32).to_bits());
const LAST_LAYER: u32 = 0xffff;
/// The bit in the high word of a texture's handle. Those of samplers and surfaces follow.
const TEXTURE_BIT: u32 = 1 << 29;

/// A machine instruction, with its sources before they are filled up to tuples.
struct Access {
    opcode: Opcode,
    mods: Mods,
    coordinates: Vec<Operand>,
    /// What else a texture access needs, or what a surface takes.
    parameters: Vec<Operand>,
}

impl Access {
    /// Puts a texture's handle among its other sources, as the chips before Hopper take it.
    fn bindless(mut self, handle: Operand) -> Self {
        self.mods = self.mods.with(Bindless);
        match self.opcode {
            Opcode::Txd | Opcode::Txq => self.coordinates.insert(0, handle),
            Opcode::Tex | Opcode::Tld | Opcode::Tld4 => {
                self.parameters.insert(0, handle);
                let count = self.coordinates.len() + self.parameters.len();
                if count <= 4 {
                    self.coordinates.append(&mut self.parameters);
                    self.parameters = self.coordinates.split_off(count.div_ceil(2));
                    self.mods = self.mods.with(Scattered);
                }
            }
            _ => {}
        }
        self
    }
}

/// The operand in brackets.
struct Place {
    handle: Operand,
    sample: Option<Operand>,
    layer: Option<Operand>,
    position: Vec<Operand>,
}

fn machine_geometry(geometry: Geometry) -> mods::Geometry {
    match geometry {
        Geometry::D1 => mods::Geometry::D1,
        Geometry::D2 | Geometry::Multisample => mods::Geometry::D2,
        Geometry::D3 => mods::Geometry::D3,
        Geometry::Array1d => mods::Geometry::Array1d,
        Geometry::Array2d | Geometry::ArrayMultisample => mods::Geometry::Array2d,
        Geometry::Cube => mods::Geometry::Cube,
        Geometry::ArrayCube => mods::Geometry::ArrayCube,
    }
}

impl Lowerer<'_> {
    pub fn texture(&mut self, s: Statement) -> Lowered {
        match s.opcode {
            Ptx::Tex | Ptx::Tld4 => self.sample(s),
            Ptx::Txq | Ptx::Suq => self.query(s),
            Ptx::Istypep => {
                let kinds = [Type::TexRef, Type::SamplerRef, Type::SurfRef];
                let kind = kinds.iter().take_while(|&&kind| kind != s.modifiers.ty()).count();
                let high = self.word_at(&s.operands[1], 1);
                let bit = self.b.and(high, imm(TEXTURE_BIT << kind));
                let holds = self.b.nonzero(bit);
                self.write(&s.operands[0], single(holds));
                Ok(())
            }
            _ => self.surface(s),
        }
    }

    fn handle(&mut self, operand: &ptx::Operand) -> Lowered<Operand> {
        match operand {
            ptx::Operand::Reg(_) => Ok(self.word(operand)),
            _ => Err("References to textures and surfaces are not supported: \
                      pass a texture or surface object"
                .to_owned()),
        }
    }

    fn words_of(&mut self, operands: &[ptx::Operand]) -> Vec<Operand> {
        let present = operands.iter().filter(|&&operand| operand != ptx::Operand::Sink);
        present.map(|operand| self.word(operand)).collect()
    }

    fn texture_place(&mut self, s: Statement, operand: &ptx::Operand) -> Lowered<Place> {
        let (parts, geometry) = (self.elements(operand), s.modifiers.texture().geometry());
        if parts[1] != ptx::Operand::Sink {
            return Err("Separate samplers are not supported: pass a texture object".to_owned());
        }
        let mut words = self.words_of(&parts[2..]).into_iter();
        Ok(Place {
            handle: self.handle(&parts[0])?,
            sample: geometry.is_multisample().then(|| words.next()).flatten(),
            layer: geometry.is_array().then(|| words.next()).flatten(),
            position: words.collect(),
        })
    }

    /// Hopper takes one handle for a warp, so threads with different ones go in turn.
    fn access(&mut self, access: Access, handle: Operand, results: &[Operand]) {
        let is_bindless = self.b.chip().is_before_hopper();
        let Access { opcode, mods, mut coordinates, mut parameters } =
            if is_bindless { access.bindless(handle) } else { access };
        for tuple in [&mut coordinates, &mut parameters].into_iter().filter(|it| it.len() == 3) {
            tuple.push(Operand::UNDEF);
        }
        // The second word picks a sampler, where the texture has none of its own.
        let is_surface = matches!(opcode, Opcode::Suld | Opcode::Sust | Opcode::Sured);
        let sampler = if is_surface { &[][..] } else { &[ZERO] };
        let sources = |handle| [&coordinates[..], &parameters, &[handle], sampler].concat();
        self.b.function.has_textures = true;
        if is_bindless {
            let last = if is_surface { &[handle][..] } else { &[] };
            self.b.emit(opcode, mods, results, &[&coordinates[..], &parameters, last].concat());
            return;
        }
        if handle.kind == Kind::Const {
            self.b.emit(opcode, mods, results, &sources(handle));
            return;
        }
        for &result in results {
            self.b.copy(
                result,
                if result.kind == Kind::Pred { Operand::FALSE } else { Operand::UNDEF },
            );
        }
        self.serving_each(|this| {
            let (served, is_served) = (this.b.gpr(), this.b.pred());
            this.b.emit(Opcode::R2ur, Mods::NONE, &[served, is_served], &[handle]);
            this.b.emit_if(is_served, opcode, mods, results, &sources(served));
            is_served
        });
    }

    /// Scales a direction so that it ends on the cube.
    fn project(&mut self, direction: &mut [Operand]) {
        let longest = direction[1..].iter().fold(direction[0].absolute(), |longest, axis| {
            self.b.word(Opcode::Fmnmx, Mods::NONE, &[longest, axis.absolute(), Operand::FALSE])
        });
        let scale = self.b.word(Opcode::Mufu, Mods::of(MufuOp::Rcp), &[longest]);
        for axis in direction {
            *axis = self.b.word(Opcode::Fmul, Mods::NONE, &[*axis, scale]);
        }
    }

    /// Offsets of `bits` bits, `stride` bits apart.
    fn pack_offsets(&mut self, offsets: &[Operand], bits: u32, stride: u32) -> Option<Operand> {
        let mut packed = None;
        for (&offset, shift) in offsets.iter().zip((0..).step_by(stride as usize)) {
            let field = self.b.and(offset, imm(low_mask(bits)));
            packed = Some(self.b.mad(field, imm(1 << shift), packed.unwrap_or(ZERO)));
        }
        packed
    }

    fn sample(&mut self, s: Statement) -> Lowered {
        let place = self.texture_place(s, &s.operands[1])?;
        let (handle, access) = (place.handle, self.sampling(s, place)?);
        let (resident, destinations) =
            self.elements(&s.operands[0]).split_last().expect("the list ends with a predicate");
        let mut results = Vec::from_iter([(); 4].map(|()| self.b.gpr()));
        results.extend((*resident != ptx::Operand::Sink).then(|| self.b.pred()));
        self.access(access, handle, &results);
        for (index, destination) in destinations.iter().enumerate() {
            let value = match s.modifiers.ty() {
                Type::F16 => self.b.to_half_pair(ZERO, results[index]),
                Type::F16x2 => self.b.to_half_pair(results[2 * index + 1], results[2 * index]),
                _ => results[index],
            };
            self.write(destination, single(value));
        }
        if let Some(is_missing) = results.get(4) {
            self.write(resident, single(is_missing.negated()));
        }
        Ok(())
    }

    fn sampling(&mut self, s: Statement, place: Place) -> Lowered<Access> {
        let (geometry, variant) =
            (s.modifiers.texture().geometry(), s.modifiers.texture().variant());
        let [detail, offsets, depth] =
            [2, 3, 4].map(|at| self.words_of(self.elements(&s.operands[at])));
        let Place { sample, layer, mut position, .. } = place;
        let layer = layer.map(|layer| self.b.extreme(true, false, layer, imm(LAST_LAYER)));
        let is_filtered = s.modifiers.source_type() == Type::F32;
        let mut mods = Mods::of(machine_geometry(geometry))
            .with(Components(15))
            .with_if(!offsets.is_empty(), TexelOffset)
            .with_if(!depth.is_empty(), DepthCompare);
        if geometry.is_cube() {
            self.project(&mut position);
        } else if geometry == Geometry::D1 && is_filtered {
            // To the sampler, such a texture is one row of a plane.
            mods = mods.with(mods::Geometry::D2);
            position.push(ZERO);
        }
        let (bits, stride) = if s.opcode == Ptx::Tld4 { (6, 8) } else { (4, 4) };
        let offsets = self.pack_offsets(&offsets, bits, stride);
        let (opcode, mods, level) = match variant {
            Some(Variant::Grad)
                if geometry.dimensions() == 3 || !depth.is_empty() || !is_filtered =>
            {
                return Err("Gradients are supported only with one or two floating-point \
                            coordinates and no depth comparison"
                    .to_owned());
            }
            Some(Variant::Grad) => {
                return Ok(self.with_gradients(mods, position, layer, offsets, &detail));
            }
            Some(Variant::R) => (Opcode::Tld4, mods.with(Channel::Red), None),
            Some(Variant::G) => (Opcode::Tld4, mods.with(Channel::Green), None),
            Some(Variant::B) => (Opcode::Tld4, mods.with(Channel::Blue), None),
            Some(Variant::A) => (Opcode::Tld4, mods.with(Channel::Alpha), None),
            _ if is_filtered && detail == [ZERO] => (Opcode::Tex, mods.with(Level::Zero), None),
            _ if is_filtered => {
                (Opcode::Tex, mods.with(Level::Given), detail.first().copied().or(Some(BASE_LEVEL)))
            }
            Some(Variant::Level) => {
                (Opcode::Tld, mods.with(Level::Given).with(ClampCoordinates), Some(detail[0]))
            }
            _ => (Opcode::Tld, mods.with(Level::Zero).with_if(sample.is_some(), Multisample), None),
        };
        let mut parameters =
            Vec::from_iter([level, offsets, sample].into_iter().flatten().chain(depth));
        let least = usize::from(!self.b.chip().is_before_hopper());
        parameters.resize(parameters.len().max(least), Operand::UNDEF);
        Ok(Access {
            opcode,
            mods,
            coordinates: layer.into_iter().chain(position).collect(),
            parameters,
        })
    }

    /// Here the layer comes last, with the offsets above it, and the gradients go axis by axis.
    fn with_gradients(
        &mut self,
        mods: Mods,
        mut coordinates: Vec<Operand>,
        layer: Option<Operand>,
        offsets: Option<Operand>,
        gradients: &[Operand],
    ) -> Access {
        let (across, down) = gradients.split_at(gradients.len() / 2);
        let mut parameters = Vec::from_iter(across.iter().zip(down).flat_map(|(&a, &d)| [a, d]));
        parameters.resize(2 * coordinates.len(), ZERO);
        let with_offsets = offsets.map(|offsets| {
            let raised = self.b.shl(offsets, imm(16));
            self.b.logic(A | B, raised, layer.unwrap_or(ZERO), ZERO)
        });
        coordinates.extend(with_offsets.or(layer));
        Access { opcode: Opcode::Txd, mods, coordinates, parameters }
    }

    fn query(&mut self, s: Statement) -> Lowered {
        let component = match s.modifiers.texture().query() {
            Some(Query::Width) => 1,
            Some(Query::Height) => 2,
            Some(Query::Depth) => 4,
            _ => return Err(format!("{}: only sizes can be queried", self.unsupported(s))),
        };
        let (handle, result) = (self.handle(&s.operands[1])?, self.b.gpr());
        let (mods, coordinates) =
            (Mods::of(Components(component)), vec![self.word(&s.operands[2])]);
        let access = Access { opcode: Opcode::Txq, mods, coordinates, parameters: Vec::new() };
        self.access(access, handle, &[result]);
        self.write(&s.operands[0], single(result));
        Ok(())
    }

    fn surface(&mut self, s: Statement) -> Lowered {
        let (ty, is_load) = (s.modifiers.ty(), s.opcode == Ptx::Suld);
        let Place { handle, layer, mut position, .. } =
            self.texture_place(s, &s.operands[usize::from(is_load)])?;
        position.extend(layer);
        let data = self.elements(&s.operands[usize::from(!is_load)]);
        let size = width(ty.bytes() * s.modifiers.vector(), false);
        let (opcode, mods) = surface_form(s, size);
        let words = usize::from(size.registers());
        let (parameters, results) = match is_load {
            true => (Vec::new(), Vec::from_iter((0..words).map(|_| self.b.gpr()))),
            false => (self.gather(data, ty.bits())?[..words].to_vec(), Vec::new()),
        };
        self.access(Access { opcode, mods, coordinates: position, parameters }, handle, &results);
        if is_load {
            self.scatter(data, &results, 0, ty);
        }
        Ok(())
    }
}

fn surface_form(s: Statement, size: mods::Width) -> (Opcode, Mods) {
    let texture = s.modifiers.texture();
    let has_format = texture.variant() == Some(Variant::P);
    let is_far = s.opcode == Ptx::Sured
        || matches!(s.modifiers.cache(), Some(CacheOp::Cg | CacheOp::Cv | CacheOp::Wt));
    let mods = strong(if is_far { ptx::Scope::Sys } else { ptx::Scope::Cta })
        .with(machine_geometry(texture.geometry()))
        .with_if(!has_format, ByteAddress)
        .with_if(s.modifiers.cache() == Some(CacheOp::Cs), Eviction::First)
        .with(match texture.border() {
            Some(Border::Clamp) => mods::Border::Clamp,
            Some(Border::Zero) => mods::Border::Zero,
            _ => mods::Border::Trap,
        });
    let operation = match s.modifiers.operation() {
        None if s.opcode == Ptx::Suld => return (Opcode::Suld, mods.with(size)),
        None => return (Opcode::Sust, mods.with(size).with_if(has_format, Formatted)),
        Some(Operation::Min) => AtomOp::Min,
        Some(Operation::Max) => AtomOp::Max,
        Some(Operation::And) => AtomOp::And,
        Some(Operation::Or) => AtomOp::Or,
        Some(_) => AtomOp::Add,
    };
    let ty = match s.modifiers.ty() {
        Type::S32 => AtomType::S32,
        Type::S64 => AtomType::S64,
        Type::U64 | Type::B64 => AtomType::U64,
        _ => AtomType::U32,
    };
    let compares = matches!(operation, AtomOp::Min | AtomOp::Max);
    (Opcode::Sured, mods.with(operation).with(ty).with_if(has_format && compares, ByFormat))
}
