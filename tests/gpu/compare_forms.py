#!/usr/bin/env python3
"""Runs arithmetic PTX forms on a GPU as two assemblers compile them, and compares the bits.

    compare_forms.py --ptxas "warpsmith ptxas" --reference ptxas [--only REGEX] [--no-gpu]

The exit status is 1 if the candidate refuses a form, faults, or gives another result. Results that
are NaN on both sides and differ only in payload, which PTX leaves open, are listed but pass.
"""

import argparse
import ctypes
import multiprocessing
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection, wait
from pathlib import Path

import numpy as np
from forms import Form, all_forms, width
from operands import FORMATS, Generator, Words, hard_operands

HEADER = ".version 8.7\n.target sm_90\n.address_size 64\n"
FORMS_PER_MODULE = 48
BLOCK = 256
OPERANDS = 1 << 20
HARD_OPERANDS = 1 << 22
CAPACITY = 1 << 24
TIMEOUT_SECONDS = 60
CORRECTLY_ROUNDED = re.compile(r"(div|rcp|sqrt)\.r[nzmp](?:\.ftz)?\.(f32|f64)")
FAILURES = ("refused", "fault", "mismatch")

# Sets a flag if two arrays of words differ, so that equal results need not leave the GPU.
DIFFER = """.visible .entry differ(.param .u64 flag, .param .u64 left, .param .u64 right) {
  .reg .b64 %at, %a, %b; .reg .b32 %i, %t; .reg .pred %p;
  mov.u32 %i, %ctaid.x; mov.u32 %t, %tid.x; mad.lo.u32 %i, %i, 256, %t; mul.wide.u32 %at, %i, 8;
  ld.param.u64 %a, [left]; add.u64 %a, %a, %at; ld.global.u64 %a, [%a];
  ld.param.u64 %b, [right]; add.u64 %b, %b, %at; ld.global.u64 %b, [%b];
  setp.ne.u64 %p, %a, %b; ld.param.u64 %a, [flag]; @%p st.global.u64 [%a], 1; ret;
}"""


@dataclass(frozen=True)
class Case:
    form: Form
    kernel: str
    reference: Path
    candidate: Path


@dataclass(frozen=True)
class Outcome:
    form: Form
    verdict: str
    detail: str = ""


def run_assembler(command: str, kernels: list[str], stem: Path) -> str | None:
    """Writes the cubin beside `stem`, or returns the complaint."""
    source = stem.with_suffix(".ptx")
    source.write_text(HEADER + "\n".join(kernels) + "\n")
    arguments = [*shlex.split(command), "-arch=sm_90", str(source), "-o", f"{stem}.cubin"]
    try:
        done = subprocess.run(
            arguments, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return "the assembler hangs"
    return (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else None


def assemble(
    command: str, kernels: dict[str, str], stem: Path
) -> tuple[dict[str, Path], dict[str, str]]:
    """The cubin of each kernel that assembles, and the complaint about each of the others."""
    remaining = dict(kernels)
    refused: dict[str, str] = {}
    while remaining:
        complaint = run_assembler(command, list(remaining.values()), stem)
        if complaint is None:
            return dict.fromkeys(remaining, stem.with_suffix(".cubin")), refused
        names = dict(enumerate(remaining, start=HEADER.count("\n") + 1))
        errors = re.findall(r"line (\d+); (?:error|fatal)\s*: (.*)", complaint)
        blamed = {names[int(line)]: text for line, text in errors if int(line) in names}
        if not blamed and len(remaining) == 1:
            blamed = dict.fromkeys(remaining, " ".join(complaint.splitlines()[:2])[:200])
        if not blamed:
            break
        refused |= blamed
        remaining = {name: text for name, text in remaining.items() if name not in blamed}
    # No line was named, so halve the search.
    cubins: dict[str, Path] = {}
    items = list(remaining.items())
    for tag, half in (("a", items[: len(items) // 2]), ("b", items[len(items) // 2 :])):
        if half:
            more_cubins, more_refused = assemble(command, dict(half), Path(f"{stem}{tag}"))
            cubins |= more_cubins
            refused |= more_refused
    return cubins, refused


def assemble_all(
    forms: list[Form], reference: str, candidate: str, folder: Path
) -> tuple[list[Case], list[Outcome]]:
    def build(start: int) -> list[Case | Outcome]:
        batch = {f"k{i}": form for i, form in enumerate(forms[start : start + FORMS_PER_MODULE])}
        kernels = {name: form.kernel(name) for name, form in batch.items()}
        theirs, _ = assemble(reference, kernels, folder / f"reference{start}")
        legal = {name: kernels[name] for name in theirs}
        ours, refused = assemble(candidate, legal, folder / f"candidate{start}")
        return [
            *(Case(batch[name], name, theirs[name], cubin) for name, cubin in ours.items()),
            *(Outcome(batch[name], "refused", why) for name, why in refused.items()),
        ]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        batches = pool.map(build, range(0, len(forms), FORMS_PER_MODULE))
        built = [item for batch in batches for item in batch]
    return [x for x in built if isinstance(x, Case)], [x for x in built if isinstance(x, Outcome)]


class DriverError(Exception):
    """A failed driver call, after which the context may be unusable."""


class Gpu:
    """The first device, through the driver API."""

    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.modules: dict[Path, ctypes.c_void_p] = {}
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, function: str, *arguments: object) -> None:
        status = getattr(self.driver, function)(*arguments)
        if status:
            name = ctypes.c_char_p()
            self.driver.cuGetErrorName(status, ctypes.byref(name))
            raise DriverError(f"{function}: {(name.value or b'error').decode()} ({status})")

    def allocate(self, words: int) -> ctypes.c_uint64:
        pointer = ctypes.c_uint64()
        self.call("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(8 * words))
        return pointer

    def clear(self, pointer: ctypes.c_uint64, words: int) -> None:
        self.call("cuMemsetD8_v2", pointer, 0, ctypes.c_size_t(8 * words))

    def upload(self, words: Words) -> ctypes.c_uint64:
        pointer = self.allocate(len(words))
        host = ctypes.c_void_p(words.ctypes.data)
        self.call("cuMemcpyHtoD_v2", pointer, host, ctypes.c_size_t(words.nbytes))
        return pointer

    def download(self, pointer: ctypes.c_uint64, count: int) -> Words:
        words = np.empty(count, np.uint64)
        host = ctypes.c_void_p(words.ctypes.data)
        self.call("cuMemcpyDtoH_v2", host, pointer, ctypes.c_size_t(words.nbytes))
        return words

    def launch(self, cubin: Path, name: str, threads: int, values: list[ctypes.c_uint64]) -> None:
        if cubin not in self.modules:
            module = ctypes.c_void_p()
            self.call("cuModuleLoadData", ctypes.byref(module), cubin.read_bytes())
            self.modules[cubin] = module
        kernel = ctypes.c_void_p()
        self.call("cuModuleGetFunction", ctypes.byref(kernel), self.modules[cubin], name.encode())
        parameters = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (threads // BLOCK, 1, 1, BLOCK, 1, 1)
        self.call("cuLaunchKernel", kernel, *shape, 0, None, parameters, None)


@cache
def ordinary_operands(kind: str, position: int) -> Words:
    return Generator(OPERANDS, seed=position).of_kind(kind)


@cache
def rounding_operands(operation: str, kind: str) -> list[Words]:
    return hard_operands(operation, kind, HARD_OPERANDS)


def operand_sets(form: Form) -> Iterator[list[Words]]:
    """Arrays that stay alive, so that each is made and uploaded once."""
    yield [ordinary_operands(kind, i) for i, kind in enumerate(form.loaded())]
    rounded = CORRECTLY_ROUNDED.fullmatch(form.mnemonic)
    if rounded and form.loaded() == form.sources:
        yield rounding_operands(rounded[1], rounded[2])


def without_payloads(words: Words, kind: str) -> Words:
    """The words with every NaN among them replaced by the same one."""
    lane = kind.removesuffix("x2")
    if lane not in FORMATS:
        return words
    exponent_bits, fraction_bits = FORMATS[lane]
    infinity = ((1 << exponent_bits) - 1) << fraction_bits
    ones = (1 << width(lane)) - 1
    for shift in range(0, width(kind), width(lane)):
        is_nan = words >> np.uint64(shift) & np.uint64(ones >> 1) > infinity
        words = np.where(is_nan, words | np.uint64(ones << shift), words)
    return words


class Comparer:
    """Runs both builds of a case."""

    def __init__(self, differ: Path) -> None:
        self.gpu = Gpu()
        self.differ = differ
        self.flag = self.gpu.allocate(1)
        self.outputs = [self.gpu.allocate(CAPACITY) for _ in range(2)]
        self.uploaded: dict[int, ctypes.c_uint64] = {}

    def differing_results(self, case: Case, operands: list[Words]) -> list[Words] | None:
        """The reference's and the candidate's results, unless they are the same."""
        count = len(operands[0])
        for words in operands:
            if id(words) not in self.uploaded:
                self.uploaded[id(words)] = self.gpu.upload(words)
        inputs = [self.uploaded[id(words)] for words in operands]
        inputs += [ctypes.c_uint64()] * (4 - len(inputs))
        for cubin, output in zip((case.reference, case.candidate), self.outputs, strict=True):
            self.gpu.clear(output, count)
            self.gpu.launch(cubin, case.kernel, count, [output, *inputs])
        self.gpu.clear(self.flag, 1)
        self.gpu.launch(self.differ, "differ", count, [self.flag, *self.outputs])
        if not self.gpu.download(self.flag, 1)[0]:
            return None
        return [self.gpu.download(output, count) for output in self.outputs]

    def compare(self, case: Case) -> Outcome:
        outcome = Outcome(case.form, "same")
        for operands in operand_sets(case.form):
            results = self.differing_results(case, operands)
            if results is None:
                continue
            want, got = results
            differing = np.flatnonzero(want != got)
            left, right = (without_payloads(x[differing], case.form.result) for x in results)
            wrong = differing[left != right]
            shown = wrong if len(wrong) else differing
            at = shown[0]
            sources = " ".join(f"{words[at]:#x}" for words in operands)
            detail = f"{len(shown)} of {len(want)}; {sources} gives {got[at]:#x}, not {want[at]:#x}"
            if len(wrong):
                return Outcome(case.form, "mismatch", detail)
            outcome = Outcome(case.form, "NaN payload", detail)
        return outcome


def worker(cases: list[Case], differ: Path, pipe: Connection) -> None:
    """Reports on each case in turn, up to the first fault, which ruins the context."""
    comparer = Comparer(differ)
    pipe.send(None)
    for case in cases:
        try:
            pipe.send(comparer.compare(case))
        except DriverError as error:
            pipe.send(Outcome(case.form, "fault", str(error)))
            return


def receive(pipe: Connection) -> Outcome | None:
    if not wait([pipe], TIMEOUT_SECONDS):
        raise EOFError
    outcome: Outcome | None = pipe.recv()
    return outcome


def run_all(cases: list[Case], differ: Path, max_faults: int) -> list[Outcome]:
    """Runs the cases in a worker process, which is replaced after each fault, crash or hang."""
    # Made here, the operands are inherited by every worker.
    with ThreadPoolExecutor() as pool:
        kinds = {(kind, i) for case in cases for i, kind in enumerate(case.form.loaded())}
        rounded = (CORRECTLY_ROUNDED.fullmatch(case.form.mnemonic) for case in cases)
        hard = pool.map(lambda x: rounding_operands(*x), {m.groups() for m in rounded if m})
        list(pool.map(lambda x: ordinary_operands(*x), kinds))
        list(hard)
    outcomes: list[Outcome] = []
    context = multiprocessing.get_context("fork")
    for _ in range(max_faults):
        pending = cases[len(outcomes) :]
        if not pending:
            break
        ours, theirs = context.Pipe(duplex=False)
        process = context.Process(target=worker, args=(pending, differ, theirs))
        process.start()
        theirs.close()
        try:
            receive(ours)
        except EOFError:
            process.kill()
            sys.exit("cannot use the GPU")
        for case in pending:
            try:
                outcome = receive(ours)
            except EOFError:
                outcome = None
            outcomes.append(outcome or Outcome(case.form, "fault", "the worker hung or crashed"))
            if outcomes[-1].verdict == "fault":
                break
        process.kill()
        process.join()
    return outcomes + [Outcome(case.form, "not run") for case in cases[len(outcomes) :]]


def report(outcomes: list[Outcome], limit: int) -> None:
    """Prints the first form of each verdict, operation and type, and counts those like it."""
    for verdict in ("NaN payload", *FAILURES):
        groups: dict[tuple[str, str], list[Outcome]] = {}
        for outcome in outcomes:
            if outcome.verdict == verdict:
                operation = outcome.form.mnemonic.partition(".")[0]
                groups.setdefault((operation, outcome.form.result), []).append(outcome)
        shown = list(groups.values())[: limit if verdict in FAILURES else limit // 4]
        for first, *rest in shown:
            more = f" (+{len(rest)} forms)" if rest else ""
            print(f"{verdict}: {first.form}{more}: {first.detail}")
        if len(groups) > len(shown):
            print(f"{verdict}: {len(groups) - len(shown)} more groups")
    verdicts = [outcome.verdict for outcome in outcomes]
    print(", ".join(f"{verdicts.count(v)} {v}" for v in sorted(set(verdicts))))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ptxas", required=True, help="the candidate's command")
    parser.add_argument("--reference", default="ptxas", help="NVIDIA's ptxas")
    parser.add_argument("--only", default="", help="try the forms that this expression matches")
    parser.add_argument("--no-gpu", action="store_true", help="only assemble")
    parser.add_argument("--limit", type=int, default=40, help="lines for each kind of failure")
    parser.add_argument("--max-faults", type=int, default=12, help="stop after so many faults")
    parser.add_argument("--log", type=Path, help="list every form that is not the same here")
    options = parser.parse_args()

    start = time.monotonic()
    forms = [form for form in all_forms() if re.search(options.only, str(form))]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if complaint := run_assembler(options.reference, [DIFFER], folder / "differ"):
            sys.exit(f"the reference does not work: {complaint}")
        cases, outcomes = assemble_all(forms, options.reference, options.ptxas, folder)
        legal = len(cases) + len(outcomes)
        print(f"{legal} of {len(forms)} forms are legal; {time.monotonic() - start:.0f} s so far")
        sys.stdout.flush()
        if options.no_gpu:
            outcomes += [Outcome(case.form, "assembled") for case in cases]
        else:
            outcomes += run_all(cases, folder / "differ.cubin", options.max_faults)
    report(outcomes, options.limit)
    if options.log:
        lines = (f"{o.verdict}: {o.form}: {o.detail}\n" for o in outcomes if o.detail)
        options.log.write_text("".join(lines))
    return int(not legal or any(outcome.verdict in FAILURES for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
