#!/usr/bin/env python3
"""Compile generated circuits, and race the code against a bytecode interpreter on the GPU.

Each file is the text of `cargo xtask giant multiplier` or `mesh`. Every launch is checked against
the CPU on two threads' patterns. Rates are in gates times 32-bit words a second.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from ctypes import c_uint32, c_uint64
from dataclasses import dataclass
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

import bytecode
from device import CLOCK_KHZ, MOST_SHARED_BYTES, MULTIPROCESSORS, Argument, Device

LOP3_PER_CLOCK = 64
COLUMNS_PER_MULTIPROCESSOR = 1024
# The inputs repeat this many random words. It is prime, so no two wires are alike.
POOL = 4_194_301
# The operations in a bundle, and the words in a slot, that the interpreter is tried with.
WIDTHS = (1, 16, 32, 64, 128, 256)
SHARED_ROWS = (64, 32, 16, 8, 4, 2, 1)
GLOBAL_ROWS = (32, 512)
# A launch that takes longer is not repeated.
LONG_SECONDS = 0.5


def pool() -> NDArray[np.uint32]:
    return np.random.default_rng(1).integers(0, 1 << 32, POOL, np.uint32)


def samples(columns: int) -> list[int]:
    return [33, columns - 1]


def compile_circuit(program: str, ptx: Path) -> tuple[bytes, float, int]:
    """Gives the cubin, the seconds and the peak bytes. Needs a process that has had no child."""
    with TemporaryDirectory() as scratch:
        cubin, started = Path(scratch, "circuit.cubin"), time.monotonic()
        subprocess.run([program, "ptxas", "-arch=sm_90", ptx.resolve(), "-o", cubin], check=True)
        seconds = time.monotonic() - started
        return cubin.read_bytes(), seconds, 1024 * getrusage(RUSAGE_CHILDREN).ru_maxrss


@dataclass
class Prepared:
    """What the CPU works out for one circuit."""

    gates: int
    inputs: int
    lookups: int
    wanted: list[list[int]]
    interpreter: bytes
    programs: list[tuple[NDArray[np.uint32], int]]


def prepare(ptx: Path, columns: int, nvcc: str | None) -> Prepared:
    circuit, words = bytecode.read_circuit(ptx), pool()
    wanted = []
    for column in samples(columns):
        inputs = words[(np.arange(circuit.inputs) * columns + column) % POOL].tolist()
        wanted.append([word & 0xFFFFFFFF for word in bytecode.evaluate(circuit, inputs)])
    prepared = Prepared(len(circuit.gates), circuit.inputs, 0, wanted, b"", [])
    if nvcc:
        operations = bytecode.map_to_lookups(circuit)
        tables = [code for code, *_ in operations if code < bytecode.LOAD]
        prepared.lookups = len(tables)
        prepared.programs = [bytecode.assemble(operations, width) for width in WIDTHS]
        with TemporaryDirectory() as scratch:
            cubin, source = Path(scratch, "k.cubin"), Path(__file__).with_name("interpreter.cu")
            listed = "-DTABLES=" + "".join(f"X({table})" for table in sorted(set(tables)))
            subprocess.run([nvcc, "-arch=sm_90", "-cubin", listed, source, "-o", cubin], check=True)
            prepared.interpreter = cubin.read_bytes()
    return prepared


class Race:
    """One circuit's buffers on the device."""

    def __init__(self, device: Device, prepared: Prepared, columns: int) -> None:
        self.device, self.prepared, self.columns = device, prepared, columns
        size, words = prepared.inputs * columns, pool()
        self.output_words = len(prepared.wanted[0]) * columns
        self.inputs, self.outputs = device.allocate(size), device.allocate(self.output_words)
        for start in range(0, size, POOL):
            device.write(self.inputs + 4 * start, words[: size - start])

    def rate(self, kernel: Any, grid: int, block: int, shared: int, more: list[Argument]) -> float:
        args = [c_uint64(self.inputs), c_uint64(self.outputs), c_uint32(self.columns), *more]
        self.device.clear(self.outputs, self.output_words)
        # The first launch also pays for loading the code and reserving local memory.
        times = [self.device.launch(kernel, grid, block, shared, args)]
        for _ in range(2 if times[0] < LONG_SECONDS else 0 if more else 1):
            times.append(self.device.launch(kernel, grid, block, shared, args))
        for column, wanted in zip(samples(self.columns), self.prepared.wanted, strict=True):
            for row, word in enumerate(wanted):
                if self.device.read_word(self.outputs + 4 * (row * self.columns + column)) != word:
                    raise ValueError(f"output {row} of thread {column} is wrong in block {block}")
        return self.prepared.gates * self.columns / min(times) / 1e12

    def compiled(self, cubin: bytes) -> Iterator[tuple[float, str]]:
        kernel = self.device.kernel(self.device.load(cubin), "circuit")
        for block in (128, 256, 512, 1024):
            if block <= self.device.most_threads(kernel):
                yield self.rate(kernel, self.columns // block, block, 0, []), f"block {block}"

    def interpreted(self) -> Iterator[tuple[float, str]]:
        device, module = self.device, self.device.load(self.prepared.interpreter)
        for program, slots in self.prepared.programs:
            bundles, width = len(program) - bytecode.SPARE_BUNDLES, program.shape[1]
            code, scratch = device.allocate(program.size), device.allocate(slots * self.columns)
            device.write(code, program)
            more: list[Argument]
            more = [c_uint64(code), c_uint32(bundles), c_uint64(scratch), c_uint32(slots)]
            fit = [r for r in SHARED_ROWS if 4 * r * slots <= device.attribute(MOST_SHARED_BYTES)]
            places = [("shared", row) for row in fit[:3]] + [("global", r) for r in GLOBAL_ROWS]
            for (place, row), dispatch in product(places, ("switch", "select")):
                block, shared = width * max(row // 4, 1), 4 * row * slots * (place == "shared")
                if 64 <= block <= 1024:
                    kernel = device.kernel(module, f"{dispatch}_{place}_{row}")
                    rate = self.rate(kernel, self.columns // row, block, shared, more)
                    yield rate, f"{slots} {place} slots of {row} words, {width} wide, by {dispatch}"
            device.free(code)
            device.free(scratch)


def best(results: Iterator[tuple[float, str]], is_verbose: bool) -> tuple[float, str]:
    tried = list(results)
    for rate, setting in tried if is_verbose else []:
        print(f"    {rate:6.2f} T/s, {setting}")
    return max(tried)


def run(args: argparse.Namespace) -> None:
    device = Device()
    multiprocessors, clock = device.attribute(MULTIPROCESSORS), 1e3 * device.attribute(CLOCK_KHZ)
    columns = COLUMNS_PER_MULTIPROCESSOR * multiprocessors
    peak = LOP3_PER_CLOCK * multiprocessors * clock / 1e12
    print(f"{device.name}: at most {peak:.1f} T LOP3/s; {32 * columns} patterns")
    with ProcessPoolExecutor(
        mp_context=get_context("forkserver"), max_tasks_per_child=1
    ) as workers:
        # One at a time, and before the rest, since they are timed.
        builds = [workers.submit(compile_circuit, args.warpsmith, p).result() for p in args.ptx]
        pending = [workers.submit(prepare, path, columns, args.nvcc) for path in args.ptx]
        for path, (cubin, seconds, memory), future in zip(args.ptx, builds, pending, strict=True):
            prepared = future.result()
            print(f"{path}: {prepared.gates} gates, {path.stat().st_size / 1e6:.1f} MB")
            print(f"  compiled in {seconds:.2f} s and {memory / 1e6:.0f} MB", flush=True)
            race = Race(device, prepared, columns)
            rate, setting = best(race.compiled(cubin), args.verbose)
            print(f"  warpsmith   {rate:6.2f} T/s, {setting}", flush=True)
            if args.nvcc:
                ceiling = peak * prepared.gates / prepared.lookups
                print(f"  ALU ceiling {ceiling:6.2f} T/s, for {prepared.lookups} LOP3")
                rate, setting = best(race.interpreted(), args.verbose)
                print(f"  interpreter {rate:6.2f} T/s, {setting}", flush=True)
            device.free(race.inputs)
            device.free(race.outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptx", type=Path, nargs="+")
    parser.add_argument("--warpsmith", default="warpsmith", help="the path of the program")
    parser.add_argument("--nvcc", help="its path; without it, no interpreter and no ceiling")
    parser.add_argument("--verbose", action="store_true", help="show every setting that is tried")
    try:
        run(parser.parse_args())
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
