//! What the linker makes of names, calls and memory, and what it refuses.

use cubin::raw::Cubin;
use warpsmith::{DebugInfo, Error, ErrorKind, LinkOptions, Linked};

use crate::{HEADER, compile, declaration, emulate, function, hoard, kernel, link};

fn link_texts(texts: &[&str]) -> Result<Linked, Error> {
    link(&Vec::from_iter(texts.iter().map(|text| compile(text, true))), &LinkOptions::default())
}

fn caller(name: &str, directives: &str) -> String {
    declaration(name) + &kernel("k", directives, &format!("call (%r0), {name}, (%a);"))
}

fn giving(linkage: &str, value: u32, words: usize) -> String {
    function(linkage, "f", &format!("{} mov.u32 %r0, {value};", hoard(words)))
}

#[test]
fn a_strong_definition_wins_and_then_the_thriftiest() {
    let winner = |all: &[String; 3]| {
        emulate(&link_texts(&[&caller("f", ""), &all[0], &all[1], &all[2]]).unwrap().cubin, "k")
    };
    assert_eq!(
        winner(&[giving(".weak", 1, 0), giving(".visible", 2, 40), giving(".weak", 3, 0)]),
        2
    );
    assert_eq!(winner(&[giving(".weak", 1, 40), giving(".weak", 2, 0), giving(".weak", 3, 0)]), 2);

    let reader =
        ".weak .global .u32 v = 1;".to_owned() + &kernel("k", "", "ld.global.u32 %r0, [v];");
    assert_eq!(
        emulate(&link_texts(&[&reader, ".visible .global .u32 v = 2;"]).unwrap().cubin, "k"),
        2
    );
}

#[test]
fn local_names_stay_apart() {
    let part = |name, value| {
        format!(".global .u32 v = {value}; .const .u32 c = {value};")
            + &function(
                "",
                "f",
                "ld.global.u32 %r0, [v]; ld.const.u32 %r1, [c]; add.u32 %r0, %r0, %r1;",
            )
            + ".global .u64 pointer = f;"
            + &kernel(
                name,
                "",
                "ld.global.u64 %b, [pointer]; P: .callprototype (.param .b32 _) _ (.param .u64 _); call (%r0), %b, (%a), P;",
            )
    };
    let cubin = link_texts(&[&part("first", 1), &part("second", 20)]).unwrap().cubin;
    assert_eq!([emulate(&cubin, "first"), emulate(&cubin, "second")], [2, 40]);
}

#[test]
fn dead_code_goes_and_need_not_be_defined() {
    let library = declaration("missing")
        + &giving(".visible", 7, 0)
        + &function(".visible", "dead", "call (%r0), missing, (%a);");
    let linked = link_texts(&[&caller("f", ""), &library]).unwrap();
    let cubin = Cubin::parse(&linked.cubin).unwrap();
    assert_eq!(Vec::from_iter(cubin.code().map(|section| section.name)), [".text.k", ".text.f"]);
    assert!(!cubin.symbols.iter().any(|symbol| symbol.name == "missing"));
}

#[test]
fn a_kernel_gets_what_its_callees_need() {
    let frame = ".local .b32 l[100]; ld.global.u32 %r1, [%a]; mov.u64 %b, l; mad.wide.u32 %b, %r1, 4, %b; st.local.u32 [%b], 5; ld.local.u32 %r0, [l];";
    let middle =
        declaration("g") + &function(".visible", "f", &format!("{frame} call (%r1), g, (%a);"));
    let leaf = function(".visible", "g", &format!("{frame} bar.sync 4; {}", hoard(50)));
    let linked = link_texts(&[&caller("f", ""), &middle, &leaf, &kernel("other", "", "")]).unwrap();
    let [k, other] = &linked.kernels[..] else { panic!("{linked:?}") };
    assert!(k.registers > 50 && k.barriers == 5 && k.stack_bytes >= Some(800), "{k:?}");
    assert!(
        other.registers < 24 && (other.barriers, other.stack_bytes) == (0, Some(0)),
        "{other:?}"
    );
    assert_eq!(emulate(&linked.cubin, "k"), 5);

    let back = declaration("f") + &function(".visible", "g", "call (%r0), f, (%a);");
    assert_eq!(
        link_texts(&[&caller("f", ""), &middle, &back]).unwrap().kernels[0].stack_bytes,
        None
    );
}

#[test]
fn shared_variables_neither_overlap_nor_pile_up() {
    let own =
        |bytes| format!(".shared .align 4 .b8 s[{bytes}]; st.volatile.shared.u32 [s], {bytes};");
    let sum = "ld.volatile.shared.u32 %r1, [s]; add.u32 %r0, %r0, %r1;";
    let dynamic = ".extern .shared .align 256 .b8 d[];";
    let library = dynamic.to_owned()
        + &function(
            ".visible",
            "f",
            &format!("{} st.volatile.shared.u32 [d], 9; {sum}", own(1000)),
        )
        + &function(".visible", "g", &(own(40_000) + sum));
    let calling = |name, callee, bytes| {
        kernel(name, "", &format!("{} call (%r0), {callee}, (%a); {sum}", own(bytes)))
    };
    let main = declaration("f")
        + &declaration("g")
        + &calling("small", "f", 4)
        + &calling("large", "f", 30_000)
        + &calling("apart", "g", 8);
    let linked = link_texts(&[&main, &library]).unwrap();
    let sizes = Vec::from_iter(linked.kernels.iter().map(|kernel| kernel.shared_bytes));
    assert_eq!(sizes, [31_232, 31_232, 40_008]);
    assert_eq!(
        ["small", "large", "apart"].map(|it| emulate(&linked.cubin, it)),
        [1004, 31_000, 40_008]
    );
}

#[test]
fn each_object_keeps_its_own_lines() {
    let part = |name: &str| {
        let body = ".loc 1 3 1\nld.global.u32 %r1, [%a];\n.loc 1 9 1, function_name N, inlined_at 1 3 1\nnot.b32 %r0, %r1;\n.loc 1 4 1";
        let letter = name.as_bytes()[0];
        format!(
            "{HEADER}{}.file 1 \"{name}.cu\"\n.section .debug_str {{ N: .b8 {letter}, 0 }}",
            kernel(name, "", body)
        )
    };
    let mut options = LinkOptions::default();
    options.compiler.debug_info = Some(DebugInfo::Debugger);
    let linked = link(&[part("a"), part("b")], &options).unwrap();
    let cubin = Cubin::parse(&linked.cubin).unwrap();
    let (source, ptx) = (cubin.source_lines().unwrap(), cubin.ptx_lines().unwrap());
    for (code, name) in cubin.code().zip(["a", "b"]) {
        let mut rows = source.spans(code.index).iter().map(|span| source.rows[span.row]);
        let inlined = rows.find(|row| row.inlined_at.is_some()).unwrap();
        assert_eq!(
            (&source.files[inlined.file].path, inlined.function()),
            (&format!("{name}.cu"), name.as_bytes())
        );
        let first = ptx.at(code.index, 0).unwrap();
        let text = cubin.ptx_text(&ptx.files[first.file]).nth(first.line as usize - 1).unwrap();
        assert!(text.starts_with(format!(".visible .entry {name}(").as_bytes()));
    }
    let dwarf = gimli::Dwarf::load(|id| {
        Ok::<_, ()>(gimli::EndianSlice::new(cubin.data(id.name()), gimli::LittleEndian))
    })
    .unwrap();
    let (mut units, mut tables) = (dwarf.units(), Vec::new());
    while let Some(header) = units.next().unwrap() {
        tables.push(dwarf.unit(header).unwrap().line_program.unwrap().header().offset().0);
    }
    assert_eq!(tables, [0, cubin.data(".debug_line").len() / 2]);
}

#[test]
fn errors_name_the_symbol_and_the_files() {
    let reader =
        ".extern .global .u32 v[2];".to_owned() + &kernel("k", "", "ld.global.u32 %r0, [v];");
    let sum = function(".visible", "_Z3sumPi", "");
    let sharing = |call| format!(".shared .b8 s[30000]; st.volatile.shared.u8 [s], 1; {call}");
    let cases: [([&str; 2], &str); 9] = [
        ([&caller("_Z3sumPi", ""), ""], "Undefined reference to 'sum(int*)' (_Z3sumPi) in '0'"),
        (
            [&sum, &sum],
            "Multiple definition of 'sum(int*)' (_Z3sumPi) in '1', first defined in '0'",
        ),
        ([&reader, ".visible .global .u32 v[3];"], "'v' in '0' has 8 bytes, but 12 in '1'"),
        (
            [&reader, ".visible .const .u32 v[2];"],
            "is a global variable, but a constant variable in '1'",
        ),
        (
            [&caller("f", ""), ".visible .func f(.param .f32 x) { ret; }"],
            "'f' in '1' is void(f32), but b32(b64) in '0'",
        ),
        (
            [&caller("f", ".maxnreg 32"), &giving(".visible", 0, 60)],
            "may have 32 registers, but calls 'f' in '1'",
        ),
        ([&caller("f", ".reqntid 1024"), &giving(".visible", 0, 80)], "-maxrregcount=64"),
        (
            [".const .b8 a[40000];", ".const .b8 b[40001];"],
            "80001 bytes exceed the limit of 65536; '1' has most",
        ),
        (
            [
                &(declaration("f") + &kernel("k", "", &sharing("call (%r0), f, (%a);"))),
                &function(".visible", "f", &sharing("")),
            ],
            "'k' in '0' uses too much shared data: 60000 bytes",
        ),
    ];
    for (texts, wanted) in cases {
        let error = link_texts(&texts).unwrap_err();
        assert!(error.kind == ErrorKind::Link && error.to_string().contains(wanted), "{error}");
    }
    let error =
        link(&[HEADER.to_owned(), format!("{HEADER}bad")], &LinkOptions::default()).unwrap_err();
    assert!(
        error.kind == ErrorKind::Compile && error.to_string().starts_with("1, line 4: error"),
        "{error}"
    );
}

/// Each byte of the tables is changed in three ways.
#[test]
fn a_damaged_object_gives_an_error_or_a_cubin() {
    let object = |name| {
        let mut options = warpsmith::Options::default();
        (options.relocatable, options.debug_info) = (true, DebugInfo::Lines);
        warpsmith::compile(std::fs::read(crate::tests().join(name)).unwrap(), &options)
            .unwrap()
            .cubin
    };
    let mut files = ["objects/main.ptx", "objects/library.ptx"].map(object);
    let mut outcomes = [0; 2];
    for victim in 0..files.len() {
        let cubin = Cubin::parse(&files[victim]).unwrap();
        let opaque = cubin
            .sections
            .iter()
            .filter(|it| it.is_code() || it.name.contains("ptx_txt") || it.bank().is_some());
        let opaque =
            Vec::from_iter(opaque.map(|it| it.offset as usize..(it.offset + it.size) as usize));
        for at in
            (0..files[victim].len()).filter(|at| !opaque.iter().any(|range| range.contains(at)))
        {
            let original = files[victim][at];
            for byte in [original ^ 1, original.wrapping_add(0x10), !original] {
                files[victim][at] = byte;
                let outcome = link(&files, &LinkOptions::default());
                outcomes[usize::from(outcome.is_ok())] += 1;
                if let Ok(linked) = outcome {
                    Cubin::parse(&linked.cubin)
                        .unwrap_or_else(|why| panic!("{byte:#x} at {at:#x}: {why}"));
                }
            }
            files[victim][at] = original;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 1000), "{outcomes:?}");
}
