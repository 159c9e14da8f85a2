//! PTX's scalar types and state spaces, and the macro that gives such words their spelling.

/// Declares an enum whose variants are each spelled by one word of PTX.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$note])* $variant,)* }

        #[allow(dead_code, reason = "not every enum needs every item")]
        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// The spelling, without a leading dot.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            pub fn from_name(word: &str) -> Option<Self> {
                match word { $($text => Some(Self::$variant),)* _ => None }
            }
        }
    };
}
pub(crate) use words;

words! {
    /// The type of a register, a variable or an instruction. Registers and variables are only
    /// ever `.pred`, `.bN`, `.uN`, `.sN`, `.f16`, `.f16x2`, `.f32` or `.f64`, or else opaque.
    Type {
        Pred = "pred",
        B8 = "b8", B16 = "b16", B32 = "b32", B64 = "b64", B128 = "b128",
        U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
        S8 = "s8", S16 = "s16", S32 = "s32", S64 = "s64",
        F16 = "f16", F16x2 = "f16x2", Bf16 = "bf16", Bf16x2 = "bf16x2",
        Tf32 = "tf32", F32 = "f32", F32x2 = "f32x2", F64 = "f64",
        U16x2 = "u16x2", S16x2 = "s16x2",
        E4m3x2 = "e4m3x2", E5m2x2 = "e5m2x2",
        U4 = "u4", S4 = "s4", U2 = "u2", S2 = "s2",
        B1 = "b1", E4m3 = "e4m3", E5m2 = "e5m2",
        TexRef = "texref", SamplerRef = "samplerref", SurfRef = "surfref",
    }
}

impl Type {
    /// The width; 1 for a predicate.
    #[inline]
    pub const fn bits(self) -> u32 {
        use Type::*;
        match self {
            Pred | B1 => 1,
            U2 | S2 => 2,
            U4 | S4 => 4,
            B8 | U8 | S8 | E4m3 | E5m2 => 8,
            B16 | U16 | S16 | F16 | Bf16 | E4m3x2 | E5m2x2 => 16,
            B32 | U32 | S32 | F32 | Tf32 | F16x2 | Bf16x2 | U16x2 | S16x2 => 32,
            B64 | U64 | S64 | F64 | F32x2 | TexRef | SamplerRef | SurfRef => 64,
            B128 => 128,
        }
    }

    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// True for the untyped `.bN`.
    pub const fn is_bits(self) -> bool {
        matches!(self, Self::B8 | Self::B16 | Self::B32 | Self::B64 | Self::B128)
    }

    pub const fn is_signed(self) -> bool {
        use Type::*;
        matches!(self, S2 | S4 | S8 | S16 | S32 | S64 | S16x2)
    }

    pub const fn is_unsigned(self) -> bool {
        use Type::*;
        matches!(self, U2 | U4 | U8 | U16 | U32 | U64 | U16x2)
    }

    /// Signed or unsigned, packed or not; false for `.bN`.
    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Any floating-point format, packed or not.
    pub const fn is_float(self) -> bool {
        use Type::*;
        matches!(self, F16 | F16x2 | Bf16 | Bf16x2 | Tf32 | F32 | F32x2 | F64 | E4m3x2 | E5m2x2)
            || matches!(self, E4m3 | E5m2)
    }

    /// A texture, sampler or surface reference.
    pub const fn is_opaque(self) -> bool {
        matches!(self, Self::TexRef | Self::SamplerRef | Self::SurfRef)
    }
}

words! {
    /// A state space. `.shared::cta` is `Shared`; `.param::entry` and `.param::func` are `Param`,
    /// with [`Flag::ParamEntry`](crate::Flag) or [`Flag::ParamFunc`](crate::Flag) set.
    Space {
        Global = "global",
        Shared = "shared",
        SharedCluster = "shared::cluster",
        Local = "local",
        Const = "const",
        Param = "param",
    }
}
