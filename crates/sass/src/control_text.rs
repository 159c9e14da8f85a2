//! Scheduling information as text: `stall=4 keep write=2 read=3 wait=0,1`.
//!
//! Only the stall is always there. Reuse flags stand beside their operands instead.

use std::fmt;
use std::str::FromStr;

use crate::Control;

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stall={}{}", self.stall, if self.keep_warp { " keep" } else { "" })?;
        for (name, board) in [("write", self.write_scoreboard), ("read", self.read_scoreboard)] {
            board.map_or(Ok(()), |board| write!(f, " {name}={board}"))?;
        }
        let mut separator = " wait=";
        for board in (0..u8::BITS).filter(|board| self.wait_mask >> board & 1 != 0) {
            write!(f, "{}{board}", std::mem::replace(&mut separator, ","))?;
        }
        Ok(())
    }
}

impl FromStr for Control {
    type Err = String;

    /// The encoder checks the ranges.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut control = Control::default();
        for item in text.split_ascii_whitespace() {
            let fault = || format!("{item:?} is not stall=N, keep, write=N, read=N or wait=N,N");
            let number = |digits: &str| digits.parse::<u8>().map_err(|_| fault());
            match item.split_once('=') {
                None if item == "keep" => control.keep_warp = true,
                Some(("stall", digits)) => control.stall = number(digits)?,
                Some(("write", digits)) => control.write_scoreboard = Some(number(digits)?),
                Some(("read", digits)) => control.read_scoreboard = Some(number(digits)?),
                Some(("wait", list)) => {
                    for digits in list.split(',') {
                        control.wait_mask |= 1 << number(digits)?.min(7);
                    }
                }
                _ => return Err(fault()),
            }
        }
        Ok(control)
    }
}
