#!/usr/bin/env python3
"""Runs numba-cuda's own tests with NVIDIA's nvJitLink and with ours, on a Hopper GPU.

    run_numba.py --warpsmith target/release/warpsmith [MODULE...]

libwarpsmith_jit.so must lie beside the command. numba-cuda 0.30 needs numpy below 2.5, and its
tests need pytest, filecheck and cffi. The exit status is 1 unless each test that passes with
NVIDIA's library passes with ours, or skips itself for want of LTO, and ours did the compiling.
"""

import argparse
import importlib
import io
import json
import re
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The slowest come first.
MODULES = ["print", "intrinsics", "atomics", "math", "device_func", "sm", "warp_ops", "recursion"]
PASSED = "passed"
# What the tests that need LTO give as their reason.
NEEDS_LTO = "skipped: Numbast generated bindings"


def tests_of(suite: unittest.TestSuite) -> list[str]:
    parts = (tests_of(it) if isinstance(it, unittest.TestSuite) else [it.id()] for it in suite)
    return [name for part in parts for name in part]


def run_here(module: str, record: Path) -> None:
    """Writes the outcome of each test."""
    tests = importlib.import_module(f"numba.cuda.tests.cudapy.test_{module}")
    suite = unittest.defaultTestLoader.loadTestsFromModule(tests)
    outcomes = dict.fromkeys(tests_of(suite), PASSED)
    result = unittest.TextTestRunner(stream=io.StringIO()).run(suite)
    skips = [(test, f"skipped: {why}") for test, why in result.skipped]
    expected = [(test, "skipped: an expected failure") for test, _ in result.expectedFailures]
    for test, text in skips + expected + result.failures + result.errors:
        outcomes[getattr(test, "test_case", test).id()] = text
    record.write_text(json.dumps(outcomes))


def run_apart(prefix: list[str], module: str, seconds: int) -> tuple[dict[str, str], str]:
    """The outcomes, and what the process printed."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "outcomes.json")
        script = ["timeout", str(seconds), sys.executable, __file__, f"--record={record}", module]
        ended = subprocess.run(prefix + script, capture_output=True, text=True, check=False)
        outcomes: dict[str, str] = json.loads(record.read_text()) if record.exists() else {}
        return outcomes, f"{ended.stderr}status {ended.returncode}"


def judge(
    module: str, theirs: tuple[dict[str, str], str], ours: tuple[dict[str, str], str]
) -> bool:
    wanted = [name for name, outcome in theirs[0].items() if outcome == PASSED]
    outcomes = {name: ours[0].get(name, "it did not run") for name in wanted}
    counts = Counter(outcomes.values())
    wrong = {name: text for name, text in outcomes.items() if text not in (PASSED, NEEDS_LTO)}
    summary = re.search(r"warpsmith: (compiled [1-9].*)", ours[1])
    is_right = bool(wanted and summary and not wrong)
    print(
        f"{'PASS' if is_right else 'FAIL'} test_{module}: NVIDIA's passes {len(wanted)} of"
        f" {len(theirs[0])}; of those ours passes {counts[PASSED]}, and {counts[NEEDS_LTO]} need"
        f" LTO; {summary[1] if summary else 'it compiled nothing'}"
    )
    for name, text in list(wrong.items())[:3]:
        print(f"  {name}: {text[-500:]}")
    if not is_right:
        others = [text for text in theirs[0].values() if text.startswith("Traceback")]
        print(f"  ours: {ours[1][-500:]}\n  NVIDIA's: {(others or [theirs[1]])[0][-500:]}")
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warpsmith", default="warpsmith")
    parser.add_argument("--jobs", type=int, default=6)
    parser.add_argument("--seconds", type=int, default=300, help="the limit for each module")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("modules", nargs="*", default=MODULES)
    options = parser.parse_args()
    if options.record:
        run_here(options.modules[0], options.record)
        return 0
    prefixes: list[list[str]] = [[], [options.warpsmith, "exec", "--"]]
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = {
            module: [pool.submit(run_apart, prefix, module, options.seconds) for prefix in prefixes]
            for module in options.modules
        }
        verdicts = [
            judge(name, theirs.result(), ours.result()) for name, (theirs, ours) in runs.items()
        ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
