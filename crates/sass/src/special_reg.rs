//! The special registers that `S2r`, `S2ur` and `Cs2r` read.

macro_rules! special_registers {
    ($($(#[$doc:meta])* $name:ident = $number:literal $text:literal,)*) => {
        /// A special register. As an operand it is `Imm(register as u32)`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum SpecialReg {
            $($(#[$doc])* $name = $number,)*
        }

        impl SpecialReg {
            /// The register with this number, if it is one that we know.
            pub const fn from_number(number: u32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// The name in a listing.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

impl SpecialReg {
    /// The name of any register that code may read, including those that no PTX does.
    pub fn name_of(chip: crate::Chip, number: u32) -> Option<&'static str> {
        const PM_HIGH: [&str; 8] = [
            "SR_PM_HI0",
            "SR_PM_HI1",
            "SR_PM_HI2",
            "SR_PM_HI3",
            "SR_PM_HI4",
            "SR_PM_HI5",
            "SR_PM_HI6",
            "SR_PM_HI7",
        ];
        Some(match number {
            1 => "SR_CLOCK",
            32 => "SR_TID",
            40 => "SR_NTID",
            42 => "SR_NLATC",
            44 => "SR_SM_SPA_VERSION",
            46 => "SR_LWINHI",
            48 => "SR_SWINLO",
            49 => "SR_SWINSZ",
            51 => "SR_SMEMBANKS",
            52 => "SR_LWINLO",
            53 => "SR_LWINSZ",
            54 => "SR_LMEMLOSZ",
            61 => "SR_REGALLOC",
            62 => "SR_BARRIERALLOC",
            64 => "SR_GLOBALERRORSTATUS",
            65 => "SR_CGAERRORSTATUS",
            66 => "SR_WARPERRORSTATUS",
            68 => "SR_VIRTUALENGINEID",
            101..=115 if number % 2 == 1 => PM_HIGH[(number as usize - 101) / 2],
            134 => "SR_WARPGROUP_INFO",
            135 => "SR_WARPGROUPID",
            137 => "SR_GpcLocalCgaId",
            138 if chip.is_blackwell() => "SR_CgaSize",
            139 => "SR_CTARegPoolSz",
            _ => Self::from_number(number)?.name(),
        })
    }
}

special_registers! {
    LaneId = 0 "SR_LANEID",
    VirtCfg = 2 "SR_VIRTCFG",
    /// Bits 8 to 14 are `%warpid`.
    VirtId = 3 "SR_VIRTID",
    TidX = 33 "SR_TID.X",
    TidY = 34 "SR_TID.Y",
    TidZ = 35 "SR_TID.Z",
    CtaIdX = 37 "SR_CTAID.X",
    CtaIdY = 38 "SR_CTAID.Y",
    CtaIdZ = 39 "SR_CTAID.Z",
    /// The high word of the generic address of shared memory.
    SharedWindowHigh = 47 "SR_SWINHI",
    SharedSize = 50 "SR_SMEMSZ",
    LocalHighOffset = 55 "SR_LMEMHIOFF",
    EqMask = 56 "SR_EQMASK",
    LtMask = 57 "SR_LTMASK",
    LeMask = 58 "SR_LEMASK",
    GtMask = 59 "SR_GTMASK",
    GeMask = 60 "SR_GEMASK",
    /// `%smid`.
    VirtualSmId = 67 "SR_VIRTUALSMID",
    ClockLo = 80 "SR_CLOCKLO",
    ClockHi = 81 "SR_CLOCKHI",
    GlobalTimerLo = 82 "SR_GLOBALTIMERLO",
    GlobalTimerHi = 83 "SR_GLOBALTIMERHI",
    Pm0 = 100 "SR_PM0",
    Pm1 = 102 "SR_PM1",
    Pm2 = 104 "SR_PM2",
    Pm3 = 106 "SR_PM3",
    Pm4 = 108 "SR_PM4",
    Pm5 = 110 "SR_PM5",
    Pm6 = 112 "SR_PM6",
    Pm7 = 114 "SR_PM7",
    /// The block's rank in its cluster: the top byte of its shared addresses.
    CgaCtaId = 136 "SR_CgaCtaId",
    /// Reads as zero.
    Zero = 255 "SRZ",
}
