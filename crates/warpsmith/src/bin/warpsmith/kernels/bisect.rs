//! Finds the pass that makes a result wrong, by compiling with fewer and fewer passes.

use warpsmith::Options;

/// Says what is at fault, given that `options` give wrong code.
pub fn bisect(
    options: &Options,
    mut is_right: impl FnMut(&Options) -> Result<bool, String>,
) -> Result<String, String> {
    let mut serial = options.clone();
    serial.debugging.serialize = true;
    if !options.debugging.serialize && is_right(&serial)? {
        return Ok("at fault: stall counts or scoreboards; --serialize gives right code\n".into());
    }
    let is_off = |name: &str| options.debugging.disabled_passes.iter().any(|off| off == name);
    let passes = codegen::passes().filter(|pass| options.optimize && pass.optional);
    let passes: Vec<&str> = passes.map(|pass| pass.name).filter(|name| !is_off(name)).collect();
    let without = |names: &[&str]| {
        let mut fewer = options.clone();
        fewer.debugging.disabled_passes.extend(names.iter().map(|&name| name.to_owned()));
        fewer
    };
    // The code is wrong with the passes up to `last`, so it is to blame if the rest are right.
    for last in (0..passes.len()).rev() {
        if is_right(&without(&passes[last..]))? {
            let is_enough = last + 1 == passes.len() || is_right(&without(&passes[last..=last]))?;
            let cure = if is_enough { passes[last].to_owned() } else { passes[last..].join(",") };
            let pass = passes[last];
            return Ok(format!(
                "at fault: the pass {pass}; --disable-pass={cure} gives right code\n"
            ));
        }
    }
    Ok("no optional pass is at fault: the code is wrong without any of them\n".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blame(is_right: impl Fn(&Options) -> bool) -> String {
        bisect(&Options::default(), |options| Ok(is_right(options))).unwrap()
    }

    #[test]
    fn each_optional_pass_can_be_named() {
        for name in codegen::passes().filter(|pass| pass.optional).map(|pass| pass.name) {
            let said = blame(|options| options.debugging.disabled_passes.contains(&name.into()));
            assert_eq!(
                said,
                format!("at fault: the pass {name}; --disable-pass={name} gives right code\n")
            );
        }
    }

    #[test]
    fn timing_and_required_passes_are_told_apart() {
        assert!(blame(|options| options.debugging.serialize).contains("stall counts"));
        assert!(blame(|_| false).starts_with("no optional pass"));
    }
}
