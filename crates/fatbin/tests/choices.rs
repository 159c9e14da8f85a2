//! The image that we predict is the one that the driver took, and the documented rules hold.

use warpsmith_fatbin::{Arch, Kind, Verdict, verdicts};

fn judge(targets: &[&str], gpu: u32) -> Vec<Verdict> {
    let kind = |target: &str| if target.starts_with("sm_") { Kind::Cubin } else { Kind::Ptx };
    verdicts(targets.iter().map(|it| (kind(it), Arch::parse(it).unwrap())), gpu)
}

#[test]
fn every_pair_goes_as_it_did_on_hardware() {
    let lines = include_str!("choices.txt").lines().filter(|line| !line.starts_with('#'));
    assert_eq!(lines.clone().count(), 81);
    for line in lines {
        let words: Vec<_> = line.split(' ').collect();
        let taken = judge(&words[..2], 90).iter().position(|&it| it == Verdict::Taken);
        assert_eq!(taken.map(|index| index + 1), words[2].parse().ok(), "{line}");
    }
}

#[test]
fn families_and_suffixes_bound_where_code_runs() {
    for (target, gpu, verdict) in [
        ("sm_80", 89, Verdict::Taken),
        ("sm_86", 80, Verdict::TooNew),
        ("sm_80", 87, Verdict::OtherGeneration),
        ("compute_80", 87, Verdict::Taken),
        ("sm_100f", 103, Verdict::Taken),
        ("compute_100f", 120, Verdict::OtherGeneration),
        ("compute_100a", 103, Verdict::OtherGpu),
    ] {
        assert_eq!(judge(&[target], gpu), [verdict], "{target} on {gpu}");
    }
}
