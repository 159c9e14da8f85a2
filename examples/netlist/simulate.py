#!/usr/bin/env python3
"""Compile and run what prepare.py wrote, and check the results. Needs only warpsmith and numpy.

It runs on the GPU if there is one, and otherwise in warpsmith's emulator.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from patterns import CHECKED, Words, fault_lines

WARP = CHECKED // 32
REGISTERS_PER_BLOCK = 65536


def run_job(args: argparse.Namespace, job: Any, inputs: Words, scratch: Path) -> Words:
    """Runs a job's kernels in order on one buffer, and gives its rows from the first output on."""
    threads = inputs.shape[1]
    buffer, cubin = scratch / "wires.npy", scratch / "kernel.cubin"
    np.save(buffer, np.pad(inputs, ((0, job["rows"] - len(inputs)), (0, 0))))
    for file in job["files"]:
        started = time.monotonic()
        command = [args.warpsmith, "ptxas", "-arch=sm_90", "-v", args.folder / file, "-o", cubin]
        said = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
        seconds = time.monotonic() - started
        registers = int(re.findall(r"Used (\d+) registers", said)[0])
        # The largest block is the fastest: its warps share each fetched instruction.
        block = next(n for n in (1024, 512, 256) if n * registers <= REGISTERS_PER_BLOCK)
        block = min(block, threads)
        command = [args.warpsmith, "run", cubin, f"wires={buffer}", "wires", str(threads)]
        command += [f"--grid={-(-threads // block)}", f"--block={block}", f"--save=wires={buffer}"]
        said = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
        print(f"  {file}: compiled in {seconds:.2f} s;", ", ".join(said.splitlines()[:2]))
    wires: Words = np.load(buffer).reshape(job["rows"], threads)
    return wires[len(inputs) :]


def report_faults(wrong: Words, ports: list[str]) -> None:
    """Counts the faults by the set of ports that they change."""
    names = list(dict.fromkeys(ports))
    changed = [np.bitwise_or.reduce(wrong[np.array(ports) == name]) for name in names]
    bits = np.unpackbits(np.array(changed).view(np.uint8), axis=1)
    effects = (1 << np.arange(len(names))) @ bits
    for effect, count in zip(*np.unique(effects, return_counts=True), strict=True):
        hit = " and ".join(name for bit, name in enumerate(names) if effect >> bit & 1)
        print(f"  {count} faults change {hit or 'nothing'}")


def simulate(args: argparse.Namespace, scratch: Path) -> bool:
    manifest = json.loads((args.folder / "jobs.json").read_text())
    jobs, patterns = manifest["jobs"], np.load(args.folder / "patterns.npz")
    inputs, wanted = (np.tile(patterns[name], args.warps) for name in ("inputs", "icarus"))
    is_right = True
    for name, job in jobs.items():
        print(f"{name}: {job['gates']} gates, {CHECKED * args.warps} patterns")
        if name == "faults":
            lines = fault_lines(jobs["direct"]["gates"], WARP * args.warps)
            outputs = run_job(args, job, np.vstack([inputs, lines]), scratch)[: len(wanted)]
            report_faults(outputs ^ wanted, manifest["output_ports"])
            same = np.array_equal(outputs[:, :WARP], patterns["faulty"])
            reference = f"the netlist's own on the first {CHECKED} faults"
        else:
            same = np.array_equal(run_job(args, job, inputs, scratch)[: len(wanted)], wanted)
            reference = "Icarus Verilog's"
        print(f"  results {'equal' if same else 'DIFFER FROM'} {reference}")
        is_right &= same
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--warpsmith", default="warpsmith", help="the path of the program")
    parser.add_argument("--warps", type=int, default=1, help=f"each runs {CHECKED} patterns")
    args = parser.parse_args()
    if args.warps < 1:
        parser.error("--warps must be at least 1")
    try:
        with TemporaryDirectory() as scratch:
            sys.exit(0 if simulate(args, Path(scratch)) else 1)
    except subprocess.CalledProcessError as error:
        sys.exit(error.output)
    except OSError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
