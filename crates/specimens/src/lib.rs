//! Internal to warpsmith: PTX to test a compiler with, for the project's tests and for `selftest`.

pub mod forms;
pub mod random;
pub mod written;

/// PTX that was written for sm_90 or sm_90a, with the `.target` of an earlier chip if `sm` is one.
pub fn retarget(ptx: &str, sm: u32) -> String {
    if sm >= 90 {
        return ptx.to_owned();
    }
    let target = format!(".target sm_{sm}");
    ptx.replace(".target sm_90a", &target).replace(".target sm_90", &target)
}

/// The name in the `.target` of PTX that has one on a line of its own.
pub fn target_of(ptx: &str) -> &str {
    let target = ptx.lines().find_map(|line| line.strip_prefix(".target "));
    target.and_then(|rest| rest.split([' ', ',']).next()).unwrap_or("sm_90")
}

/// Whether PTX that was written for Hopper is legal for `sm` too.
pub fn suits(ptx: &str, sm: u32) -> bool {
    ptx::parse(retarget(ptx, sm).as_bytes()).is_ok()
}
