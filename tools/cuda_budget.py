"""Count the registers and instructions of the CUDA kernels, and check the registers.

    python tools/cuda_budget.py build/cuda/libogive.so

It reads the sm_90 machine code with cuobjdump and nvdisasm, and needs no GPU.

A kernel is a loop over tasks. The count is that of the shortest way round the loop that does all
of a task's vector loads and stores and calls nothing, plus a share of the instructions before and
after it. So it is what a thread executes on ordinary numbers: the other ways repair a NaN or
divide by an extreme number. An instruction counts even where its predicate is false.
"""

import argparse
import heapq
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

# The tasks over which a thread spreads its set-up in a large launch: kRounds in src/cuda/plan.cpp.
ROUNDS = 4

ACTIVATIONS = {"gelu": "Gelu", "gelu_tanh": "GeluTanh", "silu": "Silu"}
# The operands that are always there, as bits in the order of the Slot enumeration.
X, UP, GRAD, Y, X_GRAD, UP_GRAD = (1 << slot for slot in (0, 1, 2, 6, 7, 8))
FORMS = {
    "forward": X | Y,
    "backward": X | GRAD | X_GRAD,
    "gated": X | UP | Y,
    "gated backward": X | UP | GRAD | X_GRAD | UP_GRAD,
}


@dataclass(frozen=True)
class Instruction:
    conditional: bool
    operation: str
    target: int | None  # the index that a branch goes to


@dataclass(frozen=True)
class Kernel:
    name: str
    registers: int
    local_bytes: int
    code: list[Instruction]


@dataclass(frozen=True)
class Row:
    name: str
    kernel: str  # a pattern for its name
    loads: int  # vectors of 16 bytes, in one task of one thread
    stores: int
    elements: int
    bias_loads: int = 0  # those of the loads that come from the cache

    def bytes_an_element(self) -> float:
        return 16 * (self.loads - self.bias_loads + self.stores) / self.elements


def _output(*command: str | Path, given: str = "") -> str:
    # NVIDIA's wheels put the tools here, and cuobjdump looks for nvdisasm on the path.
    wheels = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")
    environment = os.environ | {"PATH": f"{wheels}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(
        command, input=given, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def parse_code(listing: str) -> list[Instruction]:
    code = []
    for predicate, operation, operands in re.findall(
        r"/\*[0-9a-f]{4,}\*/\s+(@\S+\s+)?([A-Z][\w.]*)([^;]*);", listing
    ):
        branches = operation.startswith("BRA")
        target = int(operands.split()[-1], 16) // 16 if branches else None
        # A branch can also have its condition among its operands.
        code.append(
            Instruction(bool(predicate) or (branches and "," in operands), operation, target)
        )
    return code


def read_kernels(binary: Path) -> list[Kernel]:
    dump = ("cuobjdump", "--gpu-architecture", "sm_90", binary)
    usage = re.findall(
        r"Function (\S+):\s+REG:(\d+) STACK:(\d+)", _output(*dump, "--dump-resource-usage")
    )
    _, *pieces = re.split(r"Function : (\S+)", _output(*dump, "--dump-sass"))
    listings = dict(zip(pieces[::2], pieces[1::2], strict=True))
    names = _output("c++filt", given="\n".join(symbol for symbol, _, _ in usage)).splitlines()
    return [
        Kernel(_shorten(name), int(registers), int(stack), parse_code(listings[symbol]))
        for name, (symbol, registers, stack) in zip(names, usage, strict=True)
    ]


def _shorten(name: str) -> str:
    name = re.sub(r"\w+::| ", "", name).replace("DeviceMemory,", "").replace("<Lanes<float>>", "")
    return name.removeprefix("voidkernel<").removesuffix(">(Job,Launch)")


def shortest_way(
    code: list[Instruction], start: int, ends: Callable[[int], bool], loads: int, stores: int
) -> int | None:
    """The fewest instructions from `start` to an end that make that many vector accesses."""
    queue, seen = [(0, start, loads, stores)], set()
    while queue:
        length, at, loads, stores = heapq.heappop(queue)
        if length > 0 and ends(at):
            if loads == stores == 0:
                return length
            continue
        if (at, loads, stores) in seen or at >= len(code):
            continue
        seen.add((at, loads, stores))
        step = code[at]
        # A load from a table of coefficients has a suffix.
        loads = max(0, loads - (step.operation == "LDG.E.128"))
        stores = max(0, stores - (step.operation == "STG.E.128"))
        following = [] if step.target is None else [step.target]
        if step.operation == "EXIT":
            following.append(len(code))
        if step.conditional or not step.operation.startswith(("BRA", "BRX", "CALL", "RET", "EXIT")):
            following.append(at + 1)
        for index in following:
            heapq.heappush(queue, (length + 1, index, loads, stores))
    return None


def instructions_per_element(code: list[Instruction], row: Row) -> float:
    whole = shortest_way(code, 0, len(code).__eq__, row.loads, row.stores)
    heads = {step.target for at, step in enumerate(code) if step.target and step.target < at}
    laps = [shortest_way(code, head, head.__eq__, row.loads, row.stores) for head in heads]
    lap = min(filter(None, laps), default=None)
    if whole is None or lap is None:
        raise ValueError(f"the kernel for {row.name} has no loop that moves its vectors")
    return (whole + (ROUNDS - 1) * lap) / (ROUNDS * row.elements)


def rows() -> Iterator[Row]:
    yield Row("any 16-bit value, from a table", "Table<2>", 2, 2, 16)
    for dtype, storage, chunks in (
        ("bfloat16", "BFloat16", 1),
        ("float16", "Float16", 1),
        ("float32", "Float32", 2),
    ):
        for form, slots in FORMS.items():
            for activation, formula in ACTIVATIONS.items():
                # Without a bias, a 16-bit value takes another kernel.
                biased = form == "forward" and chunks == 1
                loads, stores = (slots % Y).bit_count(), (slots // Y).bit_count()
                yield Row(
                    f"{dtype} {activation}, {form}{' with a bias' if biased else ''}",
                    rf"Elements<VectorMachine<{storage},Shape{{{slots}u,\w+}},Inlined<{formula}>>>",
                    (loads + biased) * chunks,
                    stores * chunks,
                    8,
                    int(biased),
                )


def register_limit(kernel: Kernel) -> int:
    if "Lanes<double>" in kernel.name:
        return 255
    return 64 if re.search("Inlined|Exact|Table", kernel.name) else 128


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("binaries", nargs="+", type=Path, help="libraries or objects for sm_90")
    kernels = [kernel for binary in parser.parse_args().binaries for kernel in read_kernels(binary)]
    faults = []

    print("Registers  Limit  Kernel")
    for kernel in sorted(kernels, key=lambda kernel: kernel.name):
        print(f"{kernel.registers:9}  {register_limit(kernel):5}  {kernel.name}")
        if kernel.registers > register_limit(kernel):
            faults.append(f"{kernel.name} takes {kernel.registers} registers")
        if kernel.local_bytes:
            faults.append(f"{kernel.name} takes {kernel.local_bytes} bytes of local memory")

    print("\nInstructions an element  A byte  Call")
    for row in rows():
        found = [kernel for kernel in kernels if re.fullmatch(row.kernel, kernel.name)]
        if len(found) != 1:
            faults.append(f"{len(found)} kernels were found for {row.name}")
            continue
        count = instructions_per_element(found[0].code, row)
        print(f"{count:23.1f}  {count / row.bytes_an_element():6.1f}  {row.name}")

    for fault in faults:
        print(f"cuda_budget: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
