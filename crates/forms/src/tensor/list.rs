//! Expands `tensor.txt` into forms.

use std::collections::HashSet;
use std::str::FromStr;

use launch::splitmix64;
use specimens::forms::list::expand;

use super::scene::{HEADER, Scene};

const LIST: &str = include_str!("../../tensor.txt");

/// A line of the list, with no alternatives left.
#[derive(Clone, Debug)]
pub struct TensorForm {
    pub section: &'static str,
    pub text: String,
    /// The chip that its kernel is written for.
    pub sm: u32,
}

impl TensorForm {
    /// The text without its options.
    pub(super) fn body(&self) -> &str {
        self.text.split(" with ").next().unwrap_or_default()
    }

    /// Of the instructions that the list marks, or else of the product.
    pub(super) fn marked(&self) -> impl Iterator<Item = &str> {
        let starts = self.body().split('*').skip(self.body().contains('*').into());
        starts.filter_map(|start| start.split([' ', ';']).next())
    }

    /// Of the first instruction under test.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.marked().take(1).flat_map(|mnemonic| mnemonic.split('.'))
    }

    pub(super) fn has(&self, word: &str) -> bool {
        self.words().any(|own| own == word)
    }

    pub(super) fn option(&self, name: &str) -> Option<&str> {
        let mut options = self.text.split_once(" with ")?.1.split(' ');
        options.find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.option(name).and_then(|value| value.parse().ok())
    }

    /// Whether ptxas miscompiles it; `support.md` says how.
    pub fn is_known_ptxas_bug(&self) -> bool {
        self.has("atom") && self.has("shared::cluster") && self.has("f16x2")
    }

    /// Names the form in the record, and seeds its inputs.
    pub(super) fn key(&self) -> u32 {
        self.text.bytes().fold(0, |hash, byte| splitmix64(hash ^ u64::from(byte))) as u32
    }

    pub(super) fn scene(&self) -> Scene {
        if self.body().contains(';') { Scene::around(self) } else { super::product::scene(self) }
    }

    /// A module whose kernel `k` tests the form.
    pub fn ptx(&self) -> String {
        specimens::retarget(HEADER, self.sm) + &self.scene().kernel("k")
    }

    /// The mnemonics of the instructions under test.
    pub fn mnemonics(&self) -> Vec<String> {
        let marked = self.scene().body;
        let starts = marked.split('*').skip(1);
        starts.filter_map(|start| start.split([' ', ';']).next()).map(str::to_owned).collect()
    }
}

/// The forms of the list that are legal for `sm`, in order.
pub fn tensor_forms(sm: u32) -> Vec<TensorForm> {
    let (mut names, mut section): (Vec<(&str, String)>, _) = (Vec::new(), "");
    let (mut forms, mut seen) = (Vec::new(), HashSet::new());
    let lines: Vec<&'static str> = LIST.lines().collect();
    for lines in lines.chunk_by(|_, next| next.starts_with(' ')) {
        let line = lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" ");
        if let Some(title) = lines[0].strip_prefix("## ") {
            section = title;
        } else if let Some((name, _)) =
            lines[0].strip_prefix("let ").and_then(|d| d.split_once(" = "))
        {
            names.push((name, line["let  = ".len() + name.len()..].to_owned()));
        } else if !line.is_empty() && !line.starts_with('#') {
            // Later names first, since one may contain an earlier one.
            let pattern =
                names.iter().rev().fold(line.clone(), |p, (name, text)| p.replace(name, text));
            let texts = expand(&pattern).into_iter().filter(|text| seen.insert(text.clone()));
            let (before, candidates) =
                (forms.len(), texts.map(|text| TensorForm { section, text, sm }));
            forms.extend(candidates.filter(|form| ptx::parse(form.ptx().as_bytes()).is_ok()));
            assert!(
                forms.len() > before || sm < 90,
                "nothing in this line of tensor.txt is legal: {line}"
            );
        }
    }
    forms
}
