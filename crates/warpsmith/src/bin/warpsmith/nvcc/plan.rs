//! A build's steps and how far they got. A stopped build keeps this in its folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::step::Step;
use crate::binaries::{File, cannot_write, shown, write_file};
use crate::toolkit;

pub const FILE_NAME: &str = "warpsmith-plan.json";
const VERSION: u32 = 1;

/// The digest of each file, by its path as a step names it.
pub type Digests = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    version: u32,
    /// Where the steps run.
    pub directory: PathBuf,
    /// Where the plan is kept, if it is.
    pub folder: Option<PathBuf>,
    /// A link to that folder, by which the steps name it.
    pub alias: Option<PathBuf>,
    pub environment: BTreeMap<String, String>,
    pub steps: Vec<Step>,
    /// For each step that has run to its end, what it read.
    pub done: Vec<Option<Digests>>,
    /// The intermediate files as the steps wrote them. One that differs now was edited.
    pub written: Digests,
    /// The steps of a log that are not replayed. They still tell which file includes which.
    #[serde(skip)]
    pub left_out: Vec<usize>,
}

pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Plan {
    pub fn new(environment: BTreeMap<String, String>, steps: Vec<Step>) -> Result<Plan, String> {
        let directory =
            std::env::current_dir().map_err(|why| format!("no current folder: {why}"))?;
        let (done, written) = (vec![None; steps.len()], Digests::new());
        Ok(Plan {
            version: VERSION,
            directory,
            folder: None,
            alias: None,
            environment,
            steps,
            done,
            written,
            left_out: Vec::new(),
        })
    }

    pub fn load(folder: &Path) -> Result<Plan, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = folder.join(FILE_NAME);
        let file = File::open(&path)?;
        let damaged = |error| file.blame(format!("not a plan: {error}"));
        let Versioned { version } = serde_json::from_slice(file.bytes()).map_err(damaged)?;
        if version != VERSION {
            return Err(
                file.blame(format!("the plan has version {version}, and only {VERSION} is known"))
            );
        }
        let plan: Plan = serde_json::from_slice(file.bytes()).map_err(damaged)?;
        match &plan.folder {
            _ if plan.done.len() != plan.steps.len() => {
                Err(file.blame("not a plan: steps are missing"))
            }
            Some(made_in) if folder.canonicalize().is_ok_and(|here| here == *made_in) => {
                plan.make_alias(made_in).map(|()| plan)
            }
            made_in => Err(file.blame(format!(
                "the plan was made in {}, and its steps name files there",
                shown(made_in.as_deref().unwrap_or(&plan.directory))
            ))),
        }
    }

    pub fn make_alias(&self, folder: &Path) -> Result<(), String> {
        let Some(alias) = &self.alias else { return Ok(()) };
        let made = std::fs::create_dir_all(alias.with_file_name(""));
        made.and_then(|()| toolkit::link(folder, alias)).map_err(|why| cannot_write(alias, &why))
    }

    pub fn save(&self) -> Result<(), String> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let json =
            serde_json::to_vec_pretty(self).map_err(|why| format!("cannot keep a plan: {why}"))?;
        write_file(&folder.join(FILE_NAME), &json)
    }

    /// None if there is no such file.
    pub fn digest_of(&self, path: &str) -> Option<String> {
        let path = Some(self.directory.join(path)).filter(|path| path.is_file())?;
        Some(digest(File::open(&path).ok()?.bytes()))
    }

    pub fn is_edited(&self, path: &str) -> bool {
        let as_written = self.written.get(path);
        as_written.is_some_and(|old| self.digest_of(path).is_some_and(|now| now != *old))
    }
}
