//! PTX files that state their own result.
//!
//! A comment such as `k<<<1,32>>>(out) given u32: 1 2; writes u32: 3 0x4` says that kernel `k`,
//! run as one block of 32 threads on a buffer that starts with 1 and 2, leaves 3 and 4 there.
//! `given` is optional. A list may go on over further comment lines that hold only numbers.

/// What such a kernel is launched with.
pub const DYNAMIC_SHARED_BYTES: u32 = 1024;
const BUFFER_WORDS: usize = 256;

macro_rules! files {
    ($($name:ident)*) => {
        &[$((stringify!($name), include_str!(concat!("../kernels/", stringify!($name), ".ptx")))),*]
    };
}

/// The names and texts of the kernels that `selftest` runs. They stress what random kernels leave
/// out: contention, locks, approximations, and the slow paths of division.
pub const KERNELS: &[(&str, &str)] = files![
    atomic_contended atomic_generic_shared atomic_global barrier_cluster barrier_reductions
    call_aggregates call_alloca call_pointers call_recursion call_shared calls converge_after_loop
    converge_inside_loop converge_lock converge_with_early_leavers divide_32 divide_64
    exit_while_others_sync float_approximate_division float_approximate_powers
    float_approximate_roots float_arithmetic_f32 float_arithmetic_f64 float_bf16x2
    float_div_f32_edges float_div_f64_edges float_f16x2 float_from_integer_64 float_narrow_f64
    float_sqrt_f32 float_sqrt_f64 float_to_integer_f64 integer_carries meet_after_join meet_barriers
    meet_groups meet_in_loop memory_generic memory_loads memory_stores special_registers warp_groups
    warp_guarded warp_shuffle
];

/// The launch and the result that a file states.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// None if the file states no launch, and so need only load.
    pub threads: Option<u32>,
    pub given: Vec<u32>,
    pub wanted: Vec<u32>,
}

fn number(word: &str) -> Result<u32, String> {
    let parsed = word.strip_prefix("0x").map_or(word.parse(), |hex| u32::from_str_radix(hex, 16));
    parsed.map_err(|_| format!("`{word}` in the header is not a u32"))
}

fn numbers(text: &str) -> Result<Vec<u32>, String> {
    text.split_whitespace().filter(|&word| word != "//").map(number).collect()
}

/// The numbers that open the first line, and those of the comment lines that continue the list.
fn leading_numbers(text: &str) -> Vec<u32> {
    let mut lines = text.lines();
    let words = lines.next().unwrap_or("").split_whitespace();
    let first = words.map_while(|word| number(word.trim_end_matches(['.', ';', ','])).ok());
    let rest = lines.map_while(|line| numbers(line.strip_prefix("//")?).ok());
    first.chain(rest.flatten()).collect()
}

impl Header {
    pub fn parse(ptx: &str) -> Result<Self, String> {
        let Some((_, header)) = ptx.split_once("k<<<1,") else {
            return Ok(Self { threads: None, given: Vec::new(), wanted: Vec::new() });
        };
        let (threads, rest) = header.split_once(">>>(out)").ok_or("the header lacks `>>>(out)`")?;
        let (before, wanted) =
            rest.split_once("writes u32:").ok_or("the header lacks `writes u32:`")?;
        let given = before.split_once("given u32:").and_then(|(_, list)| list.split(';').next());
        let (given, wanted) = (numbers(given.unwrap_or(""))?, leading_numbers(wanted));
        if wanted.is_empty() {
            return Err("the header states no result".to_owned());
        }
        Ok(Self { threads: Some(number(threads)?), given, wanted })
    }

    /// The buffer before the launch.
    pub fn buffer(&self) -> Vec<u8> {
        let mut bytes: Vec<u8> = self.given.iter().flat_map(|word| word.to_le_bytes()).collect();
        bytes.resize(4 * BUFFER_WORDS.max(self.given.len()).max(self.wanted.len()), 0);
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_parsed() {
        let header =
            Header::parse("// k<<<1,4>>>(out) given u32: 1 0x10; writes u32: 7\n// 8 9\n// 1 more");
        assert_eq!(
            header,
            Ok(Header { threads: Some(4), given: vec![1, 16], wanted: vec![7, 8, 9] })
        );
        assert!(Header::parse("// k<<<1,4>>>(out) writes u32: seven").is_err());
    }
}
