"""The types of operands and options."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from numpy.typing import ArrayLike, NDArray

from ogive import _core


class DeviceArray(Protocol):
    """An array that speaks DLPack, such as CuPy's or PyTorch's."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


@dataclass(frozen=True, eq=False)
class Quantized:
    """An 8-bit input, each of whose elements q stands for (q - zero_point) * scale.

    `values` holds int8, uint8, float8_e4m3fn or float8_e5m2. Only the integers take a zero point.
    """

    values: NDArray[Any] | DeviceArray
    scale: float
    zero_point: int = 0


_core.set_quantized_type(Quantized)

Input: TypeAlias = ArrayLike | DeviceArray | Quantized
Out: TypeAlias = NDArray[Any] | DeviceArray | tuple[NDArray[Any] | DeviceArray | None, ...] | None
# Usually a NumPy array. `Any` admits the scalars, CUDA arrays and tuples that some calls return.
Result: TypeAlias = NDArray[Any] | Any
Approximation: TypeAlias = Literal["none", "tanh", "sigmoid"]
Layout: TypeAlias = Literal["gate_first", "gate_second", "interleaved"]


# The keywords, in groups. docs/python.md says what each one does.


class Common(TypedDict, total=False):
    dtype: object
    scale: float | Literal["row", "block"] | None
    zero_point: int | None
    dropout: float | None
    stochastic: bool
    flush: bool
    precise: bool
    seed: int | None
    offset: int | None


class Parameters(TypedDict, total=False):
    beta: float | None
    alpha: float | None
    slope: Input | None


class Gating(TypedDict, total=False):
    layout: Layout | None
    up_bias: Input | None
    limit: float | None
    up_offset: float | None


class Gradients(TypedDict, total=False):
    order: Literal[1, 2]
    bias_grad: bool
    slope_grad: bool
    output: bool


class Options(Common, total=False):
    bias: Input | None
    out: Out
    fast: bool


class GateOptions(Options, Gating, total=False):
    pass


class ForwardOptions(Common, Parameters, total=False):
    pass


class BackwardOptions(ForwardOptions, Gradients, total=False):
    bias: Input | None


class GatedOptions(ForwardOptions, Gating, total=False):
    bias: Input | None


class GatedBackwardOptions(GatedOptions, Gradients, total=False):
    up_bias_grad: bool
