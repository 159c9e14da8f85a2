#!/usr/bin/env python3
"""Sums the time of the Triton kernels in a warm training step, by PyTorch's profiler.

    TRITON_PTXAS_PATH=PTXAS TORCHINDUCTOR_CACHE_DIR=$(mktemp -d) triton_time.py MODELS.py NAME

NAME is a function in MODELS.py that gives a model, and a function that computes its loss.
"""

import importlib
import runpy
import sys
import time

WARM_UP_STEPS = 5
TIMED_STEPS = 15


def main(models: str, name: str) -> None:
    # PyTorch is only on machines with a GPU, so the type checker cannot be shown it.
    torch = importlib.import_module("torch")
    torch.manual_seed(0)
    model, loss = runpy.run_path(models)[name]()
    compiled_loss = torch.compile(loss)

    def step() -> None:
        model.zero_grad()
        compiled_loss().backward()
        torch.cuda.synchronize()

    start = time.monotonic()
    step()
    first = time.monotonic() - start
    for _ in range(WARM_UP_STEPS):
        step()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(TIMED_STEPS):
            step()
    kernels = [event for event in profile.events() if event.name.startswith("triton")]
    mean = sum(kernel.device_time for kernel in kernels) / TIMED_STEPS
    print(f"{name}: first step {first:.1f} s, Triton's kernels in a warm step {mean:.0f} µs")


if __name__ == "__main__":
    main(*sys.argv[1:])
