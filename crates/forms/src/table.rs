//! Writes `docs/ptx-support.md` from the list of forms.

use crate::Form;
use crate::kind::Kind;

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

fn row(opcode: &str, forms: &[Form]) -> String {
    let forms: Vec<&Form> = forms.iter().filter(|form| form.opcode() == opcode).collect();
    let words = distinct(forms.iter().flat_map(|form| form.mnemonic.split('.').skip(1)));
    let (types, modifiers): (Vec<_>, _) =
        words.into_iter().partition(|w| Kind::of_type(w).is_some());
    format!("| `{opcode}` | {} | {} | {} |\n", types.join(" "), modifiers.join(" "), forms.len())
}

/// The whole page.
pub fn support_table(forms: &[Form]) -> String {
    let section = |forms: &[Form]| {
        let opcodes = distinct(forms.iter().map(Form::opcode));
        let rows: String = opcodes.into_iter().map(|opcode| row(opcode, forms)).collect();
        let title = forms[0].section;
        format!(
            "## {title}\n\n| Instruction | Types | Modifiers | Forms |\n|---|---|---|--:|\n{rows}\n"
        )
    };
    let tables: String = forms.chunk_by(|a, b| a.section == b.section).map(section).collect();
    PAGE.replace("{count}", &forms.len().to_string()).replace("{tables}\n", &tables)
}
