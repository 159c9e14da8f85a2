//! clang, and a folder in the cache that shows it the CUDA headers as it expects them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::binaries::{cannot_write, write_file};
use crate::toolkit::{self, find};

const FILES: [(&str, &str); 3] = [
    ("register.cpp", include_str!("register.cpp")),
    ("fallback/warpsmith_prelude.h", include_str!("prelude.h")),
    // clang includes this part of cuRAND in every file, and needs nothing from it.
    ("fallback/curand_mtgp32_kernel.h", ""),
];

pub struct Setup {
    pub clang: String,
    /// The user's headers, libdevice and runtime.
    pub top: PathBuf,
    /// For `--cuda-path`.
    home: PathBuf,
}

impl Setup {
    pub fn find() -> Result<Setup, String> {
        let (clang, top) = (find::clang(), find::headers());
        let (Some(clang), Some(top)) = (&clang, &top) else {
            return Err(find::advice(clang.is_some(), top.is_some()));
        };
        let home = toolkit::cached("clang", &format!("{top:?} {FILES:?}"))?;
        let setup = Setup { clang: clang.to_string_lossy().into_owned(), top: top.clone(), home };
        setup.furnish()?;
        Ok(setup)
    }

    fn furnish(&self) -> Result<(), String> {
        let failed = |error| cannot_write(&self.home, &error);
        // clang takes no folder without a `bin` for a toolkit, though it runs nothing from there.
        for folder in ["bin", "fallback"] {
            fs::create_dir_all(self.home.join(folder)).map_err(failed)?;
        }
        for name in ["include", "nvvm"] {
            toolkit::link(&self.top.join(name), &self.home.join(name)).map_err(failed)?;
        }
        let paths = FILES.map(|(name, text)| (self.home.join(name), text));
        let mut missing = paths.iter().filter(|(path, _)| !path.exists());
        missing.try_for_each(|(path, text)| write_file(path, text.as_bytes()))
    }

    /// A path in the folder that clang is shown.
    pub fn path(&self, name: &str) -> String {
        self.home.join(name).to_string_lossy().into_owned()
    }

    pub fn libraries(&self) -> PathBuf {
        find::misnamed_libraries(&self.top).unwrap_or_else(|| self.top.join("lib64"))
    }

    /// pip's runtime has only its versioned name.
    pub fn shared_runtime(&self) -> String {
        let entries = fs::read_dir(self.libraries()).into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
        let name = names.filter(|name| name.starts_with("libcudart.so")).min();
        name.map_or("-lcudart".to_owned(), |name| format!("-l:{name}"))
    }

    /// The folder with NVIDIA's ptxas and nvlink, for targets that we do not compile.
    pub fn nvidias_tools(&self) -> Option<PathBuf> {
        let bins = [self.top.join("bin")].into_iter().chain(find::search_path());
        let mut found = bins.filter_map(|bin| bin.join("ptxas").canonicalize().ok());
        found.find(|it| it.ends_with("ptxas"))?.parent().map(Path::to_owned)
    }
}
