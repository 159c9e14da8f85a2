//! What teaches the command: `--help`, shell completions and the tutorial.

use std::os::unix::fs::symlink;
use std::{env, fs};

use testkit::has_program;

use crate::builds::with_nvidias;
use crate::{Folder, PROGRAM, outcome, repository};

fn commands(folder: &Folder) -> Vec<String> {
    let usage = folder.ok("--help");
    let rows = usage.lines().skip_while(|&line| line != "Commands:").skip(1);
    let names = rows.map_while(|row| row.split_whitespace().next());
    names.chain(["completions"]).map(str::to_owned).collect()
}

#[test]
fn every_command_has_an_example() {
    let folder = Folder::new();
    for name in commands(&folder) {
        let help = folder.ok(&format!("{name} --help"));
        let examples = help.split_once("Example").map_or("", |(_, rest)| rest);
        assert!(examples.contains(&format!("warpsmith {name} ")), "{help}");
    }
}

#[test]
fn bash_completes_commands_options_and_values() {
    let folder = Folder::new();
    for shell in ["zsh", "fish"] {
        assert!(folder.ok(&format!("completions {shell}")).contains("gpu-name"));
    }
    if !has_program("bash") {
        return;
    }
    folder.write("words.bash", folder.ok("completions bash"));
    let complete = |line: &str| {
        let script = r#"source words.bash; COMP_WORDS=(warpsmith "$@"); COMP_CWORD=$#
            _warpsmith warpsmith "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        outcome(folder.command("bash", "-c").args([script, "-"]).args(line.split(' '))).stdout
    };
    let offered = complete("");
    for name in commands(&folder) {
        assert!(offered.split_whitespace().any(|word| word == name), "{name}: {offered}");
    }
    assert_eq!(complete("check --no-s"), "--no-spills\n");
    assert_eq!(complete("ptxas --gpu-n"), "--gpu-name\n");
    assert_eq!(complete("nvcc --stop-after s"), "sass\n");
}

/// Each `$` line is run, and must print the lines below it, among others.
#[test]
fn the_tutorial_runs_as_it_is_written() {
    let Some(folder) = with_nvidias() else { return };
    symlink(repository().join("examples"), folder.path("examples")).unwrap();
    symlink(PROGRAM, folder.path("warpsmith")).unwrap();
    let path = format!("{}:{}", folder.path("").display(), env::var("PATH").unwrap());
    let tutorial = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let (mut printed, mut checked) = (String::new(), 0);
    for line in tutorial.lines().filter_map(|line| line.strip_prefix("    ")) {
        if let Some(command) = line.strip_prefix("$ ") {
            let outcome = outcome(folder.command("sh", "-c").arg(command).env("PATH", &path));
            let fails = command.ends_with("# fails");
            assert_eq!(outcome.status, i32::from(fails), "{command}: {outcome:?}");
            printed = outcome.stdout + &outcome.stderr;
        } else {
            assert!(printed.contains(line), "{line}\n{printed}");
            checked += 1;
        }
    }
    assert!(checked > 5);
}
