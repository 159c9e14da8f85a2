#!/usr/bin/env python3
"""Asks the driver on a Hopper GPU where its JIT options apply, and which images it takes.

    probe_driver.py --warpsmith target/release/warpsmith [PROBE...]

docs/linking.md has the answers. Only `objects` can fail: the driver's linker must take ours. Each
probe runs in a process of its own. It needs cc and ar.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from run_fatbins import Gpu, kernel

OBJECTS = Path(__file__).resolve().parent.parent / "objects"
# Values of CUjit_option, CUjitInputType and CUfunction_attribute.
CAP, WALL_TIME, INFO, INFO_BYTES, ERRORS, ERROR_BYTES = 0, 2, 3, 4, 5, 6
LEVEL, FROM_CONTEXT, TARGET, FALLBACK, VERBOSE = 7, 8, 9, 10, 12
CUBIN, PTX, FATBIN, OBJECT, LIBRARY = range(5)
REGISTERS = 4
SM_90A = 0x10000 + 90
LOG_BYTES = 4096

Options = dict[int, int]
Input = tuple[int, bytes, Options]


def arrays(options: Options) -> tuple[int, Any, Any]:
    count = len(options)
    return count, (ctypes.c_int * count)(*options), (ctypes.c_size_t * count)(*options.values())


def tag(number: int) -> str:
    return f"st.global.u32 [%a], {number};\n"


def greedy(name: str = "k") -> bytes:
    loads = [f"ld.volatile.global.u32 %r{i}, [%a];\n" for i in range(100)]
    stores = [f"st.volatile.global.u32 [%a], %r{i};\n" for i in range(100)]
    return kernel("sm_90", "".join(loads + stores)).replace(" k(", f" {name}(").encode() + b"\0"


class Probe:
    def __init__(self, warpsmith: str, folder: Path) -> None:
        self.warpsmith, self.folder, self.gpu = warpsmith, folder, Gpu()
        self.failed = False

    def make(self, *arguments: str) -> bytes:
        subprocess.run([self.warpsmith, *arguments], cwd=self.folder, check=True)
        return (self.folder / "made").read_bytes()

    def assemble(self, text: str, *options: str) -> bytes:
        (self.folder / "in.ptx").write_text(text)
        return self.make("ptxas", *options, "in.ptx", "-o", "made")

    def bundle(self, images: list[bytes], *options: str) -> bytes:
        names = [f"{at}.{'cubin' if it[0] == 0x7F else 'ptx'}" for at, it in enumerate(images)]
        for name, image in zip(names, images, strict=True):
            (self.folder / name).write_bytes(image)
        return self.make("fatbinary", "--create=made", *options, *names)

    def tagged(self, targets: list[str], *options: str) -> bytes:
        """A fatbin whose images each store their place in `targets`, from 1."""
        texts = [kernel(target, tag(number)) for number, target in enumerate(targets, 1)]
        images = [
            self.assemble(text, f"-arch={target}", *options) if target[0] == "s" else text.encode()
            for text, target in zip(texts, targets, strict=True)
        ]
        return self.bundle(images)

    def host_object(self, name: str, image: bytes, is_relocatable: bool = True) -> bytes:
        """As nvcc would make it."""
        self.bundle([image])
        section = "__nv_relfatbin" if is_relocatable else ".nv_fatbin"
        (self.folder / f"{name}.s").write_text(
            f'.section __nv_module_id, "a"\n.asciz "_{name}"\n'
            f'.section {section}, "a"\n.balign 8\ndata: .incbin "made"\n'
            '.section .nvFatBinSegment, "aw"\n.long 0x466243b1, 1\n.quad data, 0\n'
        )
        subprocess.run(["cc", "-c", f"{name}.s"], cwd=self.folder, check=True)
        return (self.folder / f"{name}.o").read_bytes()

    def archive(self, *members: str) -> bytes:
        subprocess.run(["ar", "rc", "all.a", *members], cwd=self.folder, check=True)
        return (self.folder / "all.a").read_bytes()

    def load(self, image: bytes, options: Options) -> ctypes.c_void_p:
        module = ctypes.c_void_p()
        self.gpu.call("cuModuleLoadDataEx", ctypes.byref(module), image, *arrays(options))
        return module

    def link(self, inputs: list[Input], options: Options) -> ctypes.c_void_p:
        state, start, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
        log = ctypes.create_string_buffer(LOG_BYTES)
        settings = arrays(options | {ERRORS: ctypes.addressof(log), ERROR_BYTES: LOG_BYTES})
        self.gpu.call("cuLinkCreate_v2", *settings, ctypes.byref(state))
        try:
            for kind, data, own in inputs:
                length = ctypes.c_size_t(len(data))
                self.gpu.call("cuLinkAddData_v2", state, kind, data, length, b"in", *arrays(own))
            self.gpu.call("cuLinkComplete", state, ctypes.byref(start), ctypes.byref(size))
            return self.load(ctypes.string_at(start, size.value), {})
        except RuntimeError as error:
            raise RuntimeError(f"{error} {log.value.decode()[:80]!r}") from None
        finally:
            self.gpu.cuda.cuLinkDestroy(state)

    def function(self, module: ctypes.c_void_p, name: str = "k") -> ctypes.c_void_p:
        function = ctypes.c_void_p()
        self.gpu.call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
        return function

    def registers(self, module: ctypes.c_void_p, name: str = "k") -> int:
        count, function = ctypes.c_int(), self.function(module, name)
        self.gpu.call("cuFuncGetAttribute", ctypes.byref(count), REGISTERS, function)
        return count.value

    def stored(self, module: ctypes.c_void_p, threads: int = 1, count: int = 1) -> list[int]:
        out, words = ctypes.c_void_p(), (ctypes.c_uint32 * count)()
        self.gpu.call("cuMemAlloc_v2", ctypes.byref(out), ctypes.c_size_t(1024))
        shape, arguments = (1, 1, 1, threads, 1, 1), (ctypes.c_void_p * 1)(ctypes.addressof(out))
        self.gpu.call("cuLaunchKernel", self.function(module), *shape, 1024, None, arguments, None)
        self.gpu.call("cuMemcpyDtoH_v2", words, out, ctypes.c_size_t(4 * count))
        return list(words)

    def say(self, question: str, answer: Callable[..., object], *arguments: object) -> None:
        try:
            print(f"{question}: {answer(*arguments)}", flush=True)
        except RuntimeError as error:
            print(f"{question}: {error}", flush=True)

    def loaded_image(self, image: bytes, options: Options) -> list[int]:
        return self.stored(self.load(image, options))

    def linked_image(self, added: Input, options: Options) -> list[int]:
        return self.stored(self.link([added], options))

    def objects(self) -> None:
        main, library = ((OBJECTS / f"{name}.ptx").read_text() for name in ("main", "library"))
        stated = main.split("writes u32:")[1].split(".version")[0].replace("//", "")
        wanted = [int(word) for word in stated.split()]
        first, second = (self.assemble(text, "-c", "-arch=sm_90") for text in (main, library))
        kinds = {
            "a cubin": (CUBIN, second),
            "PTX": (PTX, library.encode() + b"\0"),
            "a fatbin": (FATBIN, self.bundle([second])),
            "a host object": (OBJECT, self.host_object("library", second)),
            "an archive": (LIBRARY, self.archive("library.o")),
        }
        for name, (kind, data) in kinds.items():
            got: object
            try:
                got = self.stored(self.link([(CUBIN, first, {}), (kind, data, {})], {}), 4, 32)
            except RuntimeError as error:
                got = error
            self.failed |= got != wanted
            verdict = "PASS" if got == wanted else f"FAIL ({got})"
            print(f"{verdict} cuLinkAddData takes our object with {name}", flush=True)

    def caps(self) -> None:
        plain, capped = (
            self.bundle([greedy()]),
            self.bundle([greedy()], "--cmdline=-maxrregcount=48"),
        )

        def loaded(image: bytes, options: Options) -> int:
            return self.registers(self.load(image, options))

        def linked(image: bytes, own: Options, options: Options) -> list[int]:
            module = self.link([(FATBIN, image, own), (PTX, greedy("next"), {})], options)
            return [self.registers(module), self.registers(module, "next")]

        self.say("registers, load with no cap", loaded, plain, {})
        self.say("registers, load with 32", loaded, plain, {CAP: 32})
        self.say("registers, load, stored 48", loaded, capped, {})
        self.say("registers, load with 32, stored 48", loaded, capped, {CAP: 32})
        self.say("registers, load with 64, stored 48", loaded, capped, {CAP: 64})
        self.say("registers of two inputs, link 32", linked, plain, {}, {CAP: 32})
        self.say("... link 32, first input 64", linked, plain, {CAP: 64}, {CAP: 32})
        self.say("... first stored 48", linked, capped, {}, {})
        self.say("... link 32, first stored 48", linked, capped, {}, {CAP: 32})
        self.say("... first input 64, stored 48", linked, capped, {CAP: 64}, {})

    def scopes(self) -> None:
        text, log = kernel("sm_90", tag(1)).encode() + b"\0", ctypes.create_string_buffer(LOG_BYTES)
        address = ctypes.addressof(log)
        choices = {
            "wall time": {WALL_TIME: 0},
            "info log": {INFO: address, INFO_BYTES: LOG_BYTES},
            "error log": {ERRORS: address, ERROR_BYTES: LOG_BYTES},
            "target": {TARGET: 90},
            "target from context": {FROM_CONTEXT: 0},
            "fallback": {FALLBACK: 0},
            "level": {LEVEL: 1},
            "verbose": {VERBOSE: 1},
        }
        for name, options in choices.items():
            self.say(f"{name} at load", self.loaded_image, text, options)
            self.say(f"{name} at link", self.linked_image, (PTX, text, {}), options)
            self.say(f"{name} at add", self.linked_image, (PTX, text, options), {})
        self.say("PTX 9.9 at load", self.loaded_image, text.replace(b"8.8", b"9.9"), {})

    def images(self) -> None:
        for targets in (["sm_90", "sm_90a"], ["compute_80", "compute_90"], ["sm_90", "compute_90"]):
            whole, part = self.tagged(targets), self.tagged(targets, "-c")
            steering: list[tuple[str, Options]] = [
                ("nothing", {}),
                ("target 80", {TARGET: 80}),
                ("target 90", {TARGET: 90}),
                ("target 90a", {TARGET: SM_90A}),
                ("prefer PTX", {FALLBACK: 0}),
            ]
            for name, options in steering:
                self.say(
                    f"{'+'.join(targets)}, load with {name}", self.loaded_image, whole, options
                )
                self.say("  link", self.linked_image, (FATBIN, part, {}), options)

    def members(self) -> None:
        text = kernel("sm_90", tag(1))
        whole, part = self.assemble(text, "-arch=sm_90"), self.assemble(text, "-c", "-arch=sm_90")
        self.say("a finished cubin in a link", self.linked_image, (CUBIN, whole, {}), {})
        finished = self.host_object("whole", whole, is_relocatable=False)
        self.say("a finished host object in a link", self.linked_image, (OBJECT, finished, {}), {})
        self.host_object("unnamed", part)
        other = kernel("sm_90", "").replace(" k(", " other(").encode() + b"\0"
        inputs: list[Input] = [(PTX, other, {}), (LIBRARY, self.archive("unnamed.o"), {})]
        self.say("a member that nothing names", lambda: self.stored(self.link(inputs, {})))
        self.say("an object at load", self.loaded_image, part, {})


PROBES = ["objects", "caps", "scopes", "images", "members"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warpsmith", type=Path, required=True)
    parser.add_argument("probes", nargs="*", default=PROBES)
    options = parser.parse_args()
    warpsmith = str(options.warpsmith.resolve())
    if len(options.probes) == 1:
        os.environ["CUDA_CACHE_DISABLE"] = "1"
        with tempfile.TemporaryDirectory() as folder:
            probe = Probe(warpsmith, Path(folder))
            getattr(probe, options.probes[0])()
        return int(probe.failed)

    def apart(name: str) -> subprocess.CompletedProcess[str]:
        command = ["timeout", "60", sys.executable, __file__, f"--warpsmith={warpsmith}", name]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(apart, options.probes))
    for name, run in zip(options.probes, runs, strict=True):
        print(f"== {name} (status {run.returncode})\n{run.stdout}{run.stderr[-600:]}", end="")
    return int(any(run.returncode for run in runs))


if __name__ == "__main__":
    sys.exit(main())
