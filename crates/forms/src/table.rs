//! Writes `docs/ptx-support.md` from the lists of forms.

use ptx::{Opcode, Type};
use specimens::forms::kind::Kind;

use crate::Form;
use crate::tensor::{TensorForm, tensor_forms};

const PAGE: &str = include_str!("../support.md");

/// The distinct words, in the order of their first use.
fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut list = Vec::new();
    for word in words {
        if !list.contains(&word) {
            list.push(word);
        }
    }
    list
}

fn table(title: &str, rows: impl Iterator<Item = String>) -> String {
    let rows: String = rows.collect();
    format!(
        "## {title}\n\n| Instruction | Types | Modifiers | Forms |\n|---|---|---|--:|\n{rows}\n"
    )
}

fn row<'a>(opcode: &str, words: impl Iterator<Item = &'a str>, forms: usize) -> String {
    let is_type = |word: &&str| Kind::of_type(word).is_some() || Type::from_name(word).is_some();
    let (types, modifiers): (Vec<_>, _) = distinct(words).into_iter().partition(is_type);
    format!("| `{opcode}` | {} | {} | {forms} |\n", types.join(" "), modifiers.join(" "))
}

fn scalar_table(forms: &[Form]) -> String {
    let rows = distinct(forms.iter().map(Form::opcode)).into_iter().map(|opcode| {
        let forms = forms.iter().filter(|form| form.opcode() == opcode);
        row(opcode, forms.clone().flat_map(|form| form.mnemonic.split('.').skip(1)), forms.count())
    });
    table(forms[0].section, rows)
}

/// A mnemonic's opcode, and its other words with a warpgroup's N left open.
fn split(mnemonic: &str) -> (&str, Vec<String>) {
    let mut ends = mnemonic.match_indices('.').map(|(at, _)| at).chain([mnemonic.len()]);
    let end = ends.rfind(|&end| Opcode::from_name(&mnemonic[..end]).is_some()).unwrap_or(0);
    let word = |word: &str| match word.strip_prefix("m64n").and_then(|rest| rest.split_once('k')) {
        Some((_, depth)) => format!("m64nNk{depth}"),
        None => word.to_owned(),
    };
    (&mnemonic[..end], mnemonic[end..].split('.').skip(1).map(word).collect())
}

fn tensor_table(forms: &[TensorForm]) -> String {
    let mnemonics: Vec<String> = forms.iter().flat_map(TensorForm::mnemonics).collect();
    let uses: Vec<_> = mnemonics.iter().map(|mnemonic| split(mnemonic)).collect();
    let rows = distinct(uses.iter().map(|(opcode, _)| *opcode)).into_iter().map(|opcode| {
        let uses = uses.iter().filter(|(other, _)| *other == opcode);
        row(opcode, uses.clone().flat_map(|(_, words)| words).map(String::as_str), uses.count())
    });
    table(forms[0].section, rows)
}

/// The whole page.
pub fn support_table(forms: &[Form]) -> String {
    let tensor = tensor_forms(90);
    let tables: String = (forms.chunk_by(|a, b| a.section == b.section).map(scalar_table))
        .chain(tensor.chunk_by(|a, b| a.section == b.section).map(tensor_table))
        .collect();
    (PAGE.replace("{count}", &forms.len().to_string()))
        .replace("{tensor count}", &tensor.len().to_string())
        .replace("{tables}\n", &tables)
}
