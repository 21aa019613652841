"""A GPU program's kernels, read from XLA's optimised HLO, and how long an A100 would take.

A kernel lasts as long as its FLOPs or its bytes need, whichever is longer, plus its launch. Every
operand counts whole, even where a kernel reads only a slice of it.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from electra.config.hardware import gpu

TFLOPS, BYTES_PER_SECOND = gpu("a100").tflops, 1.555e12
SHARE_OF_PEAK, SHARE_OF_BANDWIDTH, LAUNCH_SECONDS = 0.8, 0.8, 3e-6
ATTENTION_SHARE_OF_PEAK = 0.55
NO_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}


class Kernel(NamedTuple):
    name: str
    kind: str
    bytes: float
    flops: float = 0.0
    flops_per_second: float = math.inf

    @property
    def seconds(self) -> float:
        moving = self.bytes / BYTES_PER_SECOND / SHARE_OF_BANDWIDTH
        return LAUNCH_SECONDS + max(self.flops / self.flops_per_second, moving)


def kernels(hlo: str) -> list[Kernel]:
    """In the order of their launch, with a loop's body once for each turn."""
    bodies = {each[1]: each[0] for each in re.finditer(r"(?ms)^(?:ENTRY )?(%\S+) \(.*?^}", hlo)}
    return list(_launched_by(re.findall(r"(?m)^ENTRY (\S+)", hlo)[0], bodies))


def _launched_by(computation: str, bodies: dict[str, str]) -> Iterator[Kernel]:
    types = {}
    for name, made, operation, rest in re.findall(
        r"(%\S+) = (.*?) ([a-z-]+)\((.*)", bodies[computation]
    ):
        types[name] = made
        called = re.search(r"(?:body|to_apply|calls)=(%[\w.$-]+)", rest)
        if operation in NO_KERNEL or operation.endswith("-done"):
            continue
        if operation == "while":
            turns = int(re.findall(r'known_trip_count":\{"n":"(\d+)', rest)[0])
            yield from turns * list(_launched_by(called[1], bodies))
        elif operation == "call":  # A CUDA graph.
            yield from _launched_by(called[1], bodies)
        elif called and "__cublas" in bodies[called[1]]:  # A product that reads a slice in place.
            yield from (each for each in _launched_by(called[1], bodies) if each.flops)
        else:
            operands = [
                _arrays(types[source])[int(index)] if index else types[source]
                for source, index in re.findall(r"(%[\w.$-]+)(?:#(\d+))?", rest.partition(")")[0])
            ]
            yield _kernel(f"{name} {' '.join(_arrays(made))}", made, operands, rest)


def _kernel(name: str, made: str, operands: list[str], attributes: str) -> Kernel:
    moved = sum(map(_bytes, [made, *operands]))
    if "__cublas" in attributes:
        axis = int(re.findall(r'lhs_contracting_dimensions":\["(\d)', attributes)[0])
        flops = 2 * math.prod(_shape(made)) * _shape(operands[0])[axis]
        in_32_bits = "fp32" if "HIGHEST" in attributes else "tf32"
        peak = 1e12 * TFLOPS[in_32_bits if operands[0].startswith("f32") else "bf16"]
        return Kernel(name, "products", moved, flops, SHARE_OF_PEAK * peak)
    if "__cudnn$fmha" in attributes:
        rows, length, heads, size = _shape(operands[0])
        products = 5 if "SoftmaxBackward" in attributes else 2
        rate = ATTENTION_SHARE_OF_PEAK * 1e12 * TFLOPS["bf16"]
        return Kernel(
            name, "attention", moved, 2 * products * rows * heads * length**2 * size, rate
        )
    return Kernel(name, "other", moved)


def _arrays(described: str) -> list[str]:
    return re.findall(r"\w+\[[\d,]*\]", described)


def _shape(described: str) -> list[int]:
    return [int(size) for size in re.findall(r"\d+", _arrays(described)[0].partition("[")[2])]


def _bytes(described: str) -> float:
    """Leaving out the libraries' workspaces, the only arrays of plain bytes."""
    return sum(
        int(re.sub(r"^\D+(\d*).*", r"\1", each.partition("[")[0]) or 8)
        / 8
        * math.prod(_shape(each))
        for each in _arrays(described)
        if not each.startswith(("s8", "u8"))
    )
