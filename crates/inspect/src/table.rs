//! Columns of text, and numbers as people read them.

use std::io::{self, Write};

/// `headings` are separated by blanks. A column is aligned to the right if its heading ends in `>`.
pub fn write(out: &mut dyn Write, headings: &str, rows: &[Vec<String>]) -> io::Result<()> {
    let is_right: Vec<bool> = headings.split(' ').map(|heading| heading.ends_with('>')).collect();
    let headings: Vec<String> = headings.split(' ').map(|it| it.replace('>', "")).collect();
    let lines = || [&headings].into_iter().chain(rows);
    let width = |column: usize| lines().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let last = headings.len() - 1;
    let widths: Vec<usize> = (0..last).map(width).collect();
    for row in lines() {
        for ((cell, &width), &is_right) in row.iter().zip(&widths).zip(&is_right) {
            if is_right {
                write!(out, "{cell:>width$}  ")
            } else {
                write!(out, "{cell:<width$}  ")
            }?;
        }
        writeln!(out, "{}", row[last])?;
    }
    Ok(())
}

pub fn size(bytes: u64) -> String {
    match bytes.max(1).ilog(1024).min(3) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
