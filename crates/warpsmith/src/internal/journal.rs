//! How `warpsmith exec` learns what was compiled under it: each tool adds a line to a file.

use std::env;
use std::fs::File;
use std::io::Write;

pub const VARIABLE: &str = "WARPSMITH_JOURNAL";
/// How many failures a summary quotes.
const QUOTED: usize = 5;

pub enum Entry<'a> {
    Compiled { kernels: usize },
    Forwarded,
    Failed(&'a str),
}

/// A line is one write to a file opened for appending, so those of several processes never mix.
pub fn record(entry: Entry) {
    let Some(path) = env::var_os(VARIABLE) else { return };
    let line = match entry {
        Entry::Compiled { kernels } => format!("compiled {kernels}\n"),
        Entry::Forwarded => "forwarded\n".to_owned(),
        Entry::Failed(why) => format!("failed {}\n", fatbin::printable(why.as_bytes())),
    };
    // The compilation matters more than the count of it.
    let _ =
        File::options().append(true).open(path).and_then(|mut it| it.write_all(line.as_bytes()));
}

pub fn summary(journal: &str) -> String {
    let with = |word| journal.lines().filter_map(move |line| line.strip_prefix(word));
    let kernels: usize = with("compiled ").filter_map(|count| count.parse::<usize>().ok()).sum();
    let [files, forwarded, failed] =
        ["compiled ", "forwarded", "failed "].map(|it| with(it).count());
    let plural = |count| if count == 1 { "" } else { "s" };
    let mut text = format!(
        "warpsmith: compiled {kernels} kernel{} in {files} file{}; {failed} failed",
        plural(kernels),
        plural(files)
    );
    if forwarded > 0 {
        text += &format!(
            "; {forwarded} step{} for other targets went to NVIDIA's tools",
            plural(forwarded)
        );
    }
    text += "\n";
    text.extend(with("failed ").take(QUOTED).map(|why| format!("  {why}\n")));
    if files + forwarded + failed == 0 {
        text +=
            "  Nothing called ptxas. The kernels may be in a cache, or compiled in the process.\n";
    }
    text
}
