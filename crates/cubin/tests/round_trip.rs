//! Modules survive writing and reading, and those past the format's limits are refused.

use warpsmith_cubin::*;

fn kernel(name: &str) -> Kernel {
    Kernel { name: name.into(), code: vec![7; 256], registers: 8, ..Kernel::default() }
}

fn variable(name: &str, space: Space, init: &[u8]) -> Variable {
    Variable {
        name: name.into(),
        linkage: Linkage::Global,
        space,
        size: 16,
        align: 16,
        init: init.to_vec(),
        managed: false,
        relocations: Vec::new(),
    }
}

fn with_kernel(kernel: Kernel) -> Module {
    Module { kernels: vec![kernel], ..Module::default() }
}

fn rich_module() -> Module {
    let pointer = Relocation { offset: 8, target: Symbol::Variable(0), addend: 4, generic: true };
    let call = CodeRelocation {
        offset: 32,
        field: CodeField::Call,
        target: Symbol::Function(0),
        addend: 0,
    };
    let first = Kernel {
        linkage: Linkage::Weak,
        frame_bytes: 16,
        stack_bytes: 48,
        shared_bytes: 100,
        shared_align: 8,
        barriers: 2,
        params: vec![Param { offset: 0, size: 8 }, Param { offset: 8, size: 2 }],
        max_threads: Some([128, 2, 1]),
        max_registers: Some(40),
        exit_offsets: vec![16, 64],
        constants: vec![1, 2, 3, 4],
        indirect_branches: vec![IndirectBranch { offset: 48, targets: vec![64, 80] }],
        code_relocations: vec![call],
        ..kernel("first")
    };
    let second = Kernel {
        dynamic_shared: true,
        shared_align: 16,
        params: vec![Param { offset: 0, size: 20_000 }, Param { offset: 20_000, size: 4 }],
        required_threads: Some([32, 1, 1]),
        cluster_shape: Some([2, 1, 1]),
        explicit_cluster: true,
        blocks_are_clusters: true,
        max_cluster_rank: Some(4),
        indirect_calls: vec!["#fd".into()],
        ..kernel("second")
    };
    Module {
        debug_sections: Vec::new(),
        target: Target::Sm90a,
        ptx_sm: Some(80),
        object: None,
        kernels: vec![first, second],
        functions: vec![Function {
            name: "callee".into(),
            code: vec![9; 128],
            barriers: 1,
            exit_offsets: vec![32],
            code_relocations: vec![CodeRelocation { target: Symbol::Extern(0), ..call }],
            ..Function::default()
        }],
        externs: vec!["vprintf".into()],
        pointer_targets: vec![(Symbol::Function(0), "#il".into())],
        variables: vec![
            variable("table", Space::Const { offset: 16 }, &[5; 16]),
            Variable { relocations: vec![pointer], ..variable("pointer", Space::Global, &[0; 16]) },
            Variable {
                managed: true,
                linkage: Linkage::Local,
                ..variable("zero", Space::Global, &[])
            },
        ],
        address_table: [2, 1].map(Symbol::Variable).to_vec(),
    }
}

#[test]
fn modules_come_back_unchanged() {
    let kernels = (0..10_000).map(|i| kernel(&format!("k{i}"))).collect();
    for module in [Module::default(), rich_module(), Module { kernels, ..Module::default() }] {
        assert_eq!(read(&write(&module).unwrap()).unwrap(), module);
    }
}

#[test]
fn kernels_total_what_they_may_call() {
    let call = |index| CodeRelocation {
        offset: 0,
        field: CodeField::Call,
        target: Symbol::Function(index),
        addend: 0,
    };
    let function = |registers, barriers, frame_bytes, callees: &[usize]| Function {
        registers,
        barriers,
        frame_bytes,
        code_relocations: callees.iter().copied().map(call).collect(),
        ..Function::default()
    };
    let mut module = Module {
        kernels: vec![
            Kernel { code_relocations: vec![call(0)], frame_bytes: 1, ..kernel("direct") },
            Kernel { indirect_calls: vec!["#fb8".into()], ..kernel("indirect") },
            Kernel { indirect_calls: vec!["#vl".into()], ..kernel("unmatched") },
        ],
        functions: vec![
            function(40, 0, 16, &[1, 2]),
            function(24, 0, 32, &[0]),
            function(30, 3, 64, &[]),
        ],
        pointer_targets: vec![(Symbol::Function(1), "#il".into())],
        ..Module::default()
    };
    module.total_resources();
    let totals = module.kernels.iter().map(|k| (k.registers, k.barriers, k.stack_bytes));
    assert_eq!(totals.collect::<Vec<_>>(), [(40, 3, 81), (40, 3, 80), (8, 0, 0)]);
}

#[test]
fn the_plain_address_of_a_constant_is_its_offset() {
    let mut module = rich_module();
    module.variables[1].relocations[0].generic = false;
    let pointer = &read(&write(&module).unwrap()).unwrap().variables[1];
    assert_eq!(pointer.init[8..], 20u64.to_le_bytes());
    assert!(pointer.relocations.is_empty());
}

#[test]
fn limits_are_named() {
    let params = vec![Param { offset: 0, size: 32_765 }];
    let branch = IndirectBranch { offset: 0, targets: vec![0; 16_381] };
    let with_variable = |variable| Module { variables: vec![variable], ..Module::default() };
    for (module, limit) in [
        (with_kernel(Kernel { params, ..kernel("k") }), "32764"),
        (with_kernel(Kernel { indirect_branches: vec![branch], ..kernel("k") }), "16380"),
        (with_variable(variable("c", Space::Const { offset: 65_528 }, &[])), "65536"),
        (
            with_variable(Variable { size: 1 << 40, ..variable("g", Space::Global, &[1]) }),
            "2147483648",
        ),
        (Module { kernels: vec![kernel("k"); 22_000], ..Module::default() }, "65279"),
    ] {
        let message = write(&module).unwrap_err().to_string();
        assert!(message.contains(limit), "{message}");
    }
}

#[test]
fn damaged_files_give_errors_not_panics() {
    let mut module = rich_module();
    module.kernels.pop();
    let bytes = write(&module).unwrap();
    assert!(read(&bytes[..bytes.len() / 2]).is_err());
    let refused = (0..bytes.len()).filter(|&at| {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0xff;
        read(&damaged).is_err()
    });
    assert!(refused.count() > 100);
}
