"""Loads warpsmith's library in nvJitLink's place, once a program imports numba-cuda.

`warpsmith exec` puts this file on PYTHONPATH. Other programs keep NVIDIA's library, since cuFFT and
cuSPARSE give it LTO IR.
"""

import os
import sys
from importlib import machinery, util

HERE = os.path.dirname(os.path.abspath(__file__))


class Watcher:
    """Sees each import, and leaves the finding of it to others."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "numba.cuda":
            import ctypes

            os.environ.setdefault("WARPSMITH_JIT_WITHOUT_LTO", "1")
            ctypes.CDLL(os.path.join(HERE, "libwarpsmith_jit.so"), ctypes.RTLD_GLOBAL)


def run_hidden_namesake() -> None:
    """Python imports only the first sitecustomize on its path."""
    folders = [os.path.abspath(folder) for folder in sys.path]
    later = [folder for folder in folders[folders.index(HERE) :] if folder != HERE]
    spec = machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        spec.loader.exec_module(util.module_from_spec(spec))


sys.meta_path.insert(0, Watcher())
run_hidden_namesake()
