//! The ISA versions and architectures that exist, and what a feature needs of a module's header.

use crate::diagnostic::{Fallible, error};
use crate::{Arch, ArchSuffix, Module, Span, Version};

/// The last minor version of each major one, from 1.
const LAST_MINORS: [u32; 9] = [5, 3, 2, 3, 1, 5, 8, 8, 0];

/// Each architecture with the version that brought it, in tenths.
const ARCHITECTURES: [(u16, u8); 31] = [
    (10, 10),
    (11, 10),
    (12, 12),
    (13, 12),
    (20, 20),
    (21, 20),
    (30, 30),
    (32, 40),
    (35, 31),
    (37, 41),
    (50, 40),
    (52, 41),
    (53, 42),
    (60, 50),
    (61, 50),
    (62, 50),
    (70, 60),
    (72, 61),
    (75, 63),
    (80, 70),
    (86, 71),
    (87, 74),
    (88, 73),
    (89, 78),
    (90, 78),
    (100, 86),
    (101, 86),
    (103, 88),
    (110, 90),
    (120, 87),
    (121, 88),
];

impl Version {
    /// The newest version whose instructions are known.
    pub const NEWEST: Self = Self { major: 9, minor: 0 };

    /// Every known version, oldest first.
    pub fn all() -> impl Iterator<Item = Self> {
        let minors = |(major, last)| (0..=last).map(move |minor| Self { major, minor });
        (1..).zip(LAST_MINORS).flat_map(minors)
    }

    pub(crate) const fn from_tenths(tenths: u8) -> Self {
        Self { major: tenths as u32 / 10, minor: tenths as u32 % 10 }
    }
}

impl Arch {
    /// Reads `sm_90a` or `compute_90a`, if there is such an architecture.
    pub fn from_name(name: &str) -> Option<Self> {
        let rest = name.strip_prefix("sm_").or_else(|| name.strip_prefix("compute_"))?;
        let (digits, suffix, oldest) = match (rest.strip_suffix('a'), rest.strip_suffix('f')) {
            (Some(digits), _) => (digits, ArchSuffix::Specific, 90),
            (_, Some(digits)) => (digits, ArchSuffix::Family, 100),
            _ => (rest, ArchSuffix::None, 0),
        };
        let number = digits.parse().ok().filter(|_| !digits.starts_with(['0', '+']))?;
        let exists = number >= oldest && ARCHITECTURES.iter().any(|arch| arch.0 == number);
        exists.then_some(Self { number, suffix })
    }

    /// Whether PTX written for `self` may be assembled for `chip`.
    pub fn runs_on(self, chip: Self) -> bool {
        match self.suffix {
            ArchSuffix::None => self.number <= chip.number,
            ArchSuffix::Family => {
                self.number <= chip.number && self.number / 10 == chip.number / 10
            }
            ArchSuffix::Specific => self == chip,
        }
    }

    pub(crate) fn first_version(self) -> Version {
        let plain =
            ARCHITECTURES.iter().find(|arch| arch.0 == self.number).map_or(0, |arch| arch.1);
        Version::from_tenths(plain.max(match self.suffix {
            ArchSuffix::None => 0,
            ArchSuffix::Family => 88,
            ArchSuffix::Specific => 80,
        }))
    }
}

/// The oldest `.target` and `.version` (in tenths) that have a feature.
#[derive(Clone, Copy, Default)]
pub struct Since(pub u16, pub u8);

impl Since {
    /// `feature` is asked for its name only on failure.
    pub fn check(self, module: &Module, span: Span, feature: impl Fn() -> String) -> Fallible<()> {
        let (arch, version) = (self.0, Version::from_tenths(self.1));
        if module.target.arch.number < arch {
            Err(error(span, format!("{} requires .target sm_{arch} or higher", feature())))
        } else if module.version < version {
            Err(error(span, format!("{} requires PTX ISA .version {version} or later", feature())))
        } else {
            Ok(())
        }
    }
}
