//! The kinds of operand: how wide each is, and which values it takes.

use launch::Element;

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
}

/// What the values of a lane are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Integer,
    Float(Format),
    Predicate,
    Divisor,
    Few,
    Count,
    Shift,
    Lane,
    Bit,
    Step,
    Segment,
}

/// One or more lanes of a class, packed into at most 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub class: Class,
    pub lane_bits: u32,
    pub lanes: u32,
}

/// A value with its lowest `bits` set.
pub fn ones(bits: u32) -> u64 {
    u64::MAX.checked_shr(64 - bits).unwrap_or(0)
}

impl Format {
    pub const F16: Self = Self { exponent_bits: 5, fraction_bits: 10 };
    pub const BF16: Self = Self { exponent_bits: 8, fraction_bits: 7 };
    pub const F32: Self = Self { exponent_bits: 8, fraction_bits: 23 };
    pub const F64: Self = Self { exponent_bits: 11, fraction_bits: 52 };

    pub fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    pub fn infinity(self) -> u64 {
        ones(self.exponent_bits) << self.fraction_bits
    }

    pub fn bias(self) -> u64 {
        ones(self.exponent_bits - 1)
    }

    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::F16 => Element::F16.value(bits),
            Self::BF16 => Element::Bf16.value(bits),
            Self::F32 => Element::F32.value(bits),
            _ => Element::F64.value(bits),
        }
    }
}

impl Kind {
    /// The kind of a PTX type. `.b128` is handled in halves.
    pub fn of_type(name: &str) -> Option<Self> {
        let (lane, lanes) = name.strip_suffix("x2").map_or((name, 1), |lane| (lane, 2));
        let float = |format: Format| (Class::Float(format), format.bits());
        let (class, lane_bits) = match lane {
            "f16" => float(Format::F16),
            "bf16" => float(Format::BF16),
            "f32" | "tf32" => float(Format::F32),
            "f64" => float(Format::F64),
            "e4m3" | "e5m2" => (Class::Integer, 8),
            "pred" => (Class::Predicate, 32),
            _ => (Class::Integer, lane.strip_prefix(['b', 'u', 's'])?.parse::<u32>().ok()?.min(64)),
        };
        Some(Self { class, lane_bits, lanes })
    }

    /// A kind as `forms.txt` names it, in an instruction with these types.
    pub fn named(name: &str, types: &[Self]) -> Option<Self> {
        let word = |class| Some(Self { class, lane_bits: 32, lanes: 1 });
        match name {
            "A" => types.first().copied(),
            "B" => types.get(1).copied(),
            "W" => types.first().map(|&a| Self { lane_bits: 2 * a.lane_bits, ..a }),
            "D" => types.first().map(|&a| Self { class: Class::Divisor, ..a }),
            "F" => types.first().map(|&a| Self { class: Class::Few, ..a }),
            "count" => word(Class::Count),
            "shift" => word(Class::Shift),
            "lane" => word(Class::Lane),
            "bit" => word(Class::Bit),
            "step" => word(Class::Step),
            "segment" => word(Class::Segment),
            _ => Self::of_type(name),
        }
    }

    pub fn bits(self) -> u32 {
        self.lane_bits * self.lanes
    }

    /// The width of the register that holds it. PTX has no useful 8-bit registers.
    pub fn register_bits(self) -> u32 {
        self.bits().max(16)
    }

    pub fn lane(self, word: u64, lane: u32) -> u64 {
        word >> (lane * self.lane_bits) & ones(self.lane_bits)
    }

    /// The word with every NaN made the same, since PTX leaves payloads open.
    pub fn canonical(self, word: u64) -> u64 {
        let Class::Float(format) = self.class else { return word };
        let is_nan =
            |&lane: &u32| self.lane(word, lane) & ones(self.lane_bits - 1) > format.infinity();
        let nans = (0..self.lanes).filter(is_nan);
        nans.fold(word, |word, lane| word | ones(self.lane_bits) << (lane * self.lane_bits))
    }
}
