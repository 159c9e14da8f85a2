#!/usr/bin/env python3
"""Proves `warpsmith asm` on a GPU, with the judge and with NVIDIA's ptxas from the PATH.

    round_trip.py --warpsmith PATH --judge PATH/judge.py [OPTIONS OF THE JUDGE]

1. Each of ptxas's cubins goes to text and back, must keep its bytes, and must pass the judge.
2. The same, with the control codes recomputed from nothing, and NOPs that move the code.
3. An instruction is added to the saxpy example, which must then give the new result.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

SAXPY = Path(__file__).resolve().parents[2] / "examples/saxpy.ptx"
NOP_SPACING = 7
# The text must say which scoreboard counts a group of copies.
KEEPS_ITS_CODE = re.compile("LDGDEPBAR|UTMACMDFLUSH")


def run(*command: str | Path, stdin: str | None = None) -> str:
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def disturbed(text: str) -> str:
    lines = []
    may_move = ".pin" not in text
    for number, line in enumerate(text.splitlines()):
        if " ; " in line and not KEEPS_ITS_CODE.search(line):
            if may_move and number % NOP_SPACING == 0:
                lines.append("NOP")
            line = line.split(" ; ")[0]
        lines.append(line)
    return "\n".join(lines)


def act_as_ptxas(mode: str, warpsmith: str, arguments: list[str]) -> int:
    run("ptxas", *arguments)
    cubin = Path(arguments[arguments.index("-o") + 1])
    original = cubin.read_bytes()
    text = run(warpsmith, "asm", "--dump", cubin)
    cubin.unlink()
    if mode == "recomputed":
        run(warpsmith, "asm", "--recompute", "-", "-o", cubin, stdin=disturbed(text))
        return 0
    run(warpsmith, "asm", "-", "-o", cubin, stdin=text)
    return int(cubin.read_bytes() != original)


def edited_saxpy_is_right(warpsmith: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "saxpy.cubin"
        run("ptxas", "-arch=sm_90", SAXPY, "-o", cubin)
        text = run(warpsmith, "asm", "--dump", cubin)
        text = re.sub(r"(?m)^.* STG.*, (R\d+) ;", r"FMUL \1, \1, -0.5\n\g<0>", text)
        run(warpsmith, "asm", "--recompute", "-", "-o", cubin, stdin=text)
        launch = "--on gpu --block 3 n=3 a=2.0 x=3xf32:index y=3xf32:100"
        report = run(warpsmith, "run", cubin, *launch.split())
    print(report)
    return "[-50.0, -51.0, -52.0]" in report


def main() -> int:
    if sys.argv[1:2] == ["--as-ptxas"]:
        return act_as_ptxas(sys.argv[2], sys.argv[3], sys.argv[4:])
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--warpsmith", required=True, type=Path)
    parser.add_argument("--judge", required=True, type=Path)
    options, for_judge = parser.parse_known_args()
    warpsmith = str(options.warpsmith.resolve())
    passed = edited_saxpy_is_right(warpsmith)
    for mode in ("unchanged", "recomputed"):
        print(f"== {mode}", flush=True)
        wrapper = shlex.join(
            [sys.executable, str(Path(__file__).resolve()), "--as-ptxas", mode, warpsmith]
        )
        judge = [sys.executable, options.judge, "run", "--size", "small", "--ptxas", wrapper]
        passed &= subprocess.run([*judge, *for_judge], check=False).returncode == 0
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
