//! The C file that puts a fatbin in a host object. It holds numbers only, and no text of the user's.
//!
//! The stubs that nvcc generates include it, and decide the names: they refer to `__fatDeviceText`,
//! or to `__fatbinwrap` and the module's id if the code is relocatable.

use std::fmt::Write;

use super::options::Request;

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const WORDS_PER_LINE: usize = 4;

pub fn text(fatbin: &[u8], request: &Request) -> String {
    let section = if request.is_relocatable { "__nv_relfatbin" } else { ".nv_fatbin" };
    let words = fatbin.as_chunks::<8>().0;
    let data = if request.avoids_asm {
        let lines = lines(words, "", "ull", ",");
        format!(
            "static const unsigned long long fatbinData[]\n    \
             __attribute__((section(\"{section}\"))) = {{\n{lines}}};"
        )
    } else {
        // A compiler passes assembly through many times faster than it parses an array.
        let (lines, count) = (lines(words, "\".quad ", "", "\\n\""), words.len());
        format!(
            "__asm__(\".pushsection {section}, \\\"a\\\"\\n.balign 8\\nfatbinData:\\n\"\n\
             {lines}\".popsection\\n\");\n\
             extern const unsigned long long fatbinData[{count}];"
        )
    };
    let wrapper = if request.is_relocatable {
        "#undef __FATIDNAME_CORE\n#undef __FATIDNAME\n\
         #define __FATIDNAME_CORE(id) __fatbinwrap##id\n\
         #define __FATIDNAME(id) __FATIDNAME_CORE(id)\n\
         extern const __fatBinC_Wrapper_t __FATIDNAME(__NV_MODULE_ID)"
    } else {
        "static const __fatBinC_Wrapper_t __fatDeviceText"
    };
    let (version, inputs) =
        if request.is_linked { (2, "(void **)__cudaPrelinkedFatbins") } else { (1, "0") };
    format!(
        r#"/* Written by warpsmith fatbinary. */
#ifndef __SKIP_INTERNAL_FATBINARY_HEADERS
#include "fatbinary_section.h"
#endif
#define __CUDAFATBINSECTION ".nvFatBinSegment"
#define __CUDAFATBINDATASECTION "{section}"
#ifdef __cplusplus
extern "C" {{
#endif
{data}
{wrapper}
    __attribute__((aligned(8), section(__CUDAFATBINSECTION))) =
    {{{WRAPPER_MAGIC:#x}, {version}, fatbinData, {inputs}}};
#ifdef __cplusplus
}}
#endif
"#
    )
}

fn lines(words: &[[u8; 8]], opening: &str, suffix: &str, closing: &str) -> String {
    let mut text = String::with_capacity(words.len() * 24);
    for line in words.chunks(WORDS_PER_LINE) {
        for (index, word) in line.iter().enumerate() {
            let before = if index == 0 { opening } else { "," };
            let _ = write!(text, "{before}{:#x}{suffix}", u64::from_le_bytes(*word));
        }
        text.extend([closing, "\n"]);
    }
    text
}
