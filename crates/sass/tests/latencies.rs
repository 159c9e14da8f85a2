//! The scheduler's latencies are no shorter than those measured on a GPU, in `latencies.txt`.

use warpsmith_sass::sm90::timing::{self, Pipe, Read};
use warpsmith_sass::{Mods, Opcode};

fn pipe(name: &str) -> Pipe {
    let mut pipes = Opcode::ALL.iter().map(|&opcode| timing::pipe(opcode, Mods::NONE));
    pipes.find(|pipe| format!("{pipe:?}") == name).unwrap_or_else(|| panic!("no pipe {name}"))
}

fn scheduled_gap(dependence: &str, first: Pipe, second: Pipe) -> u8 {
    match dependence {
        "read-register" => timing::read_after_write(first, second, Read::Register),
        "read-predicate" => timing::read_after_write(first, second, Read::Predicate),
        "read-uniform" => timing::read_after_write(first, second, Read::Uniform),
        "guard" => timing::read_after_write(first, second, Read::Guard),
        "rewrite-register" => timing::write_after_write(first, second, false),
        "rewrite-predicate" => timing::write_after_write(first, second, true),
        "overwrite-register" => timing::write_after_read(first, second, false),
        "overwrite-predicate" => timing::write_after_read(first, second, true),
        "scoreboard" => timing::SCOREBOARD_DELAY,
        other => panic!("no dependence {other}"),
    }
}

#[test]
fn no_gap_is_shorter_than_the_gpu_needs() {
    let (mut pairs, mut short) = (0, Vec::new());
    for line in include_str!("latencies.txt").lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<_> = line.split(' ').collect();
        for (second, needed) in words[2..].iter().map(|cell| cell.split_once('=').unwrap()) {
            let gap = scheduled_gap(words[0], pipe(words[1]), pipe(second));
            if gap < needed.parse().unwrap() {
                short.push(format!("{} {} {second}: {gap}, not {needed}", words[0], words[1]));
            }
            pairs += 1;
        }
    }
    assert!(pairs > 500, "the table has only {pairs} pairs");
    assert!(short.is_empty(), "{}", short.join("\n"));
}
