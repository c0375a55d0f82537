"""Timing in alternating turns, so that a machine's changing speed affects all runtimes alike."""

import statistics
import time
from collections.abc import Callable, Mapping

MIN_RUNS = 5
MAX_RUNS = 20_000

Turn = Callable[[int], float]
"""Warms a model up, runs it so many times, and gives the median in milliseconds."""


def warmup_runs(runs: int) -> int:
    return max(runs // 5, 2)


def median_ms(infer: Callable[[], object], runs: int) -> float:
    for _ in range(warmup_runs(runs)):
        infer()
    times_ns = []
    for _ in range(runs):
        started = time.perf_counter_ns()
        infer()
        times_ns.append(time.perf_counter_ns() - started)
    return statistics.median(times_ns) / 1e6


def runs_per_turn(latency_ms: float, turn_seconds: float) -> int:
    runs = 1e3 * turn_seconds / latency_ms if latency_ms > 0 else MAX_RUNS
    return min(max(round(runs), MIN_RUNS), MAX_RUNS)


def take_turns(turns: Mapping[str, Turn], rounds: int, seconds: float) -> dict[str, list[float]]:
    """Each runtime's median in each round. A short first round only sizes the turns."""
    runs = runs_per_turn(max(turn(MIN_RUNS) for turn in turns.values()), seconds)
    medians: dict[str, list[float]] = {name: [] for name in turns}
    order = list(turns)
    for _ in range(rounds):
        for name in order:
            medians[name].append(turns[name](runs))
        order.reverse()
    return medians
