"""How our time grows with ten times the batch, and with ten times the pixels."""

import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from .armnn_run import ArmnnRun, RefusalError
from .case import Case, Tensor, load_tensors, model_format
from .timing import take_turns, warmup_runs

COLUMNS = ("model", "ten times the", "ms", "larger ms", "ratio")


def enlarged(inputs: list[Tensor], channels_last: bool) -> dict[str, list[Tensor]]:
    """Each input ten times over. Only images, which have four axes, can have more pixels."""
    larger = {}
    if all(tensor.ndim > 0 for tensor in inputs):
        larger["batch"] = [np.concatenate([tensor] * 10) for tensor in inputs]
    if all(tensor.ndim == 4 for tensor in inputs):
        repeats = (1, 2, 5, 1) if channels_last else (1, 1, 2, 5)
        larger["pixels"] = [np.tile(tensor, repeats) for tensor in inputs]
    return larger


def scaling_rows(
    program: ArmnnRun, case: Case, threads: int, rounds: int, seconds: float
) -> list[tuple[str, ...]]:
    """A ratio is the median of those within each round."""

    def turn(own: Case, runs: int) -> float:
        flags = (f"--number-of-threads={threads}", f"-I{runs}", f"--warmup={warmup_runs(runs)}")
        return float(program.run(own, *flags)["latency_ms"]["median"])

    rows: list[tuple[str, ...]] = []
    channels_last = model_format(case.model) == "tflite"
    for kind, tensors in enlarged(load_tensors(case.inputs), channels_last).items():
        with tempfile.TemporaryDirectory() as scratch:
            paths = [Path(scratch, path.name) for path in case.inputs]
            for path, tensor in zip(paths, tensors, strict=True):
                np.save(path, tensor)
            cases = {"small": case, "large": replace(case, inputs=paths)}
            try:
                turns = {name: partial(turn, own) for name, own in cases.items()}
                small, large = take_turns(turns, rounds, seconds).values()
            except RefusalError:
                rows.append((case.name, kind, "", "refused", ""))
                continue
        ratios = [more / less for less, more in zip(small, large, strict=True)]
        figures = (f"{statistics.median(each):.4g}" for each in (small, large))
        rows.append((case.name, kind, *figures, f"{statistics.median(ratios):.1f}"))
    return rows
