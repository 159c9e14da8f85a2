//! Which image of a fatbin the driver takes for a GPU.

use std::fmt;

use crate::{Arch, Features, Kind};

/// The GPUs of Tegra chips, which share no machine code with others of their generation.
const TEGRA: [u32; 5] = [53, 62, 72, 87, 101];

/// What becomes of one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Taken,
    Outranked,
    TooNew,
    OtherGeneration,
    OtherGpu,
    NotLoadable,
}

impl Verdict {
    pub fn reason(self) -> &'static str {
        match self {
            Verdict::Taken => "is taken",
            Verdict::Outranked => "would do, but another is preferred",
            Verdict::TooNew => "is for a later GPU",
            Verdict::OtherGeneration => "is only for GPUs of its own family",
            Verdict::OtherGpu => "is only for exactly its own GPU",
            Verdict::NotLoadable => "is only for the linker",
        }
    }

    /// [`Verdict::Outranked`] stands for any image that the GPU can use.
    fn alone(kind: Kind, arch: Arch, gpu: u32) -> Verdict {
        let is_family =
            arch.major() == gpu / 10 && ![arch.number, gpu].iter().any(|it| TEGRA.contains(it));
        match (kind, arch.features) {
            (Kind::Lto | Kind::Other(_), _) => Verdict::NotLoadable,
            _ if arch.number == gpu => Verdict::Outranked,
            _ if arch.number > gpu => Verdict::TooNew,
            (_, Features::Exact) => Verdict::OtherGpu,
            (Kind::Ptx, Features::Portable) => Verdict::Outranked,
            _ if is_family => Verdict::Outranked,
            _ => Verdict::OtherGeneration,
        }
    }
}

/// One word for each, as in JSON.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Taken => "taken",
            Verdict::Outranked => "outranked",
            Verdict::TooNew => "too-new",
            Verdict::OtherGeneration => "other-family",
            Verdict::OtherGpu => "other-gpu",
            Verdict::NotLoadable => "not-loadable",
        })
    }
}

/// The verdict on each image, for the GPU with this number.
///
/// A cubin beats PTX, then the later target wins, then the more specific. Of equals the first in the
/// file wins, but of plain PTX for exactly this GPU, the last.
pub fn verdicts(images: impl Iterator<Item = (Kind, Arch)>, gpu: u32) -> Vec<Verdict> {
    let images: Vec<_> = images.collect();
    let mut verdicts: Vec<_> =
        images.iter().map(|&(kind, arch)| Verdict::alone(kind, arch, gpu)).collect();
    let usable = (0..images.len()).filter(|&index| verdicts[index] == Verdict::Outranked);
    let own_ptx = (Kind::Ptx, Arch { number: gpu, features: Features::Portable });
    let rank = |&at: &usize| {
        let order = if images[at] == own_ptx { at } else { images.len() - at };
        (images[at].0 == Kind::Cubin, images[at].1, order)
    };
    if let Some(best) = usable.max_by_key(rank) {
        verdicts[best] = Verdict::Taken;
    }
    verdicts
}
