#!/usr/bin/env python3
"""Assembles kernels at several settings, and checks their results on a GPU.

    run_fuzz.py --ptxas "warpsmith ptxas" FOLDER...

Each kernel states its launch and its result in a header, as the files in tests/kernels and the
failures of `xtask fuzz` do. The exit status is 1 if any is refused, faults, hangs or is wrong.
"""

import argparse
import ctypes
import multiprocessing
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SETTINGS = ["-O0", "-O3", *(f"-O3 -maxrregcount={cap}" for cap in (64, 32, 24))]
BUFFER_WORDS = 256
DYNAMIC_SHARED_BYTES = 1024
ASSEMBLE_SECONDS = 60
START_SECONDS = 120
RUN_SECONDS = 10
NUMBER = r"(?:0x[0-9a-fA-F]+|\d+)"
HEADER = re.compile(
    r"k<<<1,(\d+)>>>\(out\)(?: given u32:([^;]*);)? writes u32:"
    rf"((?: +{NUMBER}\b)*(?:\n//(?: +{NUMBER})+$)*)",
    re.MULTILINE,
)

Words = NDArray[np.uint32]


@dataclass(frozen=True)
class Launch:
    threads: int
    given: Words
    wanted: Words


class Failure(Exception):
    """Its arguments are a one-word verdict and the details."""


def read_launch(path: Path) -> Launch:
    def words(text: str | None) -> Words:
        return np.array([int(word, 0) for word in re.findall(NUMBER, text or "")], np.uint32)

    header = HEADER.search(path.read_text())
    if header is None or not header[3]:
        raise Failure("unreadable", "no header states a launch and a result")
    return Launch(int(header[1]), words(header[2]), words(header[3]))


def serve(pipe: Connection) -> None:
    """Answers each cubin and launch with the buffer. A fault spoils the context, so it ends this."""

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            text = ctypes.c_char_p()
            cuda.cuGetErrorName(status, ctypes.byref(text))
            raise OSError(f"{name}: {(text.value or b'unknown error').decode()}")

    context, module, kernel, address = (ctypes.c_void_p() for _ in range(4))
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        call("cuCtxSetCurrent", context)
        pipe.send(None)
        while True:
            cubin, launch = pipe.recv()
            buffer = np.zeros(max(BUFFER_WORDS, launch.given.size, launch.wanted.size), np.uint32)
            buffer[: launch.given.size] = launch.given
            host, size = ctypes.c_void_p(buffer.ctypes.data), ctypes.c_size_t(buffer.nbytes)
            call("cuModuleLoadData", ctypes.byref(module), cubin)
            call("cuModuleGetFunction", ctypes.byref(kernel), module, b"k")
            call("cuMemAlloc_v2", ctypes.byref(address), size)
            call("cuMemcpyHtoD_v2", address, host, size)
            parameters = (ctypes.c_void_p * 1)(ctypes.addressof(address))
            shape = (1, 1, 1, launch.threads, 1, 1)
            call("cuLaunchKernel", kernel, *shape, DYNAMIC_SHARED_BYTES, None, parameters, None)
            call("cuMemcpyDtoH_v2", host, address, size)
            call("cuMemFree_v2", address)
            call("cuModuleUnload", module)
            pipe.send(buffer)
    except EOFError:
        return
    except OSError as error:
        pipe.send(str(error))


class Gpu:
    """Runs one kernel at a time in a child process, which is replaced after a fault or a hang."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.start()

    def start(self) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pipe, theirs = spawn.Pipe()
        self.child = spawn.Process(target=serve, args=(theirs,), daemon=True)
        self.child.start()
        theirs.close()
        complaint = self.pipe.recv() if self.pipe.poll(START_SECONDS) else "the driver hangs"
        if complaint is not None:
            sys.exit(f"error: cannot use the GPU: {complaint}")

    def run(self, cubin: bytes, launch: Launch) -> Words:
        with self.lock:
            try:
                self.pipe.send((cubin, launch))
                reply = self.pipe.recv() if self.pipe.poll(RUN_SECONDS) else None
            except (EOFError, OSError):
                reply = "the process that holds the GPU died"
            if isinstance(reply, np.ndarray):
                return reply
            self.child.kill()
            self.child.join()
            self.start()
        raise Failure("fault", reply) if reply else Failure("hang", f"over {RUN_SECONDS} s")


def assemble(command: list[str], path: Path, scratch: Path) -> bytes:
    cubin = scratch / f"{threading.get_ident()}.cubin"
    arguments = [*command, "-arch=sm_90", str(path), "-o", str(cubin)]
    try:
        done = subprocess.run(
            arguments, capture_output=True, text=True, timeout=ASSEMBLE_SECONDS, check=False
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise Failure("refused", str(error)) from error
    if done.returncode:
        raise Failure("refused", " ".join(done.stderr.splitlines()[:2]))
    return cubin.read_bytes()


def compare(got: Words, wanted: Words) -> None:
    wrong = np.flatnonzero(got[: wanted.size] != wanted)
    if wrong.size:
        at = wrong[0]
        raise Failure("wrong", f"{wrong.size} words; [{at}] is {got[at]:#x}, not {wanted[at]:#x}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", nargs="+", type=Path, help="folders of kernels")
    parser.add_argument("--ptxas", required=True, help="the assembler, with any arguments")
    parser.add_argument("--setting", action="append", help=f"in place of {SETTINGS}")
    parser.add_argument("--failures", type=Path, help="a folder to copy failing kernels to")
    options = parser.parse_args()
    options.files = sorted(path for folder in options.folders for path in folder.glob("*.ptx"))
    if not options.files:
        parser.error("there are no kernels: give folders of .ptx files")
    return options


def check_file(path: Path, options: argparse.Namespace, gpu: Gpu, scratch: Path) -> str:
    """Returns the verdict of the first setting that fails, or "passed"."""
    for setting in options.setting or SETTINGS:
        try:
            launch = read_launch(path)
            cubin = assemble(shlex.split(f"{options.ptxas} {setting}"), path, scratch)
            compare(gpu.run(cubin, launch), launch.wanted)
        except Failure as failure:
            verdict, detail = failure.args
            print(f"{path.name} at {setting}: {verdict}: {detail}", flush=True)
            if options.failures:
                options.failures.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, options.failures)
            return str(verdict)
    return "passed"


def main() -> int:
    options, gpu = parse_arguments(), Gpu()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        check = partial(check_file, options=options, gpu=gpu, scratch=Path(folder))
        verdicts = Counter(pool.map(check, options.files))
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return int(verdicts["passed"] != verdicts.total())


if __name__ == "__main__":
    sys.exit(main())
