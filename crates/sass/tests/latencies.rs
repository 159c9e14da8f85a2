//! The scheduler's latencies are no shorter than those measured on a GPU, or than published ones.

use warpsmith_sass::sm90::timing::{self, Pipe, Read};
use warpsmith_sass::{Chip, Mods, Opcode};

/// The pipes of a list with commas.
fn pipes(names: &str) -> impl Iterator<Item = Pipe> {
    names.split(',').map(|name| {
        let usual = Opcode::ALL.iter().map(|&opcode| timing::pipe(opcode, Mods::NONE));
        let found = usual.chain([Pipe::Tensor]).find(|pipe| format!("{pipe:?}") == name);
        found.unwrap_or_else(|| panic!("no pipe {name}"))
    })
}

fn scheduled_gap(chip: Chip, dependence: &str, first: Pipe, second: Pipe) -> u8 {
    match dependence {
        "read-register" => chip.read_after_write(first, second, Read::Register),
        "read-predicate" => chip.read_after_write(first, second, Read::Predicate),
        "read-uniform" => chip.read_after_write(first, second, Read::Uniform),
        "guard" => chip.read_after_write(first, second, Read::Guard),
        "rewrite-register" => chip.write_after_write(first, second, false),
        "rewrite-predicate" => chip.write_after_write(first, second, true),
        "overwrite-register" => chip.write_after_read(first, second, false),
        "overwrite-predicate" => chip.write_after_read(first, second, true),
        "scoreboard" => timing::SCOREBOARD_DELAY,
        other => panic!("no dependence {other}"),
    }
}

fn assert_no_shorter(chip: Chip, table: &str) {
    let (mut pairs, mut short) = (0, Vec::new());
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<_> = line.split(' ').collect();
        for (seconds, needed) in words[2..].iter().map(|cell| cell.split_once('=').unwrap()) {
            for (first, second) in pipes(words[1]).flat_map(|a| pipes(seconds).map(move |b| (a, b)))
            {
                let gap = scheduled_gap(chip, words[0], first, second);
                if gap < needed.parse().unwrap() {
                    short.push(format!("{} {first:?} {second:?}: {gap}, not {needed}", words[0]));
                }
                pairs += 1;
            }
        }
    }
    assert!(pairs > 400, "the table has only {pairs} pairs");
    assert!(short.is_empty(), "on {chip}:\n{}", short.join("\n"));
}

#[test]
fn no_gap_is_shorter_than_the_gpu_needs() {
    assert_no_shorter(Chip::Sm90, include_str!("latencies.txt"));
}

#[test]
fn no_gap_is_shorter_than_the_one_published_for_turing() {
    assert_no_shorter(Chip::Sm75, include_str!("turing.txt"));
}

#[test]
fn no_gap_is_shorter_than_the_one_published_for_ampere() {
    for chip in [Chip::Sm80, Chip::Sm86, Chip::Sm89] {
        assert_no_shorter(chip, include_str!("ampere.txt"));
    }
}
