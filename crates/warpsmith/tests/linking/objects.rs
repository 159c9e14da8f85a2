//! Our objects, alone and mixed with those of ptxas, through both linkers. The emulator runs the results.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sass::Chip;
use testkit::{Assembler, Case, Form, cuda_tool, shared_folder};
use warpsmith::{Arch, LinkOptions, Options};

use crate::fields::assert_alike;
use crate::tests;

pub fn object(path: &Path, arch: &str, change: fn(&mut Options)) -> Vec<u8> {
    let mut options = Options::default();
    (options.relocatable, options.verify) = (true, true);
    options.arch = Arch::from_name(arch).unwrap();
    change(&mut options);
    let sm = cubin::Arch::parse(arch).unwrap().number;
    let ptx = specimens::retarget(&fs::read_to_string(path).unwrap(), sm);
    let output = warpsmith::compile(ptx, &options);
    output.unwrap_or_else(|error| panic!("{}: {error}", path.display())).cubin
}

#[derive(Clone, Copy, Debug)]
pub enum Linker<'a> {
    Ours,
    Nvidias(&'a Path),
}

impl Linker<'_> {
    pub fn link(self, arch: &str, objects: &[&[u8]]) -> Result<Vec<u8>, String> {
        let mut options = LinkOptions::default();
        options.target = Arch::from_name(arch);
        match self {
            Linker::Ours => Ok(crate::link(objects, &options).map_err(|it| it.to_string())?.cubin),
            Linker::Nvidias(nvlink) => run_nvlink(nvlink, arch, objects),
        }
    }
}

fn run_nvlink(nvlink: &Path, arch: &str, objects: &[&[u8]]) -> Result<Vec<u8>, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(nvlink);
    command.current_dir(&folder).args(["-arch", arch, "-o", "linked.cubin"]);
    for (index, object) in objects.iter().enumerate() {
        fs::write(folder.path().join(format!("{index}.cubin")), object).unwrap();
        command.arg(format!("{index}.cubin"));
    }
    let output = command.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    Ok(fs::read(folder.path().join("linked.cubin")).unwrap())
}

#[test]
fn an_object_leaves_its_external_names_open() {
    let bytes = object(&tests().join("objects/main.ptx"), "sm_90", |_| {});
    let cubin = cubin::raw::Cubin::parse(&bytes).unwrap();
    assert!(cubin.is_object());
    let is_defined = |name| cubin.symbols.iter().find(|s| s.name == name).map(|s| s.section != 0);
    assert_eq!(["gather", "counter", "primes", "board"].map(is_defined), [Some(false); 4]);
    assert_eq!(["k", "version", "pick", "own"].map(is_defined), [Some(true); 4]);
}

#[test]
fn objects_mix_with_those_of_ptxas() {
    mix_objects(Chip::Sm90);
}

#[test]
fn objects_for_earlier_chips_mix_with_those_of_ptxas() {
    [Chip::Sm75, Chip::Sm80, Chip::Sm89].into_iter().for_each(mix_objects);
}

fn mix_objects(chip: Chip) {
    let arch = &chip.to_string();
    let (Some(ptxas), Some(nvlink)) = (cuda_tool("ptxas"), cuda_tool("nvlink")) else { return };
    let [mains, libraries] = ["main", "library"].map(|name| {
        let path = tests().join(format!("objects/{name}.ptx"));
        let theirs = |level| {
            Assembler::new(&ptxas, &["-c", level])
                .assemble_for(&fs::read(&path).unwrap(), chip)
                .unwrap()
        };
        [
            ("ptxas", theirs("-O3")),
            ("ptxas -O0", theirs("-O0")),
            ("ours", object(&path, arch, |_| {})),
            ("ours -O0", object(&path, arch, |options| options.optimize = false)),
            ("ours spilled", object(&path, arch, |options| options.debugging.force_spills = true)),
        ]
    });
    let form = Form::parse(&fs::read_to_string(tests().join("objects/main.ptx")).unwrap()).unwrap();
    for (first, main) in &mains {
        for (second, library) in &libraries {
            let mix = format!("{arch}: main by {first}, library by {second}");
            for linker in [Linker::Ours, Linker::Nvidias(&nvlink)] {
                let result = linker.link(arch, &[main, library]).and_then(|c| form.run(&c, None));
                assert_eq!(result.err(), None, "{mix}, {linker:?}");
            }
            assert_alike(&nvlink, arch, &[main, library], &mix);
        }
    }
}

#[test]
fn linked_kernels_write_what_they_state() {
    let nvlink = cuda_tool("nvlink");
    let failure = |(path, sm): (PathBuf, u32)| {
        let ptx = fs::read_to_string(&path).unwrap();
        specimens::suits(&ptx, sm).then_some(())?;
        let arch = &specimens::target_of(&specimens::retarget(&ptx, sm)).to_owned();
        let object = object(&path, arch, |options| options.debugging.force_calls = true);
        nvlink.iter().for_each(|it| assert_alike(it, arch, &[&object], &path.to_string_lossy()));
        let result =
            Linker::Ours.link(arch, &[&object]).and_then(|c| Form::parse(&ptx)?.run(&c, None));
        Some(format!("{} for {arch}: {}", path.display(), result.err()?))
    };
    let paths = tests().join("kernels").read_dir().unwrap().map(|file| file.unwrap().path());
    let jobs = paths.flat_map(|path| [75, 86, 90].map(|sm| (path.clone(), sm)));
    let failures: Vec<_> = jobs.filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn linked_cases_match_the_gpu() {
    let (Some(nvlink), Some(shared)) = (cuda_tool("nvlink"), shared_folder()) else { return };
    let failure = |case: &Case| {
        let object = object(&case.ptx(), case.arch(), |_| {});
        assert_alike(&nvlink, case.arch(), &[&object], &case.name());
        let result = Linker::Ours.link(case.arch(), &[&object]).and_then(|c| case.run(&c, None));
        Some(format!("{}: {}", case.name(), result.err()?))
    };
    let failures: Vec<_> = Case::all(&shared).unwrap().iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
