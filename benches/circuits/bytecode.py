"""Reads a generated circuit back from its PTX, and compiles it for interpreter.cu."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LOAD, STORE, NOTHING = 256, 257, 258
MOST_SLOTS = 1 << 16
SPARE_BUNDLES = 2

# At most three wires.
Cut = tuple[int, ...]
# A truth table, LOAD or STORE; the wire that it drives, or -1; its sources; the buffer's row.
Operation = tuple[int, int, Cut, int]


@dataclass
class Circuit:
    """The first wires are the inputs, and each gate drives the next wire."""

    inputs: int
    gates: list[tuple[str, int, int]]
    outputs: list[int]


def read_circuit(path: Path) -> Circuit:
    """Reads the text of `cargo xtask giant multiplier` or `mesh`."""
    with path.open() as lines:
        header = lines.readline().split()
        if header[2::2] != ["gates,", "inputs,", "outputs"]:
            raise ValueError(f"{path} is not a generated multiplier or mesh")
        circuit = Circuit(int(header[3]), [], [0] * int(header[5]))
        offset = ""
        for line in lines:
            name, *words = line.split() or [""]
            if name in ("and.b32", "or.b32", "xor.b32", "not.b32"):
                circuit.gates.append((name[:-4], int(words[1][2:-1]), int(words[-1][2:-1])))
            elif name == "mad.wide.u32":
                offset = words[2][:-1]
            elif name == "st.global.u32":
                circuit.outputs[int(offset) // 4] = int(words[1][2:-1])
    return circuit


def apply(name: str, a: int, b: int) -> int:
    return a & b if name == "and" else a | b if name == "or" else a ^ b if name == "xor" else ~a


def evaluate(circuit: Circuit, inputs: list[int]) -> list[int]:
    wires = list(inputs)
    for name, a, b in circuit.gates:
        wires.append(apply(name, wires[a], wires[b]))
    return [wires[wire] for wire in circuit.outputs]


def cover(circuit: Circuit, readers: Counter[int]) -> tuple[list[Cut], Counter[int]]:
    """Chooses by area flow the wires from which to compute each wire, and counts their readers."""
    flow = [0.0] * circuit.inputs
    cuts: list[list[Cut]] = [[(wire,)] for wire in range(circuit.inputs)]
    for wire, (_, a, b) in enumerate(circuit.gates, circuit.inputs):
        merged = {tuple(sorted({*x, *y})) for x in cuts[a] for y in cuts[b]}
        ranked = sorted((sum(map(flow.__getitem__, cut)), cut) for cut in merged if len(cut) <= 3)
        flow.append((1 + ranked[0][0]) / max(readers[wire], 1))
        cuts.append([*(cut for _, cut in ranked[:3]), (wire,)])
    readers = Counter(circuit.outputs)
    for wire in reversed(range(circuit.inputs, len(cuts))):
        if wire in readers:
            readers.update(cuts[wire][0])
    return [choices[0] for choices in cuts], readers


@cache
def simplest_order(table: int, sources: int) -> tuple[int, tuple[int, ...]]:
    """The least table that any order of the sources gives, so that a program has few tables."""

    def reordered(order: tuple[int, ...]) -> int:
        rows = (
            sum(4 >> old for new, old in enumerate(order) if row & 4 >> new) for row in range(8)
        )
        return sum((table >> old & 1) << new for new, old in enumerate(rows))

    return min((reordered(order), order) for order in permutations(range(sources)))


def map_to_lookups(circuit: Circuit) -> list[Operation]:
    """The operations that the outputs need, last first."""

    def table(wire: int, leaves: dict[int, int]) -> int:
        if wire not in leaves:
            name, a, b = circuit.gates[wire - circuit.inputs]
            leaves[wire] = apply(name, table(a, leaves), table(b, leaves)) & 0xFF
        return leaves[wire]

    # The second round knows which readers remain, and so finds the full adders.
    _, readers = cover(circuit, Counter(wire for _, a, b in circuit.gates for wire in {a, b}))
    cuts, needed = cover(circuit, readers)
    operations: list[Operation] = [(STORE, -1, (w,), row) for row, w in enumerate(circuit.outputs)]
    for wire in reversed(range(len(cuts))):
        if wire in needed and wire < circuit.inputs:
            operations.append((LOAD, wire, (), wire))
        elif wire in needed:
            leaves = dict(zip(cuts[wire], (0xF0, 0xCC, 0xAA), strict=False))
            code, order = simplest_order(table(wire, leaves), len(cuts[wire]))
            operations.append((code, wire, tuple(cuts[wire][place] for place in order), 0))
    return operations


def schedule(operations: list[Operation], width: int) -> list[list[Operation]]:
    """Puts each operation in the latest bundle with room, which keeps live ranges short."""
    bundles: dict[int, list[Operation]] = defaultdict(list)
    # Counting from the end: for a full bundle, one to try instead.
    instead: dict[int, int] = {}
    due: dict[int, int] = defaultdict(int)
    for operation in operations:
        at, passed = due.pop(operation[1], 0), []
        while at in instead:
            passed.append(at)
            at = instead[at]
        instead.update(dict.fromkeys(passed, at))
        bundles[at].append(operation)
        if len(bundles[at]) == width:
            instead[at] = at + 1
        for source in operation[2]:
            due[source] = max(due[source], at + 1)
    return [bundles[at] for at in reversed(range(len(bundles)))]


def assemble(operations: list[Operation], width: int) -> tuple[NDArray[np.uint32], int]:
    """Gives the program, and how many slots it needs."""
    bundles = schedule(operations, width)
    reads_left = Counter(source for operation in operations for source in operation[2])
    slot_of, slots = {-1: 0}, 0
    free: list[int] = []
    words: list[int] = []
    for bundle in bundles + [[]] * SPARE_BUNDLES:
        freed = []
        # Threads of a warp that have the same table take the same branch.
        for code, wire, sources, row in sorted(bundle):
            if wire >= 0:
                slot_of[wire], slots = (free.pop(), slots) if free else (slots, slots + 1)
            a, b, c = [*(slot_of[source] for source in sources), 0, 0, 0][:3]
            words += (a | b << 16, c | slot_of[wire] << 16, code, row)
            for source in sources:
                reads_left[source] -= 1
                if not reads_left[source]:
                    freed.append(slot_of.pop(source))
        if slots > MOST_SLOTS:
            raise ValueError(f"the bytecode has room for only {MOST_SLOTS} live wires")
        words += (0, 0, NOTHING, 0) * (width - len(bundle))
        free += freed
    return np.array(words, np.uint32).reshape(-1, width, 4), slots
