//! Any bytes must give a report or an error, and a report must show, be judged and equal itself.

#![no_main]

use inspect::diff::Difference;
use inspect::rules::{self, Judgement};
use inspect::{Module, Report, Scope};

const RULES: &str = "[[rule]]\nkernel = '*'\nsass = 'sm_90'\nkeeps-ptx = true\nno-spills = true\n\
                     min-occupancy = 50\nmax-stack = 0\nload-bits = 64";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(binary) = fatbin::find(bytes) else { return };
    let gpu = fatbin::Arch::parse("sm_90").filter(|_| bytes.len() % 2 == 1);
    let scope = Scope { gpu, ..Scope::default() };
    let modules = binary.fatbins.iter().map(|fatbin| Module::read(&binary, fatbin, &scope));
    let Ok(modules) = modules.collect() else { return };
    let report = Report::new("f".to_owned(), binary.format, gpu, modules);

    let mut text = Vec::new();
    inspect::text::write(&mut text, &report, false).unwrap();
    assert!(!text.contains(&0x1b), "an escape reaches the terminal");
    rules::parse(RULES).unwrap()[0].judge(&report, &mut Judgement::default());
    if let Ok(page) = inspect::page::html(&report, &binary, &|_| Some(b"</script>".to_vec())) {
        assert_eq!(page.matches("</script>").count(), 2);
    }
    assert!(!Difference::between(&report, &report).matters());
});
