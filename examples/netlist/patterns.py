"""Bit-sliced test patterns: a row for each wire, in which bit p belongs to pattern p."""

import numpy as np
from numpy.typing import NDArray

from netlist import grid_side

Words = NDArray[np.uint32]

# The patterns that have reference results. One warp holds them all.
CHECKED = 1024


def to_words(rows: list[int]) -> Words:
    data = b"".join((row % (1 << CHECKED)).to_bytes(CHECKED // 8, "little") for row in rows)
    return np.frombuffer(data, np.uint32).reshape(len(rows), -1)


def transpose(numbers: list[int], bits: int) -> list[int]:
    """Turns a number for each pattern into one for each wire, or back."""
    return [sum((n >> bit & 1) << i for i, n in enumerate(numbers)) for bit in range(bits)]


def fault_sites(gates: int, patterns: int) -> list[int]:
    """The gate that each pattern inverts. All have a turn before any has a second."""
    order = np.random.default_rng(1).permutation(gates)
    return [int(site) for site in np.resize(order, patterns)]


def fault_lines(gates: int, threads: int) -> Words:
    """The inputs that `with_faults` adds."""
    side = grid_side(gates)
    lines = np.zeros((2 * side, threads), np.uint32)
    sites = np.reshape(fault_sites(gates, 32 * threads), (threads, 32))
    for bit in range(32):
        for line in (sites[:, bit] // side, side + sites[:, bit] % side):
            lines[line, np.arange(threads)] |= np.uint32(1 << bit)
    return lines
