//! What the front end accepts and refuses, and what it makes of what it accepts.

use warpsmith_ptx::*;

const HEADER: &str = ".version 9.0\n.target sm_90\n.address_size 64\n";

/// The module that `statements.txt` describes, around one case, and the line of that case.
fn module_around(case: &str) -> (String, usize) {
    let (outside, inside, line) = match case.strip_prefix('^') {
        Some(text) => (text, "ret", 7),
        None => ("", case, 12),
    };
    let text = format!(
        "{HEADER}.global .u32 g[4]; .shared .u32 sh[4]; .const .u32 cc[4];
        .func (.param .b32 r) fn(.param .b32 a) {{ ret; }}
        .func (.reg .b32 r) fr(.reg .b32 a) {{ ret; }}
        {outside}
        .entry k(.param .u64 pa) {{
        .reg .b8 c<4>; .reg .b16 h<4>; .reg .b32 r<4>; .reg .b64 d<4>; .reg .b128 q<4>;
        .reg .u32 u<4>; .reg .s32 s<4>; .reg .f32 f<4>; .reg .f64 fd<4>; .reg .pred p<4>;
        .reg .v2 .b32 v; .reg .v4 .b32 w; .local .u32 lo[4];
        {inside}; }}"
    );
    (text, line)
}

fn cases() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    let lines = include_str!("statements.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| {
        line.split_once(" => ").map_or((line, None), |(case, words)| (case, Some(words)))
    })
}

fn line_of(source: &str, diagnostic: &Diagnostic) -> usize {
    source[..diagnostic.span.unwrap().start as usize].matches('\n').count() + 1
}

fn kernel_with(body: &str) -> String {
    format!("{HEADER}.entry k() {{ {body} }}")
}

fn last_operands(source: &str) -> Vec<Operand> {
    let module = parse(source.as_bytes()).unwrap();
    let function = module.functions.last().unwrap();
    function.instructions.iter().map(|it| *function.operands(it).last().unwrap()).collect()
}

#[test]
fn statements_pass_or_fail_on_their_line() {
    for (case, words) in cases() {
        let (source, line) = module_around(case);
        match (parse(source.as_bytes()), words) {
            (Ok(_), None) => {}
            (Err(errors), Some(words)) if errors[0].message.contains(words) => {
                assert_eq!(line_of(&source, &errors[0]), line, "{case}");
            }
            (outcome, _) => panic!("{case}: {:?}", outcome.err()),
        }
    }
}

/// A register that was used before takes a shorter path through the parser.
#[test]
fn warm_registers_get_the_same_verdicts() {
    let warm = "mov.b32 r0, u0; mov.b32 s0, f0; mov.b64 d0, fd0; not.b16 h0, h0; not.pred p0, p0;";
    for (case, words) in cases().filter(|(case, _)| !case.starts_with('^')) {
        let (source, _) = module_around(&format!("{warm} {case}"));
        assert_eq!(parse(source.as_bytes()).is_ok(), words.is_none(), "{case}");
    }
}

#[test]
fn damaged_input_gives_placed_errors() {
    for (case, _) in cases() {
        let (source, _) = module_around(case);
        let case = case.trim_start_matches('^');
        let start = source.rfind(case).unwrap();
        for at in start..start + case.len() {
            let (before, after) = source.as_bytes().split_at(at);
            let changed = [&b""[..], b"{", b".", b"9", b"-", b"\0", b"\xff"]
                .map(|new| [before, new, &after[1..]].concat());
            for damaged in changed.iter().map(Vec::as_slice).chain([before]) {
                for error in parse(damaged).err().unwrap_or_default() {
                    let span = error.span.unwrap();
                    assert!(
                        span.start <= span.end && span.end as usize <= damaged.len(),
                        "{error:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn constants_become_the_bits_of_their_operand() {
    let cases = [
        ("u32 r0, -1", 0xffff_ffff),
        ("s16 h0, -2", 0xfffe),
        ("u32 r0, 1 + 2 * 3 << 1 | 1", 15),
        ("u32 r0, 010 + 0b11 + 0x10 + WARP_SZ", 59),
        ("u64 d0, -7 / 2", -3i64 as u64),
        ("u64 d0, -8 >> 1", -4i64 as u64),
        ("u64 d0, (.u64)-8 >> 60", 15),
        ("u32 r0, -1 < 1U ? 5 : 6", 6),
        ("f32 r0, 0.1", 0x3dcc_cccd),
        ("f32 r0, 0f7fa00001", 0x7fa0_0001),
        ("f64 d0, -1.5e0 * 2.0", (-3f64).to_bits()),
        ("pred p0, -1", 1),
    ];
    for (text, bits) in cases {
        let declarations = ".reg .b16 h<1>; .reg .b32 r<1>; .reg .b64 d<1>; .reg .pred p<1>;";
        let source = kernel_with(&format!("{declarations} mov.{text}; mov.{text};"));
        assert_eq!(last_operands(&source), [Operand::Imm(bits); 2], "{text}");
    }
}

#[test]
fn registers_are_dense_and_scoped() {
    let read = |name: &str| format!("mov.b32 x, {name};");
    let body = [
        ".reg .b32 x, %r<4000000000>;",
        &read("%r5"),
        &read("%r3999999999"),
        "{ .reg .b32 %r5;",
        &read("%r5"),
        &read("%r6"),
        &read("%r5"),
        "} { .reg .b32 %r<6>;",
        &read("%r5"),
        &read("%r6"),
        "}",
        &read("%r5"),
        &read("%r3999999999"),
    ];
    let expected = [1, 2, 3, 4, 3, 5, 4, 1, 2].map(|id| Operand::Reg(RegId(id)));
    assert_eq!(last_operands(&kernel_with(&body.concat())), expected);
}

#[test]
fn a_branch_takes_the_innermost_label() {
    let source = kernel_with("L: { bra L; L: bra END; } bra L; END:");
    assert_eq!(last_operands(&source), [1, 2, 0].map(|id| Operand::Label(LabelId(id))));
}

#[test]
fn modifiers_are_sorted_into_fields() {
    let (source, _) = module_around(
        "ld.v2.gpu.u32.global.acquire.L2::128B v, [g+8]; setp.hi.u32 p0, r0, 1; bar.sync 0",
    );
    let module = parse(source.as_bytes()).unwrap();
    let kernel = &module[module.kernels().next().unwrap()];
    let [load, compare, barrier] = kernel.instructions[..] else { panic!("three instructions") };
    let it = load.modifiers;
    assert_eq!((it.ty(), it.vector(), it.space()), (Type::U32, 2, Some(Space::Global)));
    assert_eq!(
        (it.semantics(), it.scope(), it.prefetch_bytes()),
        (Some(Semantics::Acquire), Some(Scope::Gpu), Some(128))
    );
    assert_eq!(
        kernel.operands(&load)[1],
        Operand::Address(Address { base: Base::Variable(VarId(0)), offset: 8 })
    );
    assert_eq!(compare.modifiers.compare(), Some(Compare::Gt));
    assert!(barrier.opcode == Opcode::BarrierSync && barrier.modifiers.has(Flag::Aligned));
}

#[test]
fn initialisers_are_flattened() {
    let source = format!(
        "{HEADER}.global .u16 a[][2] = {{{{1}}, {{2, -1}}}};
        .func f() {{}} .func g(); .global .u64 b[3] = {{generic(a)+2, g}}; .alias g, f;
        .global .u8 c[2] = {{0xff00(0x1234), 0xff00(a)}};"
    );
    let module = parse(source.as_bytes()).unwrap();
    let [a, b, c] = [0, 1, 2].map(|id| module[VarId(id)].initializer.clone().unwrap());
    assert_eq!((module[VarId(0)].size, a.bytes), (8, vec![1, 0, 0, 0, 2, 0, 255, 255]));
    let to_a = Relocation {
        offset: 0,
        size: 8,
        symbol: Symbol::Variable(VarId(0)),
        addend: 0,
        generic: false,
        byte: None,
    };
    let to_f = Relocation { offset: 8, symbol: Symbol::Function(FuncId(0)), ..to_a };
    assert_eq!(b.relocations, [Relocation { addend: 2, generic: true, ..to_a }, to_f]);
    assert_eq!(
        (c.bytes, c.relocations),
        (vec![0x12, 0], vec![Relocation { offset: 1, size: 1, byte: Some(1), ..to_a }])
    );
}

#[test]
fn marks_line_ends_and_a_final_nul_are_accepted() {
    for end in ["\r\n", "\r"] {
        let source = format!("\u{feff}// é\n{}\0", kernel_with("ret;")).replace('\n', end);
        assert_eq!(parse(source.as_bytes()).unwrap().functions[0].instructions.len(), 1);
    }
}

#[test]
fn only_a_slightly_newer_version_passes() {
    assert_eq!(parse(b".version 9.4 .target sm_90").unwrap().warnings.len(), 1);
    for version in ["10.0", "8.9", "99.99"] {
        let errors = parse(format!(".version {version} .target sm_90").as_bytes()).unwrap_err();
        assert_eq!(
            errors[0].message,
            format!("Unsupported .version {version}; current version is '9.0'")
        );
    }
}

#[test]
fn features_need_their_target_and_version() {
    let first_error = |header: &str, statement: &str| {
        let source = format!("{header} .entry k() {{ .reg .b32 r; {statement}; }}");
        parse(source.as_bytes()).unwrap_err().remove(0).message
    };
    let old_target = first_error(".version 8.0 .target sm_75", "max.NaN.f32 r, r, r");
    assert_eq!(old_target, "Modifier '.NaN' requires .target sm_80 or higher");
    let old_version = first_error(".version 7.0 .target sm_80", "bmsk.wrap.b32 r, r, r");
    assert_eq!(old_version, "Instruction 'bmsk.wrap.b32' requires PTX ISA .version 7.6 or later");
}

#[test]
fn deep_nesting_and_floods_of_errors_are_cut_short() {
    for (opening, unit) in [("", "{"), ("bar.sync ", "("), ("bar.sync ", "-"), ("bar.sync ", "1?")]
    {
        let source = kernel_with(&format!("{opening}{}", unit.repeat(1 << 20)));
        assert!(parse(source.as_bytes()).unwrap_err()[0].message.contains("nested more than"));
    }
    assert_eq!(parse(kernel_with(&"nop;".repeat(1000)).as_bytes()).unwrap_err().len(), 20);
}

#[test]
fn tensor_modifiers_are_typed() {
    let source =
        ".version 9.0 .target sm_90a .entry k() { .reg .v4 .b32 w; .reg .b64 d; .reg .b32 r;
        wgmma.mma_async.sp.sync.aligned.m64n16k32.f16.f16.f16 w, w, d, r, 1, 1, 1, -1, 0;
        wmma.mma.sync.aligned.col.row.m32n8k16.f16.f16 w, {r,r,r,r,r,r,r,r}, {r,r,r,r,r,r,r,r}, w;
        cp.async.bulk.tensor.1d.global.shared::cta.tile.bulk_group [d, {r}], [r]; }";
    let module = parse(source.as_bytes()).unwrap();
    let kernel = &module.functions[0];
    let [wgmma, wmma, copy] = [0, 1, 2].map(|index| kernel.instructions[index].modifiers);
    assert!(wgmma.shape() == Shape { m: 64, n: 16, k: 32 } && wgmma.has(Flag::Sparse));
    assert_eq!(wmma.shape(), Shape { m: 32, n: 8, k: 16 });
    assert_eq!(wmma.layouts(), [Some(Layout::Col), Some(Layout::Row)]);
    assert_eq!((copy.dimensions(), copy.completion()), (1, Some(Completion::BulkGroup)));
    assert_eq!((copy.space(), copy.source_space()), (Some(Space::Global), Some(Space::Shared)));
    let Operand::List(tensor) = kernel.operands(&kernel.instructions[2])[0] else { panic!() };
    assert!(matches!(kernel.elements(tensor), [Operand::Address(_), Operand::Vector(_)]));
}
