"""A combinational circuit of two-input gates: read from yosys, evaluated, and given faults."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

# An operation and two earlier wires. "not" ignores the second.
Gate = tuple[str, int, int]

CELLS = {"$_AND_": "and", "$_OR_": "or", "$_XOR_": "xor", "$_NOT_": "not", "$_MUX_": "mux"}


@dataclass
class Netlist:
    """The first wires are the inputs, and each gate drives the next wire."""

    inputs: int
    gates: list[Gate] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def add(self, operation: str, a: int, b: int) -> int:
        self.gates.append((operation, a, b))
        return self.inputs + len(self.gates) - 1


def port_bits(module: Mapping[str, Any], direction: str) -> dict[str, list[int | str]]:
    ports = module["ports"].items()
    return {name: port["bits"] for name, port in ports if port["direction"] == direction}


def from_yosys(module: Mapping[str, Any]) -> Netlist:
    """Reads one module of `write_json`. Inputs and outputs are in port order, low bits first."""
    inputs = [bit for bits in port_bits(module, "input").values() for bit in bits]
    netlist = Netlist(len(inputs))
    wires = {bit: wire for wire, bit in enumerate(inputs)}
    wires["0"] = wires["x"] = zero = netlist.add("xor", 0, 0)
    wires["1"] = netlist.add("not", zero, zero)

    drivers: dict[int | str, tuple[str, list[int | str]]] = {}
    for name, cell in module["cells"].items():
        if cell["type"] not in CELLS:
            raise ValueError(f"cell {name} is a {cell['type']}, which is not a combinational gate")
        pins = cell["connections"]
        drivers[pins["Y"][0]] = CELLS[cell["type"]], [pins[p][0] for p in "ABS" if p in pins]
    try:
        order = list(TopologicalSorter({y: d[1] for y, d in drivers.items()}).static_order())
    except CycleError:
        raise ValueError("the design has a combinational loop") from None
    for bit in filter(drivers.__contains__, order):
        operation, sources = drivers[bit]
        a, *rest = (wires[source] for source in sources)
        if operation == "mux":
            change = netlist.add("and", netlist.add("xor", a, rest[0]), rest[1])
            wires[bit] = netlist.add("xor", a, change)
        else:
            wires[bit] = netlist.add(operation, a, rest[0] if rest else a)
    netlist.outputs = [wires[b] for bits in port_bits(module, "output").values() for b in bits]
    return depth_first(netlist)


def depth_first(netlist: Netlist) -> Netlist:
    """Puts each gate close to its first use, so that few wires cross a cut between kernels."""
    ordered = Netlist(netlist.inputs)
    renamed = {wire: wire for wire in range(netlist.inputs)}
    stack = netlist.outputs[::-1]
    while stack:
        wire = stack.pop()
        if wire not in renamed:
            operation, a, b = netlist.gates[wire - netlist.inputs]
            if a in renamed and b in renamed:
                renamed[wire] = ordered.add(operation, renamed[a], renamed[b])
            else:
                stack += [wire, *sorted((a, b))]
    ordered.outputs = [renamed[wire] for wire in netlist.outputs]
    return ordered


def evaluate(netlist: Netlist, inputs: list[int], flips: Mapping[int, int]) -> list[int]:
    """Each bit of a number is one pattern. `flips` gives the patterns in which a gate is wrong."""
    wires = list(inputs)
    for gate, (operation, a, b) in enumerate(netlist.gates):
        x, y = wires[a], wires[b]
        value = {"and": x & y, "or": x | y, "xor": x ^ y, "not": ~x}[operation]
        wires.append(value ^ flips.get(gate, 0))
    return [wires[wire] for wire in netlist.outputs]


def grid_side(gates: int) -> int:
    return math.isqrt(gates) + 1


def with_faults(netlist: Netlist) -> Netlist:
    """Lays the gates on a square grid, and adds an input for each row and then each column.

    A gate is inverted where both of its lines are set. That is one more LOP3 for each gate, and
    lets every pattern have a fault of its own.
    """
    side = grid_side(len(netlist.gates))
    faulty = Netlist(netlist.inputs + 2 * side)
    wires = list(range(netlist.inputs))
    for gate, (operation, a, b) in enumerate(netlist.gates):
        row, column = divmod(gate, side)
        flip = faulty.add("and", netlist.inputs + row, netlist.inputs + side + column)
        wires.append(faulty.add("xor", faulty.add(operation, wires[a], wires[b]), flip))
    faulty.outputs = [wires[wire] for wire in netlist.outputs]
    return faulty
