"""Draws digits as a wobbly pen would, so that training needs no data set."""

import numpy as np
from numpy.typing import NDArray

SIZE = 16
SHADES = " .:+#"

Point = tuple[float, float]
Image = NDArray[np.float32]


def arc(centre: Point, radii: Point, start: float, end: float) -> list[Point]:
    """Part of an ellipse. Angles are in degrees, clockwise from the right."""
    angles = np.radians(np.linspace(start, end, 9))
    return [(centre[0] + radii[0] * np.cos(a), centre[1] + radii[1] * np.sin(a)) for a in angles]


# One stroke for each digit, within -1..1 on both axes, with y pointing down.
STROKES: dict[str, list[Point]] = {
    "zero": arc((0, 0), (0.6, 1), 0, 360),
    "one": [(-0.35, -0.6), (0.05, -1), (0.05, 1)],
    "two": [*arc((0, -0.5), (0.55, 0.5), 180, 400), (-0.6, 1), (0.65, 1)],
    "three": arc((0, -0.5), (0.55, 0.5), 200, 450) + arc((0, 0.5), (0.6, 0.5), 270, 520),
    "four": [(0.3, 1), (0.3, -1), (-0.7, 0.4), (0.7, 0.4)],
    "five": [(0.55, -1), (-0.45, -1), *arc((0, 0.4), (0.6, 0.6), 225, 510)],
    "six": [(0.4, -1), (-0.3, -0.5), *arc((0, 0.45), (0.55, 0.55), 180, -180)],
    "seven": [(-0.65, -1), (0.65, -1), (-0.2, 1)],
    "eight": arc((0, -0.5), (0.45, 0.5), 90, 450) + arc((0, 0.5), (0.6, 0.5), 270, 630),
    "nine": [*arc((0, -0.45), (0.55, 0.55), 360, 0), (0.45, 0.4), (-0.1, 1)],
}
LABELS = list(STROKES)


def draw(label: str, rng: np.random.Generator) -> Image:
    """A SIZE x SIZE x 1 image, in which 0 is paper and 1 is ink."""
    stroke = np.array(STROKES[label])
    stroke = stroke + rng.normal(0, 0.05, stroke.shape)
    slant_and_scale = np.diag(rng.uniform(0.55, 0.8, 2)) + rng.normal(0, 0.06, (2, 2))
    stroke = stroke @ slant_and_scale + rng.uniform(-0.12, 0.12, 2)

    axis = np.linspace(-1, 1, SIZE)
    pixels = np.stack(np.meshgrid(axis, axis), axis=-1)[:, :, None, :]
    starts, spans = stroke[:-1], np.diff(stroke, axis=0)
    along = ((pixels - starts) * spans).sum(-1) / (spans * spans).sum(-1)
    nearest = starts + along.clip(0, 1)[..., None] * spans
    distance = np.linalg.norm(pixels - nearest, axis=-1).min(-1)

    pen_radius, blur = rng.uniform(0.12, 0.2), 0.1
    ink = np.clip((pen_radius - distance) / blur, 0, 1)
    return np.asarray(ink[..., None], np.float32)


def draw_many(count: int, rng: np.random.Generator) -> tuple[Image, NDArray[np.int64]]:
    """Images, and the index in LABELS of each."""
    digits = rng.integers(len(LABELS), size=count)
    return np.stack([draw(LABELS[digit], rng) for digit in digits]), digits


def as_text(image: Image) -> str:
    levels = np.rint(image.reshape(SIZE, SIZE) * (len(SHADES) - 1)).astype(int)
    rows = ("".join(2 * SHADES[level] for level in row).rstrip() for row in levels)
    return "\n".join(rows).strip("\n")
