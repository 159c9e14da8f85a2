#!/usr/bin/env python3
"""Checks fatbinary and inspect against the driver, on a Hopper GPU.

    run_fatbins.py --warpsmith target/release/warpsmith [--ptxas PTXAS] [--record FILE]

Fatbins must load in each compression mode. From every pair of images, the driver must take the one
that `inspect --gpu` predicts. Occupancy must be what the driver reckons. NVIDIA's ptxas supplies
the cubins for other GPUs. `--record` saves the driver's choices, in the form of
crates/fatbin/tests/choices.txt. The exit status is 1 if anything differs.
"""

import argparse
import ctypes
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

NO_BINARY_FOR_GPU = 209
CUBINS = ["sm_80", "sm_90", "sm_90a", "sm_100"]
PTX = ["compute_75", "compute_80", "compute_90", "compute_90a", "compute_100"]
MODES = {"none": "none", "speed": "lz4", "default": "zstd", "size": "zstd"}
RECORD_HEADER = """\
# Two images in a fatbin, and which of them the driver took on an sm_90 GPU.
# Recorded by tests/gpu/run_fatbins.py.
"""


def kernel(target: str, body: str) -> str:
    return (
        f".version 8.8\n.target sm_{target.partition('_')[2]}\n.address_size 64\n"
        ".visible .entry k(.param .u64 p) {\n.reg .b64 %a; .reg .b32 %r<200>;\n"
        f"ld.param.u64 %a, [p];\n{body}ret;\n}}\n"
    )


class Gpu:
    def __init__(self) -> None:
        self.cuda = ctypes.CDLL("libcuda.so.1")
        context, self.word = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuMemAlloc_v2", ctypes.byref(self.word), ctypes.c_size_t(4))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.cuda, name)(*arguments):
            raise RuntimeError(f"{name} failed with {status}")

    def load(self, image: bytes) -> ctypes.c_void_p | None:
        """The kernel `k`, or None if the driver finds no image for this GPU."""
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        status = self.cuda.cuModuleLoadData(ctypes.byref(module), image)
        if status == NO_BINARY_FOR_GPU:
            return None
        if status:
            raise RuntimeError(f"cuModuleLoadData failed with {status}")
        self.call("cuModuleGetFunction", ctypes.byref(function), module, b"k")
        return function

    def answer(self, image: bytes) -> int | str | None:
        """The word that the kernel stores, or what went wrong."""
        try:
            function, result = self.load(image), ctypes.c_uint32()
            if function is None:
                return None
            parameters = (ctypes.c_void_p * 1)(ctypes.addressof(self.word))
            self.call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
            self.call("cuMemcpyDtoH_v2", ctypes.byref(result), self.word, ctypes.c_size_t(4))
            return result.value
        except RuntimeError as error:
            return str(error)

    def blocks(self, image: bytes, threads: int) -> int:
        count, name = ctypes.c_int(), "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        self.call(name, ctypes.byref(count), self.load(image), threads, ctypes.c_size_t(0))
        return count.value


class Trial:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.warpsmith, self.ptxas = str(options.warpsmith.resolve()), options.ptxas
        self.folder, self.gpu = folder, Gpu()
        self.passed = self.failed = 0

    def run(self, *command: str) -> bytes:
        return subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE).stdout

    def expect(self, what: str, driver: object, ours: object) -> None:
        self.passed += driver == ours
        if driver != ours:
            self.failed += 1
            print(f"{what}: the driver gives {driver}, and warpsmith {ours}")

    def build(self, name: str, target: str, body: str) -> str:
        (self.folder / f"{name}.ptx").write_text(kernel(target, body))
        if target in PTX:
            return f"{name}.ptx"
        tool = [self.warpsmith, "ptxas"] if target.startswith("sm_90") else [self.ptxas]
        self.run(*tool, f"-arch={target}", f"{name}.ptx", "-o", f"{name}.cubin")
        return f"{name}.cubin"

    def tagged(self, target: str, tag: int) -> str:
        # Repeated statements give the compressors something to gain.
        return self.build(f"{target}-{tag}", target, f"st.global.u32 [%a], {tag};\n" * 8)

    def bundle(self, *arguments: str) -> bytes:
        self.run(self.warpsmith, "fatbinary", "--create=k.fatbin", *arguments)
        return (self.folder / "k.fatbin").read_bytes()

    def images(self, name: str, *options: str) -> Any:
        report = self.run(self.warpsmith, "inspect", name, "--json", "--gpu=sm_90", *options)
        return json.loads(report)["modules"][0]["images"]

    def compression(self) -> None:
        for target, (mode, method) in itertools.product(["sm_90", "compute_90"], MODES.items()):
            fatbin = self.bundle(
                "--compress-all", f"--compress-mode={mode}", self.tagged(target, 7)
            )
            stored = self.images("k.fatbin")[0]["compression"]
            self.expect(f"{target} in mode {mode}", (self.gpu.answer(fatbin), method), (7, stored))

    def choices(self) -> str:
        files = {(it, place): self.tagged(it, place) for it in CUBINS + PTX for place in (1, 2)}
        lines = []
        for pair in itertools.product(CUBINS + PTX, repeat=2):
            taken = self.gpu.answer(self.bundle(files[pair[0], 1], files[pair[1], 2]))
            verdicts = [image["verdict"] for image in self.images("k.fatbin")]
            predicted = verdicts.index("taken") + 1 if "taken" in verdicts else None
            self.expect(" then ".join(pair), taken, predicted)
            lines.append(f"{pair[0]} {pair[1]} {taken or 'none'}\n")
        return "".join(lines)

    def occupancy(self) -> None:
        for words, shared, barrier in [
            (1, 4, 0),
            (50, 4, 0),
            (150, 4, 0),
            (1, 40000, 0),
            (1, 4, 15),
        ]:
            loads = "".join(f"ld.volatile.global.u32 %r{i}, [%a];\n" for i in range(words))
            stores = "".join(f"st.volatile.shared.u32 [s], %r{i};\n" for i in range(words))
            body = f".shared .align 4 .b8 s[{shared}];\n{loads}bar.sync {barrier};\n{stores}"
            cubin = self.build("occupancy", "sm_90", body)
            for threads in (32, 96, 256, 1024):
                code = self.images(cubin, f"--block={threads}")[0]["kernels"][0]["code"]
                driver = self.gpu.blocks((self.folder / cubin).read_bytes(), threads)
                self.expect(f"blocks of {threads} for {code}", driver, code["occupancy"]["blocks"])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--warpsmith", type=Path, required=True)
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--record", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(options, Path(folder))
        trial.compression()
        choices = trial.choices()
        if options.record:
            options.record.write_text(RECORD_HEADER + choices)
        trial.occupancy()
    print(f"{trial.passed} passed, {trial.failed} failed")
    return int(trial.failed > 0)


if __name__ == "__main__":
    sys.exit(main())
