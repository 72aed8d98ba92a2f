"""Finds what goes in the report. docs/audit.md describes its fields."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ogive._audit import probes
from ogive._audit.evidence import Array, Evidence, rounded, same_numbers
from ogive._function import Floats, Function
from ogive._identify import REACH, identify, limits, spacing

Fields = dict[str, Any]

_EDGES = (-math.inf, -128, -16, -8, -4, -1, -1e-3, 1e-3, 1, 4, 16, 128, math.inf)


@dataclass(frozen=True)
class Errors:
    """Of each output. A NaN where a number is due, or the reverse, is an infinite error."""

    x: Floats
    got: Floats
    due: Floats  # correctly rounded
    absolute: Floats
    ulp: Floats
    misrounded: Array | None  # None unless `due` is right however near a tie the true value lies


def _errors(x: Floats, got: Floats, function: Function, order: Literal[0, 1], dtype: str) -> Errors:
    true = function(x, order)
    due, unit = rounded(true, dtype), spacing(true, dtype)
    precise = None
    if order == 0 and same_numbers(x, rounded(x, dtype)).all():
        precise = function.correctly_rounded(x, dtype)
    if precise is not None:
        due = precise
    if order == 1:  # where a derivative changes sign, its own unit is no measure
        unit = np.where(np.abs(x) <= 4, np.maximum(unit, float(limits(dtype).eps) / 4), unit)
    absolute = np.where(same_numbers(got, due) & ~np.isfinite(due), 0, np.abs(got - true))
    ulp = absolute / unit
    absolute, ulp = (np.nan_to_num(a, nan=math.inf, posinf=math.inf) for a in (absolute, ulp))
    misrounded = None if precise is None else (got != due) & ~same_numbers(got, due)
    if misrounded is not None and dtype == "float32":
        # float64 cannot tell which neighbour of a near tie is the nearer.
        ulp = np.where(misrounded, np.maximum(ulp, np.nextafter(0.5, 1)), np.minimum(ulp, 0.5))
    return Errors(x, got, due, absolute, ulp, misrounded)


def _worst(errors: Errors, chosen: Array) -> Fields:
    x, ulp, absolute = errors.x[chosen], errors.ulp[chosen], errors.absolute[chosen]
    return {
        "count": len(x),
        "max_ulp": float(ulp.max()),
        "max_ulp_at": float(x[ulp.argmax()]),
        "max_abs": float(absolute.max()),
        "max_abs_at": float(x[absolute.argmax()]),
        "not_finite": int((~np.isfinite(errors.got) & np.isfinite(errors.due))[chosen].sum()),
        "misrounded": None if errors.misrounded is None else int(errors.misrounded[chosen].sum()),
    }


def _special(errors: Errors, dtype: str) -> list[Fields]:
    rows = []
    for value in probes.special(dtype):
        places = np.flatnonzero(same_numbers(errors.x, np.array([value])))
        if len(places) == 0:
            continue
        at = places[errors.ulp[places].argmax()]
        got, due = float(errors.got[at]), float(errors.due[at])
        if got == due == 0 and math.copysign(1, got) != math.copysign(1, due):
            verdict = "sign of zero"
        elif due != 0 and got == 0 and not math.isclose(errors.ulp[at], 0.5):
            verdict = "zero"
        else:
            verdict = "right" if errors.ulp[at] <= 8 else "wrong"
        rows.append({"x": float(value), "got": got, "due": due, "verdict": verdict})
    return rows


def _summary(errors: Errors, dtype: str) -> Fields:
    finite = np.isfinite(errors.x)
    ranges = (
        (low, high, finite & (errors.x >= low) & (errors.x < high))
        for low, high in itertools.pairwise(_EDGES)
    )
    return {
        **(_worst(errors, finite) if finite.any() else {}),
        "ranges": [
            {"low": low, "high": high, **_worst(errors, inside)}
            for low, high, inside in ranges
            if inside.any()
        ],
        "special": _special(errors, dtype),
    }


def _position(x: Floats, y: Floats, repeats: dict[str, tuple[Array, Floats]]) -> list[Fields]:
    """For each way that an input came again, how often its output changed."""
    order = np.argsort(x.view(np.uint64), kind="stable")
    twins = np.flatnonzero(same_numbers(x[order[1:]], x[order[:-1]]))
    ways = {"elsewhere in the array": (order[twins], y[order[twins + 1]]), **repeats}
    rows = []
    for way, (places, again) in ways.items():
        if len(places):
            changed = np.flatnonzero(~same_numbers(y[places], again))
            examples = (
                {"x": float(x[places[at]]), "got": [float(y[places[at]]), float(again[at])]}
                for at in changed
            )
            counts = {"count": len(places), "changed": len(changed)}
            rows.append({"way": way, **counts, "example": next(examples, None)})
    return rows


def _notes(evidence: Evidence) -> list[str]:
    notes, given, dtype = list(evidence.notes), evidence.y.dtype.name, evidence.dtype
    if given != dtype:
        notes.append(f"The outputs are {given}, and are judged as {dtype}.")
    if not (np.abs(evidence.x) <= REACH).any():
        notes.append(
            f"No input lies between -{REACH} and {REACH}, where activations are told apart."
        )
    if dtype == "float64":
        notes.append("The reference is itself float64, and may be off by 4 ULP.")
    return notes


@np.errstate(all="ignore")
def measure(evidence: Evidence, expected: Function | None) -> tuple[Fields, Errors | None]:
    """The findings, and the error of every output if there is a function to compare with."""
    dtype = evidence.dtype
    x, y = rounded(evidence.x, "float64"), rounded(evidence.y, dtype)
    repeats = {way: (at, rounded(again, dtype)) for way, (at, again) in evidence.repeats.items()}
    verdict = identify(x, y, dtype, expected)
    found = verdict.fits[0] if len(verdict.fits) == 1 else None
    reference = expected or verdict.closest
    errors = gradient = None
    if reference:
        every_x = np.concatenate([x, *(x[places] for places, _ in repeats.values())])
        every_y = np.concatenate([y, *(again for _, again in repeats.values())])
        errors = _errors(every_x, every_y, reference, 0, dtype)
    if reference and evidence.gradient is not None:
        # Libraries differ, by choice, over the slope at a corner and at NaN.
        smooth = (x != 0) & ~np.isnan(x)
        gradient = _errors(
            x[smooth], rounded(evidence.gradient, dtype)[smooth], reference, 1, dtype
        )
    position = _position(x, y, repeats)
    report = {
        "dtype": dtype,
        "activation": found and found.name,
        "parameters": found.keywords if found else {},
        "fits": [str(function) for function in verdict.fits],
        "reference": reference and str(reference),
        "as_expected": expected and verdict.as_expected,
        "value": errors and _summary(errors, dtype),
        "gradient": gradient and _summary(gradient, dtype),
        "position_dependent": any(row["changed"] for row in position) if position else None,
        "position": position,
        "notes": _notes(evidence),
    }
    return report, errors
