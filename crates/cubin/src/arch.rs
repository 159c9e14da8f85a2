//! GPU architectures, as NVIDIA's tools name them.

use std::fmt;

/// A target such as `sm_86`, `sm_90a` or `sm_100f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    /// Ten times the major version, plus the minor.
    pub number: u32,
    pub features: Features,
}

/// Which instructions a target may use, and so which later GPUs still run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Features {
    Portable,
    /// The suffix `f`: those of one family of GPUs.
    Family,
    /// The suffix `a`: those of exactly this GPU.
    Exact,
}

impl Arch {
    /// Reads `sm_90a`, `compute_90a`, `90a` or `9.0a`.
    pub fn parse(text: &str) -> Option<Arch> {
        let text = text.to_ascii_lowercase();
        let bare = ["sm_", "sm", "compute_", "lto_"].iter().find_map(|p| text.strip_prefix(p));
        let bare = bare.unwrap_or(&text);
        let (digits, features) = match (bare.strip_suffix('a'), bare.strip_suffix('f')) {
            (Some(digits), _) => (digits, Features::Exact),
            (_, Some(digits)) => (digits, Features::Family),
            _ => (bare, Features::Portable),
        };
        let digits = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            _ => digits.to_owned(),
        };
        let is_number = digits.bytes().all(|byte| byte.is_ascii_digit());
        let number = digits.parse().ok().filter(|n| is_number && (10..1000).contains(n))?;
        Some(Arch { number, features })
    }

    pub fn major(self) -> u32 {
        self.number / 10
    }

    /// Whether a user who names this architecture means `other`: `sm_90` also stands for `sm_90a`.
    pub fn includes(self, other: Arch) -> bool {
        self == other || self.number == other.number && self.features == Features::Portable
    }

    pub fn suffix(self) -> &'static str {
        match self.features {
            Features::Portable => "",
            Features::Family => "f",
            Features::Exact => "a",
        }
    }
}

impl std::str::FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Arch, String> {
        let refusal = || format!("'{}' is not an architecture such as sm_86", text.escape_debug());
        Arch::parse(text.trim()).ok_or_else(refusal)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}{}", self.number, self.suffix()))
    }
}
