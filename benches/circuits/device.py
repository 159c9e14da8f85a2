"""The little of the CUDA driver that the benchmark needs."""

import ctypes
from ctypes import byref, c_float, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

CLOCK_KHZ, MULTIPROCESSORS, MOST_SHARED_BYTES = 13, 16, 97
FUNCTION_MOST_THREADS, FUNCTION_MOST_DYNAMIC_SHARED_BYTES = 0, 8

Argument = c_uint32 | c_uint64


class Device:
    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.get(c_void_p, "cuDevicePrimaryCtxRetain", 0))
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), 0)
        self.name = name.value.decode()
        self.events = [self.get(c_void_p, "cuEventCreate", 0) for _ in range(2)]

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise OSError(f"{name} failed with CUDA error {status}")

    def get(self, kind: Any, name: str, *arguments: Any) -> Any:
        """Calls a function whose first parameter receives its result."""
        result = kind()
        self.call(name, byref(result), *arguments)
        return result

    def attribute(self, number: int) -> int:
        return int(self.get(c_int, "cuDeviceGetAttribute", number, 0).value)

    def allocate(self, words: int) -> int:
        return int(self.get(c_uint64, "cuMemAlloc_v2", c_size_t(4 * words)).value)

    def free(self, address: int) -> None:
        self.call("cuMemFree_v2", c_uint64(address))

    def clear(self, address: int, words: int) -> None:
        self.call("cuMemsetD32_v2", c_uint64(address), 0, c_size_t(words))

    def write(self, address: int, words: NDArray[np.uint32]) -> None:
        source = c_void_p(words.ctypes.data)
        self.call("cuMemcpyHtoD_v2", c_uint64(address), source, c_size_t(words.nbytes))

    def read_word(self, address: int) -> int:
        return int(self.get(c_uint32, "cuMemcpyDtoH_v2", c_uint64(address), c_size_t(4)).value)

    def load(self, cubin: bytes) -> Any:
        return self.get(c_void_p, "cuModuleLoadData", cubin)

    def kernel(self, module: Any, name: str) -> Any:
        return self.get(c_void_p, "cuModuleGetFunction", module, name.encode())

    def most_threads(self, kernel: Any) -> int:
        return int(self.get(c_int, "cuFuncGetAttribute", FUNCTION_MOST_THREADS, kernel).value)

    def launch(
        self, kernel: Any, grid: int, block: int, shared: int, args: list[Argument]
    ) -> float:
        """Runs a kernel to its end, and gives the seconds that it took."""
        self.call("cuFuncSetAttribute", kernel, FUNCTION_MOST_DYNAMIC_SHARED_BYTES, shared)
        pointers = (c_void_p * len(args))(*map(ctypes.addressof, args))
        start, end = self.events
        self.call("cuEventRecord", start, None)
        self.call("cuLaunchKernel", kernel, grid, 1, 1, block, 1, 1, shared, None, pointers, None)
        self.call("cuEventRecord", end, None)
        self.call("cuEventSynchronize", end)
        return float(self.get(c_float, "cuEventElapsedTime", start, end).value) / 1e3
