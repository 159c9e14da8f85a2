//! The modifiers of texture and surface instructions.

use crate::types::words;

words! {
    /// The shape of a texture or a surface.
    Geometry {
        D1 = "1d", D2 = "2d", D3 = "3d", Array1d = "a1d", Array2d = "a2d", Cube = "cube",
        ArrayCube = "acube", Multisample = "2dms", ArrayMultisample = "a2dms",
    }
}

words! {
    /// Which variant of its opcode an instruction is. No instruction has two.
    Variant {
        // tex; `.level` also on txq
        Base = "base", Level = "level", Grad = "grad",
        // The component that tld4 gathers. On a surface, `.b` moves bytes.
        R = "r", G = "g", B = "b", A = "a",
        /// Goes through a surface's format.
        P = "p",
    }
}

words! {
    /// What an access outside a surface does.
    Border { Trap = "trap", Clamp = "clamp", Zero = "zero", }
}

words! {
    /// What `txq` or `suq` asks.
    Query {
        Width = "width", Height = "height", Depth = "depth", ChannelDataType = "channel_data_type",
        ChannelOrder = "channel_order", NormalizedCoords = "normalized_coords",
        ArraySize = "array_size", NumMipmapLevels = "num_mipmap_levels", NumSamples = "num_samples",
        ForceUnnormalizedCoords = "force_unnormalized_coords", FilterMode = "filter_mode",
        AddrMode0 = "addr_mode_0", AddrMode1 = "addr_mode_1", AddrMode2 = "addr_mode_2",
        MemoryLayout = "memory_layout",
    }
}

impl Geometry {
    /// The coordinates within one layer.
    pub const fn dimensions(self) -> usize {
        match self {
            Self::D1 | Self::Array1d => 1,
            Self::D3 | Self::Cube | Self::ArrayCube => 3,
            _ => 2,
        }
    }

    pub const fn is_array(self) -> bool {
        matches!(self, Self::Array1d | Self::Array2d | Self::ArrayCube | Self::ArrayMultisample)
    }

    pub const fn is_cube(self) -> bool {
        matches!(self, Self::Cube | Self::ArrayCube)
    }

    pub const fn is_multisample(self) -> bool {
        matches!(self, Self::Multisample | Self::ArrayMultisample)
    }

    /// The whole numbers that come before the coordinates: the sample, then the layer.
    pub const fn indices(self) -> usize {
        self.is_multisample() as usize + self.is_array() as usize
    }
}

/// Four bits for each kind of word above, in their order; 0 where none was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextureModifiers(pub(crate) u16);

impl TextureModifiers {
    pub(crate) fn from_word(word: &str) -> Option<Self> {
        let numbers = [
            Geometry::from_name(word).map(|it| it as u16),
            Variant::from_name(word).map(|it| it as u16),
            Border::from_name(word).map(|it| it as u16),
            Query::from_name(word).map(|it| it as u16),
        ];
        (0..).zip(numbers).find_map(|(field, number)| Some(Self((number? + 1) << (4 * field))))
    }

    fn field<T: Copy>(self, field: u32, all: &[T]) -> Option<T> {
        all.get(usize::from(self.0 >> (4 * field) & 15).checked_sub(1)?).copied()
    }

    /// # Panics
    /// For a query, which has none.
    pub fn geometry(self) -> Geometry {
        self.field(0, Geometry::ALL).expect("this opcode has a geometry")
    }

    pub fn variant(self) -> Option<Variant> {
        self.field(1, Variant::ALL)
    }

    pub fn border(self) -> Option<Border> {
        self.field(2, Border::ALL)
    }

    pub fn query(self) -> Option<Query> {
        self.field(3, Query::ALL)
    }
}

const _: () = assert!(Query::ALL.len() < 16);
