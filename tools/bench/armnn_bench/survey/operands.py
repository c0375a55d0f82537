"""Seeded values for the operands of the cases."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..case import Tensor

RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Constant:
    """An operand that is stored in the model. The others are its inputs."""

    values: Tensor


def normal(*shape: int, dtype: str = "float32") -> Tensor:
    return RANDOM.standard_normal(shape).astype(dtype)


def uniform(least: float, greatest: float, *shape: int) -> Tensor:
    return RANDOM.uniform(least, greatest, shape).astype(np.float32)


def integers(least: int, end: int, *shape: int, dtype: str = "int64") -> Tensor:
    return RANDOM.integers(least, end, shape).astype(dtype)


def flags(share: float, *shape: int) -> Tensor:
    return np.asarray(RANDOM.random(shape) < share)


def distinct(*shape: int) -> Tensor:
    """Scores from 0 to 1 without ties, which the runtimes would break differently."""
    count = int(np.prod(shape))
    return (RANDOM.permutation(count).reshape(shape) / count).astype(np.float32)


def boxes(count: int, canvas: float, side: float) -> Tensor:
    """Rows of two corners."""
    corners = uniform(0, canvas - side, count, 2)
    return np.concatenate([corners, corners + uniform(side / 4, side, count, 2)], -1)


def weights(*shape: int, dtype: str = "float32") -> Constant:
    return Constant((0.05 * normal(*shape)).astype(dtype))


def fixed(values: Any, dtype: str = "int64") -> Constant:
    return Constant(np.asarray(values, dtype))
