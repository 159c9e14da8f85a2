//! Reads what `nvcc -dryrun` prints, from CUDA 10.2 to 13.
//!
//! Each line is a variable or a shell command. No shell runs them here, so a `$` in a path stays a
//! `$`. Only a program's own name is expanded, since nvcc writes `"$CICC_PATH/cicc"`.

use std::collections::BTreeMap;

use super::step::{Step, Tool};

const PREFIX: &str = "#$ ";
const FILTER: &str = "-- Filter Dependencies --";

#[derive(Default)]
pub struct Log {
    pub variables: BTreeMap<String, String>,
    /// The lines that set them.
    pub preamble: String,
    pub steps: Vec<Step>,
    /// Files of an earlier build that must go before this one.
    pub stale: Vec<String>,
    /// nvcc's own warnings and errors.
    pub remarks: String,
}

impl Log {
    pub fn parse(text: &str) -> Result<Log, String> {
        let mut log = Log::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            match line.strip_prefix(PREFIX) {
                Some(rest) => log.read(rest).map_err(|why| format!("line {number}: {why}"))?,
                None => log.remarks.extend([line, "\n"]),
            }
        }
        Ok(log)
    }

    fn read(&mut self, line: &str) -> Result<(), String> {
        let is_name = |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        if let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_name(name)) {
            self.variables.insert(name.to_owned(), value.to_owned());
            self.preamble.extend([PREFIX, line, "\n"]);
        } else if let Some(path) = line.strip_prefix("rm ") {
            self.stale.extend(self.steps.is_empty().then(|| path.trim_end().to_owned()));
        } else if let Some(rest) = line.strip_prefix(FILTER) {
            let stdout = rest.trim().strip_prefix("> ").map(str::to_owned);
            self.steps.push(Step { stdout, ..Step::new(Tool::Dependencies, Vec::new()) });
        } else if line.starts_with("--") {
            return Err(format!("only NVIDIA's nvcc can do the step '{}'", line.escape_debug()));
        } else {
            let mut words = words(line)?;
            let stdout =
                words.iter().position(|word| word == ">").and_then(|at| words.split_off(at).pop());
            if !words.is_empty() {
                let tool = self.tool(&words.remove(0));
                self.steps.push(Step { stdout, ..Step::new(tool, words) });
            }
        }
        Ok(())
    }

    fn tool(&self, program: &str) -> Tool {
        let variable = program.strip_prefix('$').and_then(|rest| rest.split_once('/'));
        let expanded =
            variable.and_then(|(name, rest)| Some(format!("{}/{rest}", self.variables.get(name)?)));
        match program.rsplit('/').next().unwrap_or_default() {
            name @ ("ptxas" | "nvlink" | "fatbinary") => Tool::Warpsmith(name.to_owned()),
            _ if program.starts_with('`') && program.ends_with("=ar`") => {
                Tool::Program("ar".into())
            }
            _ => Tool::Program(expanded.unwrap_or(program.to_owned())),
        }
    }
}

/// Splits a line as a shell does, but expands nothing.
pub fn words(line: &str) -> Result<Vec<String>, String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '"' | '\'') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => {
                let escaped =
                    characters.next_if(|&next| quote.is_none() || "\"\\$`".contains(next));
                word.get_or_insert_default().push(escaped.unwrap_or(character));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.map_or(Ok(words), |open| Err(format!("a {open} is not closed")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_are_a_shells_without_expansion() {
        let line = r#" a  --x="b c"'$d\' "-DF=\"$e\n\"" \$ORIGIN "" "#;
        let wanted = ["a", "--x=b c$d\\", "-DF=\"$e\\n\"", "$ORIGIN", ""];
        assert_eq!(super::words(line).unwrap(), wanted);
        assert_eq!(super::words("a \"b").unwrap_err(), "a \" is not closed");
    }
}
