#!/usr/bin/env python3
"""Turn a combinational Verilog design into PTX and reference results, for simulate.py.

Needs yosys and Icarus Verilog. With --nvcc it also takes the route through CUDA C.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import kernels
from netlist import Netlist, evaluate, from_yosys, port_bits, with_faults
from patterns import CHECKED, fault_sites, to_words, transpose


def identifier(text: str) -> str:
    """A name that is safe inside a yosys script or a test bench."""
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        raise ValueError(f"{text!r} is not a plain identifier")
    return text


def parameter(text: str) -> tuple[str, int]:
    name, value = text.split("=")
    return identifier(name), int(value)


def synthesise(design: Path, top: str, parameters: dict[str, int], scratch: Path) -> Any:
    settings = "".join(f" -chparam {name} {value}" for name, value in parameters.items())
    script = (
        f"hierarchy -top {top}{settings}; proc; flatten; opt -fast; memory; wreduce; alumacc; "
        "techmap; opt_expr -mux_bool -undriven; opt_clean -purge; write_json netlist.json"
    )
    subprocess.run(["yosys", "-q", "-p", script, design], cwd=scratch, check=True)
    modules = json.loads((scratch / "netlist.json").read_text())["modules"].values()
    return next(module for module in modules if "top" in module["attributes"])


def icarus(args: argparse.Namespace, module: Any, vectors: list[int], scratch: Path) -> list[int]:
    """The outputs of the design, as written, for each input vector."""
    pins, widths = [], {}
    for direction in ("input", "output"):
        width = 0
        for name, bits in port_bits(module, direction).items():
            pins.append(f".{identifier(name)}({direction}s[{width} +: {len(bits)}])")
            width += len(bits)
        widths[direction] = width
    settings = ", ".join(f".{name}({value})" for name, value in args.set)
    (scratch / "vectors.hex").write_text("".join(f"{vector:x}\n" for vector in vectors))
    (scratch / "bench.v").write_text(f"""module bench;
    reg [{widths["input"] - 1}:0] inputs, vectors [0:{len(vectors) - 1}];
    wire [{widths["output"] - 1}:0] outputs;
    integer i;
    {args.top} {settings and f"#({settings})"} tested({", ".join(pins)});
    initial begin
        $readmemh("vectors.hex", vectors);
        for (i = 0; i < {len(vectors)}; i = i + 1) begin
            inputs = vectors[i];
            #1 $display("%h", outputs);
        end
    end
endmodule
""")
    subprocess.run(["iverilog", "-o", "bench", "bench.v", args.design], cwd=scratch, check=True)
    printed = subprocess.check_output(["vvp", "-n", "bench"], cwd=scratch, text=True)
    return [int(line, 16) for line in printed.split()]


def write_job(args: argparse.Namespace, name: str, netlist: Netlist, size: int) -> dict[str, Any]:
    started = time.monotonic()
    parts, rows = kernels.split(netlist, size)
    files = [f"{name}-{number}.ptx" for number in range(len(parts))]
    for file, steps in zip(files, parts, strict=True):
        path = args.folder / file
        if name == "cuda":
            source = path.with_suffix(".cu")
            source.write_text("".join(kernels.cuda(steps)))
            subprocess.run([args.nvcc, "-arch=sm_90", "-ptx", source, "-o", path], check=True)
        else:
            path.write_text("".join(kernels.ptx(steps)))
    seconds = time.monotonic() - started
    print(f"{name}: {len(netlist.gates)} gates as {len(files)} PTX files in {seconds:.1f} s")
    return {"files": files, "rows": rows, "inputs": netlist.inputs, "gates": len(netlist.gates)}


def prepare(args: argparse.Namespace) -> None:
    with TemporaryDirectory() as scratch:
        started = time.monotonic()
        module = synthesise(args.design, args.top, dict(args.set), Path(scratch))
        netlist = from_yosys(module)
        print(f"yosys: {len(netlist.gates)} gates in {time.monotonic() - started:.1f} s")
        generator = random.Random(1)
        vectors = [generator.getrandbits(netlist.inputs) for _ in range(CHECKED)]
        results = icarus(args, module, vectors, Path(scratch))

    inputs = transpose(vectors, netlist.inputs)
    flips: dict[int, int] = defaultdict(int)
    for pattern, site in enumerate(fault_sites(len(netlist.gates), CHECKED)):
        flips[site] |= 1 << pattern
    args.folder.mkdir(parents=True, exist_ok=True)
    np.savez(
        args.folder / "patterns.npz",
        inputs=to_words(inputs),
        icarus=to_words(transpose(results, len(netlist.outputs))),
        faulty=to_words(evaluate(netlist, inputs, flips)),
    )
    size = args.gates_per_kernel
    jobs = {
        "direct": write_job(args, "direct", netlist, size),
        "sequence": write_job(args, "sequence", netlist, min(size, len(netlist.gates) // 4 + 1)),
        "faults": write_job(args, "faults", with_faults(netlist), size),
    }
    if args.nvcc:
        jobs["cuda"] = write_job(args, "cuda", netlist, size)
    ports = [name for name, bits in port_bits(module, "output").items() for _ in bits]
    (args.folder / "jobs.json").write_text(json.dumps({"jobs": jobs, "output_ports": ports}))


def main() -> None:
    def absolute(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("design", type=absolute, help="a Verilog file")
    parser.add_argument("folder", type=absolute, help="where to write")
    parser.add_argument("--top", type=identifier, help="the module; by default, the file's name")
    parser.add_argument("--set", type=parameter, action="append", default=[], metavar="NAME=N")
    parser.add_argument("--nvcc", help="the path of nvcc")
    parser.add_argument("--gates-per-kernel", type=int, default=4_000_000, metavar="N")
    args = parser.parse_args()
    if args.gates_per_kernel < 1:
        parser.error("--gates-per-kernel must be at least 1")
    try:
        args.top = args.top or identifier(args.design.stem)
        prepare(args)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
