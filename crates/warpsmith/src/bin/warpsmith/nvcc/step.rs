//! One command of a build, and the files that its arguments name.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The options whose value is a file that the step writes.
const WRITTEN: [&str; 9] = [
    "-o",
    "--output-file",
    "-olto",
    "--create",
    "--embedded-fatbin",
    "--register-link-binaries",
    "--gen_c_file_name",
    "--gen_device_file_name",
    "--gen_host_ref_file_name",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    /// One of our commands. NVIDIA's of that name takes a target that we do not compile.
    Warpsmith(String),
    Program(String),
    /// Writes a make rule from preprocessed files.
    Dependencies,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub tool: Tool,
    pub arguments: Vec<String>,
    pub stdin: Option<String>,
    pub stdout: Option<String>,
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Step {
    pub fn new(tool: Tool, arguments: Vec<String>) -> Step {
        Step { tool, arguments, stdin: None, stdout: None }
    }

    pub fn name(&self) -> &str {
        match &self.tool {
            Tool::Warpsmith(name) | Tool::Program(name) => file_name(name),
            Tool::Dependencies => "dependencies",
        }
    }

    pub fn is_ours(&self, command: &str) -> bool {
        matches!(&self.tool, Tool::Warpsmith(name) if name == command)
    }

    pub fn has(&self, switch: &str) -> bool {
        self.arguments.iter().any(|word| word == switch)
    }

    /// The value of `option`, whether an `=` or a blank comes before it.
    pub fn value(&self, option: &str) -> Option<&str> {
        let mut words = self.arguments.iter();
        loop {
            match words.next()?.strip_prefix(option) {
                Some("") => return words.next().map(String::as_str),
                Some(rest) if rest.starts_with('=') => return Some(&rest[1..]),
                _ => {}
            }
        }
    }

    pub fn outputs(&self) -> Vec<&str> {
        let is_cicc = self.name() == "cicc";
        let others = [
            self.value("--stub_file_name").filter(|_| is_cicc),
            self.value("--module_id_file_name").filter(|_| self.has("--gen_module_id_file")),
            // An archiver's first words are its mode and the archive.
            self.arguments.get(1).map(String::as_str).filter(|_| self.arguments[0] == "cr"),
            self.stdout.as_deref(),
        ];
        WRITTEN.iter().map(|option| self.value(option)).chain(others).flatten().collect()
    }

    /// Each part of an argument that may be the path of a file that it reads.
    pub fn mentions(&self) -> impl Iterator<Item = &str> {
        let words = self.arguments.iter().chain(&self.stdin).map(String::as_str);
        words.map(|word| match word.split_once(",file=").or(word.split_once('=')) {
            Some((_, value)) if word.starts_with('-') => {
                value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value)
            }
            _ => word,
        })
    }

    /// A file that it writes for the host compiler, and the name of a file that that one includes.
    pub fn inclusion(&self) -> Option<(&str, &str)> {
        let stub = self.value("--stub_file_name")?;
        match self.name() {
            "cicc" => Some((stub, self.value("--include_file_name")?)),
            _ => Some((self.value("--gen_c_file_name")?, stub)),
        }
    }

    /// The PTX that it writes.
    pub fn ptx(&self) -> Option<&str> {
        let is_cicc = self.name() == "cicc" && !self.has("--emit-optix-ir") && !self.has("-lto");
        self.value("-o").filter(|_| is_cicc || self.has("--cuda-device-only") && self.has("-S"))
    }

    /// Makes it write `-o` to another path.
    pub fn redirect(&mut self, path: String) {
        if let Some(at) = self.arguments.iter().position(|word| word == "-o") {
            self.arguments[at + 1] = path;
        }
    }
}

/// As a shell would take it.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |word: &str| {
            let is_plain = |it: char| it.is_alphanumeric() || "-_=+./,:@%".contains(it);
            match word.chars().all(is_plain) && !word.is_empty() {
                true => word.to_owned(),
                false => format!("'{}'", word.replace('\'', r"'\''")),
            }
        };
        match &self.tool {
            Tool::Warpsmith(name) => f.write_str(name),
            Tool::Program(path) => f.write_str(&quoted(path)),
            Tool::Dependencies => f.write_str("-- Filter Dependencies --"),
        }?;
        let shown = self.arguments.iter().filter(|_| self.tool != Tool::Dependencies);
        shown.into_iter().try_for_each(|word| write!(f, " {}", quoted(word)))?;
        self.stdin.iter().try_for_each(|path| write!(f, " < {}", quoted(path)))?;
        self.stdout.iter().try_for_each(|path| write!(f, " > {}", quoted(path)))
    }
}
