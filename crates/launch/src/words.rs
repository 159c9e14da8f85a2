//! A [`Plan`] from words on a command line, such as `n=8 a=2.5 x=8xf32:index y=y.npy`.

use std::path::Path;

use crate::element::{Count, Number};
use crate::fill::Fill;
use crate::{Argument, Buffer, Element, Parameter, Plan, ReadFile, Result, Signature, npy};

impl Plan {
    /// One launch of `kernel`, with a grid and a block, and a word for each argument.
    pub fn from_words(
        kernel: &Signature,
        shapes: [Option<&[u32]>; 2],
        dynamic_shared_bytes: u32,
        words: &[&str],
        read: ReadFile<'_>,
    ) -> Result<Self> {
        kernel.check_count(words.len())?;
        let (mut plan, mut args) = (Self::default(), Vec::new());
        for (number, (word, &parameter)) in (1..).zip(words.iter().zip(&kernel.parameters)) {
            let argument = plan.argument(number, word, parameter, read);
            args.push(argument.map_err(|error| format!("argument {number}, {word:?}: {error}"))?);
        }
        plan.push_call(kernel, [shapes[0], shapes[1], None], dynamic_shared_bytes, args)?;
        Ok(plan)
    }

    fn argument(
        &mut self,
        number: usize,
        word: &str,
        parameter: Parameter,
        read: ReadFile<'_>,
    ) -> Result<Argument> {
        let (name, value) = word.split_once('=').map_or((None, word), |(n, v)| (Some(n), v));
        let (head, tail) = value.split_once(':').map_or((value, None), |(h, t)| (h, Some(t)));
        let find = |name| self.buffers.iter().position(|buffer| buffer.name == name);
        let name = name.map_or(format!("arg{number}"), str::to_owned);
        let buffer = if let Some(index) = find(value) {
            return Ok(Argument::Buffer(index));
        } else if Path::new(value).extension().is_some_and(|e| e.eq_ignore_ascii_case("npy")) {
            npy::load(&name, value, read)?
        } else if let Some((count, element)) = head.split_once('x')
            && let Ok(count) = count.parse()
            && value.parse::<Number>().is_err()
        {
            let element = element.parse()?;
            Buffer::new(&name, element, fill(tail, element, number)?.generate(element, count)?)
        } else {
            return scalar(head, tail, parameter).map(Argument::Scalar);
        };
        Buffer::check_name(&name)?;
        if find(&name).is_some() {
            return Err(format!("there is already a buffer {name}; pass it again as just {name}"));
        }
        self.buffers.push(buffer);
        Ok(Argument::Buffer(self.buffers.len() - 1))
    }
}

fn fill(word: Option<&str>, element: Element, argument_number: usize) -> Result<Fill> {
    // Far enough apart that no two buffers share a run of values.
    let seed = Count((argument_number as u64) << 32);
    Ok(match word {
        None => Fill::ZERO,
        Some("index") => Fill::Index {},
        Some("random") if element.is_float() => {
            Fill::Uniform { lo: Number::Integer(-1), hi: Number::Integer(1), seed }
        }
        Some("random") => Fill::Bits { seed },
        Some(list) if list.contains(',') => {
            Fill::List { values: list.split(',').map(str::parse).collect::<Result<_>>()? }
        }
        Some(value) => Fill::Const {
            value: value.parse().map_err(|error| format!("{error}, nor `index` or `random`"))?,
        },
    })
}

/// `TYPE:NUMBER`, or a number that takes its type from the parameter and its own spelling.
fn scalar(head: &str, tail: Option<&str>, parameter: Parameter) -> Result<Vec<u8>> {
    let (element, number) = match tail {
        Some(number) => (head.parse()?, number.parse()?),
        None => {
            let number: Number = head.parse().map_err(|_| {
                "expected a number, a buffer such as x=100xf32:random, or a .npy file".to_owned()
            })?;
            let is_float = parameter.is_float.unwrap_or(matches!(number, Number::Float(_)));
            let element = match (is_float, parameter.bytes) {
                (true, 4) => Element::F32,
                (true, 8) => Element::F64,
                (true, 2) => return Err(format!("write f16:{head} or bf16:{head}")),
                (_, bytes @ (1 | 2 | 4 | 8)) if number.to_f64() < 0.0 => Element::Signed { bytes },
                (_, bytes @ (1 | 2 | 4 | 8)) => Element::Unsigned { bytes },
                (_, bytes) => return Err(format!("a struct of {bytes} bytes needs a launch file")),
            };
            (element, number)
        }
    };
    Ok(element.encode(number)?.to_le_bytes()[..element.bytes()].to_vec())
}
