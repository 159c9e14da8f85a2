"""Cuts a netlist into a sequence of kernels, and writes each as CUDA C or as PTX.

The kernels share one buffer, with a row for each wire and a column for each thread. The inputs come
first, then the outputs, then the wires that pass from one kernel to a later one. No kernel reads a
row that it writes, so it takes the buffer twice, once as read-only.
"""

from collections import defaultdict
from collections.abc import Iterator

from netlist import Netlist

# A gate with its wire and sources; or "load" or "store" with a wire, its row and nothing.
Step = tuple[str, int, int, int]


def split(netlist: Netlist, gates_per_kernel: int) -> tuple[list[list[Step]], int]:
    """Gives the steps of each kernel, and the rows of the buffer."""

    def kernel_of(wire: int) -> int:
        return max(wire - netlist.inputs, 0) // gates_per_kernel

    last_reader: dict[int, int] = {}
    for wire, (_, a, b) in enumerate(netlist.gates, netlist.inputs):
        last_reader[a] = last_reader[b] = kernel_of(wire)
    stores: dict[int, list[int]] = defaultdict(list)
    for row, wire in enumerate(netlist.outputs, netlist.inputs):
        stores[wire].append(row)
    row_of = {wire: wire for wire in range(netlist.inputs)}
    rows = netlist.inputs + len(netlist.outputs)
    freed_by: dict[int, list[int]] = defaultdict(list)
    free: list[int] = []

    kernels: list[list[Step]] = []
    for number, start in enumerate(range(0, max(len(netlist.gates), 1), gates_per_kernel)):
        steps: list[Step] = []
        first_wire = netlist.inputs + start
        loaded = set() if number else {wire for wire in stores if wire < netlist.inputs}
        for wire in sorted(loaded):
            steps += [("load", wire, wire, 0), *(("store", wire, row, 0) for row in stores[wire])]
        gates = netlist.gates[start : start + gates_per_kernel]
        for wire, (operation, a, b) in enumerate(gates, first_wire):
            for source in (a, b):
                if source < first_wire and source not in loaded:
                    loaded.add(source)
                    steps.append(("load", source, row_of[source], 0))
            steps.append((operation, wire, a, b))
            if last_reader.get(wire, 0) > number:
                row_of[wire], rows = (free.pop(), rows) if free else (rows, rows + 1)
                freed_by[last_reader[wire]].append(row_of[wire])
                stores[wire].append(row_of[wire])
            steps += [("store", wire, row, 0) for row in stores.get(wire, ())]
        free += freed_by[number]
        kernels.append(steps)
    return kernels, rows


def cuda(steps: list[Step]) -> Iterator[str]:
    yield """typedef unsigned u32;
extern "C" __global__ void circuit(const u32* __restrict__ in, u32* __restrict__ out, u32 threads) {
size_t t = blockIdx.x * blockDim.x + threadIdx.x, n = threads;
if (t >= n) return;
"""
    forms = {
        "load": "u32 w{0} = in[{1} * n + t];\n",
        "store": "out[{1} * n + t] = w{0};\n",
        "not": "u32 w{0} = ~w{1};\n",
        "and": "u32 w{0} = w{1} & w{2};\n",
        "or": "u32 w{0} = w{1} | w{2};\n",
        "xor": "u32 w{0} = w{1} ^ w{2};\n",
    }
    yield from (forms[operation].format(*numbers) for operation, *numbers in steps)
    yield "}\n"


def ptx(steps: list[Step]) -> Iterator[str]:
    """Every wire is a register of its own: allocating them is the assembler's work."""
    yield f""".version 8.0
.target sm_90
.address_size 64
.visible .entry circuit(.param .u64 in, .param .u64 out, .param .u32 threads)
{{
.reg .pred %idle;
.reg .b32 %t, %n, %block, %size, %w<{max(step[1] for step in steps) + 1}>;
.reg .b64 %in, %out, %at;
ld.param.u32 %n, [threads];
mov.u32 %t, %tid.x;
mov.u32 %block, %ctaid.x;
mov.u32 %size, %ntid.x;
mad.lo.u32 %t, %block, %size, %t;
setp.ge.u32 %idle, %t, %n;
@%idle ret;
"""
    for name in ("in", "out"):
        yield f"ld.param.u64 %{name}, [{name}];\ncvta.to.global.u64 %{name}, %{name};\n"
        yield f"mad.wide.u32 %{name}, %t, 4, %{name};\n"
    for operation, wire, a, b in steps:
        if operation == "load":
            yield f"mad.wide.u32 %at, %n, {4 * a}, %in;\nld.global.nc.u32 %w{wire}, [%at];\n"
        elif operation == "store":
            yield f"mad.wide.u32 %at, %n, {4 * a}, %out;\nst.global.u32 [%at], %w{wire};\n"
        elif operation == "not":
            yield f"not.b32 %w{wire}, %w{a};\n"
        else:
            yield f"{operation}.b32 %w{wire}, %w{a}, %w{b};\n"
    yield "ret;\n}\n"
