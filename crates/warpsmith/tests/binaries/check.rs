use std::process::Stdio;

use crate::{Folder, PROGRAM};

/// The lines of the failures.
fn failures(folder: &Folder, arguments: &str) -> Vec<String> {
    let outcome = folder.run(&format!("check {arguments}"));
    let mut lines: Vec<_> =
        outcome.stdout.lines().map(|it| it.split_once(": ").unwrap().1).collect();
    let summary = lines.pop().unwrap_or_else(|| panic!("{outcome:?}"));
    assert_eq!(summary.starts_with("passed"), lines.is_empty(), "{outcome:?}");
    assert_eq!(outcome.status, i32::from(!lines.is_empty()), "{outcome:?}");
    lines.into_iter().map(str::to_owned).collect()
}

#[test]
fn rules_hold_up_to_their_bounds() {
    let folder = Folder::new();
    for rules in [
        "--sass sm_90 --runs-on sm_75,sm_120 --keeps-ptx --no-spills --max-stack 0",
        "--kernel copy --load-bits 128 --max-shared 4096 --min-occupancy 100 --max-registers 32",
        "--kernel hoard --block 32 --min-occupancy 50",
    ] {
        assert_eq!(failures(&folder, &format!("k.fatbin {rules}")), [""; 0], "{rules}");
    }
}

#[test]
fn a_failure_names_the_rule_and_the_kernel() {
    let folder = Folder::new();
    for (arguments, wanted) in [
        ("k.fatbin --sass sm_86", "sass sm_86: hoard: has only PTX for that GPU"),
        ("k.fatbin --sass sm_90a", "sass sm_90a: hoard: has only code for another target"),
        ("k.fatbin --runs-on sm_70", "runs-on sm_70: hoard: has no code for that GPU"),
        ("k.cubin --keeps-ptx", "keeps-ptx: hoard: has no portable PTX"),
        ("k.cubin --tensor-cores", "tensor-cores: hoard on sm_90: has no tensor-core instruction"),
        ("k.cubin --load-bits 64", "load-bits 64: hoard on sm_90: its widest global load has 32"),
        ("k.cubin --max-registers 40", "max-registers 40: hoard on sm_90: uses 4"),
        ("k.cubin --min-occupancy 63", "min-occupancy 63: hoard on sm_90: reaches 62% in blocks"),
    ] {
        let lines = failures(&folder, &format!("{arguments} --kernel hoard"));
        assert!(lines.len() == 1 && lines[0].starts_with(wanted), "{lines:?}");
    }
    assert_eq!(
        failures(&folder, "k.cubin --max-shared 4095"),
        ["max-shared 4095: copy<4>(float4*) on sm_90: declares 4096 bytes of shared memory"]
    );
    folder.ok("ptxas -arch=sm_90 -maxrregcount=24 k.ptx -o tight.cubin");
    let lines = failures(&folder, "tight.cubin --no-spills");
    assert!(lines.len() == 1 && lines[0].starts_with("no-spills: hoard on sm_90: "), "{lines:?}");
}

#[test]
fn what_cannot_be_judged_fails() {
    let folder = Folder::new();
    for (arguments, wanted) in [
        ("k.cubin --kernel hord", "no-spills: no kernel matches 'hord'"),
        ("k.ptx", "no-spills: hoard: cannot be judged: it has no machine code"),
        (
            "k.fatbin --arch sm_90,sm_75",
            "no-spills: hoard: cannot be judged: it has no machine code for sm_75",
        ),
    ] {
        assert_eq!(failures(&folder, &format!("{arguments} --kernel hoard --no-spills")), [wanted]);
    }
    folder.ok("fatbinary --create=empty.fatbin");
    assert_eq!(
        failures(&folder, "empty.fatbin --keeps-ptx"),
        ["keeps-ptx: the file has no kernel"]
    );
    folder.refused("check k.cubin --kernel hoard", 2, "the rule demands nothing");
}

#[test]
fn a_file_of_rules_is_read_strictly() {
    let folder = Folder::new();
    folder.write(
        "r.toml",
        "\u{feff}[[rule]]\r\nsass = ['sm_90']\r\n[[rule]]\r\nkernel = 'h*'\r\nload-bits = 128\r\n",
    );
    assert_eq!(
        failures(&folder, "k.fatbin --rules r.toml"),
        ["load-bits 128: hoard on sm_90: its widest global load has 32 bits"]
    );
    for (text, cause) in [
        ("", "r.toml: it has no [[rule]]"),
        ("[[rule]]\nno_spills = true", "r.toml: line 2: unknown field `no_spills`"),
        ("[[rule]]\nsass = 'hopper'", "line 2: 'hopper' is not an architecture"),
        ("[[rule]]\nsass = []", "line 2: the list is empty"),
        ("\n[[rule]]\nno-spills = false", "line 2: the rule demands nothing"),
        ("[[rule]]\nload-bits = 100", "load-bits must be one of"),
    ] {
        folder.write("r.toml", text);
        folder.refused("check k.fatbin --rules r.toml", 2, cause);
    }
}

#[test]
fn a_closed_pipe_hides_no_failure() {
    let folder = Folder::new();
    for (arguments, status) in [("check k.cubin --keeps-ptx", 1), ("inspect k.cubin --json", 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome =
            crate::outcome(folder.command(PROGRAM, arguments).stdout(Stdio::from(writer)));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (status, ""));
    }
}
