"""The rules for results: integers are exact, and floats agree within a tolerance."""

from collections.abc import Sequence

import numpy as np

from .case import Case, Tensor, load_tensors

PEAK_TOLERANCE = 1e-4
RELATIVE_TOLERANCE = 1e-3


def floats_agree(actual: Tensor, expected: Tensor, atol: float | None) -> Tensor:
    finite = np.isfinite(expected)
    if atol is None:
        atol = PEAK_TOLERANCE * float(np.abs(expected[finite]).max(initial=0.0))
    with np.errstate(invalid="ignore"):
        close = np.abs(actual - expected) <= atol + RELATIVE_TOLERANCE * np.abs(expected)
    # An infinite expectation has an infinite tolerance, so it needs equality instead.
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    agree: Tensor = np.where(finite, close, same)
    return agree


def mismatch(actual: Tensor, expected: Tensor, atol: float | None = None) -> str | None:
    """How `actual` breaks the rules, or None if it keeps them."""
    if actual.dtype != expected.dtype:
        return f"type is {actual.dtype}, expected {expected.dtype}"
    if actual.shape != expected.shape:
        return f"shape is {list(actual.shape)}, expected {list(expected.shape)}"

    wide = np.promote_types(expected.dtype, np.float64)
    wide_actual, wide_expected = actual.astype(wide), expected.astype(wide)
    if np.issubdtype(expected.dtype, np.inexact):
        agree = floats_agree(wide_actual, wide_expected, atol)
    else:
        agree = actual == expected
    if agree.all():
        return None

    with np.errstate(invalid="ignore"):
        distance = np.where(agree, -1.0, np.abs(wide_actual - wide_expected))
    worst = np.unravel_index(distance.argmax(), distance.shape)
    return (
        f"{np.count_nonzero(~agree)} of {expected.size} values differ; the worst, at "
        f"{[int(index) for index in worst]}, is {actual[worst]!s}, expected {expected[worst]!s}"
    )


def case_mismatches(case: Case, outputs: Sequence[Tensor]) -> list[str]:
    """One line for each of `outputs` that is not what the case expects."""
    triples = zip(outputs, load_tensors(case.outputs), case.atol, strict=True)
    faults = (mismatch(actual, expected, atol) for actual, expected, atol in triples)
    return [f"output {index}: {fault}" for index, fault in enumerate(faults) if fault]
