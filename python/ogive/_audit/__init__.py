"""The auditor.

`probes` chooses inputs. `targets` and `saved` get the outputs, as `Evidence`. `measure` names the
function and finds its errors, and `report` shows them.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

from ogive._function import WIDE_TYPES, interval, with_parameters

if TYPE_CHECKING:
    from ogive._audit.report import Report


def refuse(reason: str, **options: object) -> None:
    """Raises if any of the options was given."""
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"`{name}` {reason}")


def audit(
    target: Callable[..., Any] | str | os.PathLike[str] | NDArray[Any],
    outputs: str | os.PathLike[str] | NDArray[Any] | None = None,
    *,
    dtype: str | None = None,
    arrays: Literal["numpy", "torch", "jax", "tensorflow"] | None = None,
    keywords: Mapping[str, Any] | None = None,
    signature: str | None = None,
    timeout: float | None = None,
    expect: str | None = None,
    max_ulp: float | None = None,
    max_abs: float | None = None,
    x_range: Sequence[float] | None = None,
    **parameter: float,
) -> "Report":
    """Tells which activation a function is, and how accurate.

    `target` is a function or a class, or a name such as "kernels.py:gelu", which is run in a
    process of its own. With `outputs`, the two are inputs and their results, as arrays or files.

    The report's `failure` says why the function is not `expect` (with its `beta`, `alpha` or
    `slope`), or where in `x_range` its error is over `max_ulp` or `max_abs`. Otherwise it is None.
    """
    from ogive._audit import measure, saved, targets  # they load ml_dtypes
    from ogive._audit.report import Report

    expected = next(iter(with_parameters([expect] if expect else [], parameter)), None)
    if dtype not in (None, *WIDE_TYPES):
        raise ValueError(f"`dtype` must be one of {', '.join(WIDE_TYPES)}, not {dtype!r}")
    for option, limit in (("max_ulp", max_ulp), ("max_abs", max_abs)):
        if limit is not None and not limit >= 0:
            raise ValueError(f"`{option}` must be zero or more, not {limit:g}")
    ends = None if x_range is None else interval(x_range)

    calling: dict[str, Any] = {"arrays": arrays, "keywords": keywords, "signature": signature}
    if outputs is None:
        function = targets.Target(target, dtype or "float32", **calling, timeout=timeout)
        evidence = targets.examine(function)
    else:
        refuse("does not apply to saved results", **calling, timeout=timeout)
        evidence = saved.examine(target, outputs, dtype)
    findings, errors = measure.measure(evidence, expected)
    report = Report(evidence.name, **findings, errors=errors)
    report.failure = report.judge(max_ulp, max_abs, ends)
    return report
