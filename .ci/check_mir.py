"""Finds functions in which rustc has dropped a comparison whose result is still read.

rustc 1.95 does that to `let flag = x == CONSTANT;` when `flag` is both converted to a number and
branched on, and only with optimisation. Give this the `.mir` files of a release build.
"""

import re
import sys
from pathlib import Path


def damaged_functions(mir: str) -> list[str]:
    """The headings of the functions that read a `bool` which nothing writes."""
    found = []
    for function in re.split(r"\n(?=fn )", mir):
        flags = set(re.findall(r"let (?:mut )?(_[1-9]\d*): bool;", function))
        read = set(re.findall(r"(?:copy|move) (_\d+)\b", function))
        written = set(re.findall(r"\s(_\d+) = ", function))
        if (flags & read) - written:
            found.append(function.partition("\n")[0][:200])
    return found


def main() -> int:
    faults = [f for path in sys.argv[1:] for f in damaged_functions(Path(path).read_text())]
    print("\n".join(faults) or f"{len(sys.argv) - 1} crates are intact")
    return 1 if faults or len(sys.argv) < 2 else 0


if __name__ == "__main__":
    sys.exit(main())
