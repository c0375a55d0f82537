import numpy as np
import pytest

from armnn_bench.compare import mismatch

INF, NAN = np.inf, np.nan


def f32(*values):
    return np.array(values, np.float32)


def test_type_and_shape_must_be_the_expected_ones():
    assert mismatch(np.zeros(2, np.uint8), np.zeros(2, np.int8)) == "type is uint8, expected int8"
    assert mismatch(np.zeros(1), np.zeros(())) == "shape is [1], expected []"


def test_integers_are_exact_whatever_the_tolerance():
    expected = np.array([[5, 127], [0, 1]], np.int8)
    actual = np.array([[6, -128], [0, 1]], np.int8)
    assert mismatch(expected, expected) is None
    assert mismatch(actual, expected, atol=1000) == (
        "2 of 4 values differ; the worst, at [0, 1], is -128, expected 127"
    )


def test_large_integers_are_not_rounded_to_floats():
    assert mismatch(np.array([2**62 + 1]), np.array([2**62]))


def test_scalars_booleans_and_empty_tensors():
    assert mismatch(np.array(True), np.array(False))
    assert mismatch(np.array(1.0), np.array(2.0))
    assert mismatch(f32(), f32()) is None


@pytest.mark.parametrize(
    ("actual", "expected", "atol", "agrees"),
    [
        (f32(100, 0.009), f32(100, 0), None, True),
        (f32(100, 0.011), f32(100, 0), None, False),
        (f32(100.109), f32(100), None, True),
        (f32(100.111), f32(100), None, False),
        (f32(100, 0.4), f32(100, 0), 0.5, True),
        (f32(100, 0.009), f32(100, 0), 0.0, False),
        (f32(NAN, INF, -INF), f32(NAN, INF, -INF), None, True),
        (f32(NAN), f32(1), None, False),
        (f32(1), f32(NAN), None, False),
        (f32(1), f32(INF), None, False),
        (f32(-INF), f32(INF), None, False),
        (f32(INF, 2), f32(INF, 1), None, False),
    ],
)
def test_float_rule(actual, expected, atol, agrees):
    assert (mismatch(actual, expected, atol) is None) == agrees
